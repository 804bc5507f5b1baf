#include "step/helper/helper.h"

#include <errno.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    OPEN_DIRECTORIES_MAX = 16
};

bool helper_init(struct helper *h, int argc, char **argv)
{
    uint64_t node;

    if (argc != 3 || !text_uint(argv[1], QT_NODES_MAX, &node)) {
        fprintf(stderr, "%s: only qtether run starts this program\n", program_invocation_name);
        return false;
    }
    *h = (struct helper){.node = (unsigned)node, .host = argv[2]};
    return true;
}

bool helper_read(struct helper *h, void (*take)(void *arg, qt_step_msg *step_msg), void *arg)
{
    ssize_t len = io_read_some(STDIN_FILENO, &h->in, QT_DATA_MAX);
    enum wire_result result;
    qt_step_msg step_msg;

    if (len <= 0)
        return len < 0 && (errno == EINTR || errno == EAGAIN);
    while ((result = wire_take_step_msg(&h->in, &step_msg)) == WIRE_OK) {
        take(arg, &step_msg);
        wire_free_step_msg(&step_msg);
    }
    return result != WIRE_BAD;
}

void helper_send(const struct helper *h, qt_content content)
{
    struct buf out = {0};

    wire_put_step_msg(&out, &(qt_step_msg){h->node, content});
    io_write_all(STDOUT_FILENO, out.data, out.len);
    buf_free(&out);
}

void helper_fail(struct helper *h, enum cause cause, const char *fmt, ...)
{
    struct report r;
    char text[sizeof r.observed];
    va_list ap;

    if (h->failed)
        return;
    h->failed = true;
    va_start(ap, fmt);
    vsnprintf(text, sizeof text, fmt, ap);
    va_end(ap);
    report_init(&r, cause, h->host, "%s", text);
    helper_send(h, (qt_content){QT_TROUBLE, {.report = wire_from_report(&r)}});
}

char *helper_make_directory(struct error *err)
{
    const char *tmpdir = io_temp_directory();
    char *path = xasprintf("%s/qtether.XXXXXX", tmpdir);

    if (mkdtemp(path))
        return path;
    error_sys(err, errno, "make a directory in %s", tmpdir);
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type, (void)place;
    remove(path);
    return 0;
}

void helper_remove_directory(char *path)
{
    if (path)
        nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(path);
}
