/* This waits on the file system, as no rank can start before it is done. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/text.h"
#include "step/common/private_dir.h"
#include "step/helper/services.h"

enum {
    PIPE_BULK = 512 << 10
};

struct host_stage {
    struct step_helper *helper;
    char *directory;
    unsigned copies;
    int copy; /* the one that is being written */
};

enum cause stage_cause(int errnum)
{
    bool of_the_path =
        errnum == ENOENT || errnum == ENOTDIR || errnum == EISDIR || errnum == EACCES;

    return of_the_path ? CAUSE_CWD_MISSING : cause_of_errno(errnum);
}

/* For the reason in errno. */
static void fail(struct host_stage *s, enum cause cause, const char *what, const char *path)
{
    struct report r;

    report_sys(&r, cause, step_helper_host(s->helper), errno, "%s %s", what, path);
    step_helper_fail(s->helper, &r);
}

static void fail_to_copy(struct host_stage *s)
{
    fail(s, stage_cause(errno), "write the copy of the program in", s->directory);
}

/* An empty name checks only the directory. */
static void find_program(struct host_stage *s, const qt_find_program *find)
{
    if (chdir(find->cwd) < 0) {
        fail(s, CAUSE_CWD_MISSING, "enter", find->cwd);
        return;
    }
    if (!*find->name)
        return;

    char *path = lookup_program(find->name, find->search_path);
    if (!path)
        fail(s, CAUSE_EXEC_FAILED, "run", find->name);
    free(path);
}

static void end_copy(struct host_stage *s)
{
    if (s->copy >= 0 && close(s->copy) < 0)
        fail_to_copy(s);
    s->copy = -1;
}

/* Each copy has a folder of its own, since two programs may share a name. */
static void begin_copy(struct host_stage *s, const char *name)
{
    struct error err;

    end_copy(s);
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BULK);
    if (!s->directory && !(s->directory = private_dir_create(&err))) {
        errno = err.errnum;
        fail(s, stage_cause(errno), "make a directory in", io_temp_directory());
        return;
    }

    char *folder = xasprintf("%s/%u", s->directory, s->copies++);
    char *path = xasprintf("%s/%s", folder, basename(name));
    if (mkdir(folder, 0700) < 0 || (s->copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700)) < 0)
        fail(s, stage_cause(errno), "create", path);
    free(path);
    free(folder);
}

static void take(void *self, qt_step_msg *step_msg)
{
    struct host_stage *s = self;
    const qt_data *data = &CONTENT(step_msg).data;
    qt_step_msg_type type = step_msg->content.type;

    if (step_helper_has_failed(s->helper))
        return;
    if (type == QT_FIND_PROGRAM)
        find_program(s, &CONTENT(step_msg).find);
    if (type == QT_COPY)
        begin_copy(s, CONTENT(step_msg).path);
    if (type == QT_COPY_DATA && io_write_all(s->copy, data->qt_data_val, data->qt_data_len) < 0)
        fail_to_copy(s);
    if (type == QT_STAGE)
        end_copy(s);
    if (type == QT_STAGE && !step_helper_has_failed(s->helper))
        step_helper_send(s->helper,
                         (qt_step_content){QT_STAGED, {.path = s->directory ? s->directory : ""}});
}

static void *create(struct step_helper *h)
{
    struct host_stage *s = xcalloc(1, sizeof *s);

    *s = (struct host_stage){.helper = h, .copy = -1};
    return s;
}

static void destroy(void *self)
{
    struct host_stage *s = self;

    io_close(&s->copy);
    private_dir_remove(s->directory);
    free(s);
}

const struct step_service stage_service = {
    .started_by = QT_FIND_PROGRAM,
    .create = create,
    .take = take,
    .destroy = destroy,
};
