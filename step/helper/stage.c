/* qtether-stage: prepares a host for a step's ranks, and keeps the copies of --bcast until its
 * input ends. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "step/helper/helper.h"

struct stage {
    struct helper helper;
    char *directory;
    unsigned copies;
    int copy; /* the one that is being written */
};

static enum cause cause_of(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR ? CAUSE_CWD_MISSING : cause_of_errno(errnum);
}

static void fail_on_file(struct stage *s, const char *what, const char *path)
{
    int errnum = errno;

    helper_fail(&s->helper, cause_of(errnum), "%s %s: %s", what, path, strerror(errnum));
}

/* An empty name checks only the directory. */
static void find_program(struct stage *s, const qt_find_program *find)
{
    if (chdir(find->cwd) < 0) {
        helper_fail(&s->helper, CAUSE_CWD_MISSING, "enter %s: %s", find->cwd, strerror(errno));
        return;
    }
    if (!*find->name)
        return;

    char *path = lookup_program(find->name, find->search_path);
    if (!path)
        helper_fail(&s->helper, CAUSE_EXEC_FAILED, "run %s: %s", find->name, strerror(errno));
    free(path);
}

static void create_file(struct stage *s, const char *path)
{
    struct stat st;

    if (stat(path, &st) == 0 && S_ISFIFO(st.st_mode))
        return; /* its reader would take our close for the end */

    int fd = io_create(path, O_WRONLY | O_TRUNC | O_NOCTTY, NULL);
    if (fd < 0)
        fail_on_file(s, "create", path);
    io_close(&fd);
}

static void end_copy(struct stage *s)
{
    if (s->copy >= 0 && close(s->copy) < 0)
        fail_on_file(s, "write the copy of the program in", s->directory);
    s->copy = -1;
}

/* Each copy has a folder of its own, since two programs may share a name. */
static void begin_copy(struct stage *s, const char *name)
{
    struct error err;

    end_copy(s);
    if (!s->directory && !(s->directory = helper_make_directory(&err))) {
        helper_fail(&s->helper, cause_of(err.errnum), "%s", err.text);
        return;
    }

    char *folder = xasprintf("%s/%u", s->directory, s->copies++);
    char *path = xasprintf("%s/%s", folder, basename(name));
    if (mkdir(folder, 0700) < 0 || (s->copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700)) < 0)
        fail_on_file(s, "create", path);
    free(path);
    free(folder);
}

static void take(void *arg, qt_step_msg *step_msg)
{
    struct stage *s = arg;
    const qt_data *data = &CONTENT(step_msg).data;
    qt_step_msg_type type = step_msg->content.type;

    if (s->helper.failed)
        return;
    if (type == QT_FIND_PROGRAM)
        find_program(s, &CONTENT(step_msg).find);
    if (type == QT_CREATE_FILE)
        create_file(s, CONTENT(step_msg).path);
    if (type == QT_COPY)
        begin_copy(s, CONTENT(step_msg).path);
    if (type == QT_COPY_DATA && io_write_all(s->copy, data->qt_data_val, data->qt_data_len) < 0)
        fail_on_file(s, "write the copy of the program in", s->directory);
    if (type == QT_STAGE)
        end_copy(s);
    if (type == QT_STAGE && !s->helper.failed)
        helper_send(&s->helper,
                    (qt_content){QT_STAGED, {.path = s->directory ? s->directory : ""}});
}

static void end_input(int sig)
{
    (void)sig;
    close(STDIN_FILENO);
}

int main(int argc, char **argv)
{
    struct stage s = {.copy = -1};

    if (!helper_init(&s.helper, argc, argv))
        return EXIT_USAGE;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, end_input);
    signal(SIGTERM, end_input);
    while (helper_read(&s.helper, take, &s))
        continue;
    io_close(&s.copy);
    helper_remove_directory(s.directory);
    buf_free(&s.helper.in);
    return 0;
}
