#include "farm/controller/task_source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/controller/taskfile.h"
#include "lib/util/io.h"
#include "lib/util/reader.h"

enum {
    CHUNK = 64 * 1024,
    IN_MEMORY_MAX = 1 << 20,
    AHEAD_OF_FILE = 2 << 20,
    AHEAD_OF_PIPE = 16 << 20, /* which is all that we know of the backlog */
};

struct task_source {
    const char *name;
    struct stat identity;
    const struct resume *resume;
    bool accept_changes, is_file;
    int fd;
    struct taskfile file;
    struct farm_task_list ready;
    size_t ready_count, ready_bytes;
    struct task_source_state state;
    struct error failure;

    struct reader *reader; /* NULL if all is in memory */
    bool reading;
    void (*changed)(void *arg);
    void *arg;
};

static int fail_as_changed(const struct task_source *s, struct error *err)
{
    return error_prefix(err,
                        "%s is not the task file of the journal; --accept-changes would run each "
                        "task that has not succeeded with its present number and command",
                        s->name);
}

/* As taskfile_next(), but passes over what is done. */
static int next_command(struct task_source *s, const char **command, struct error *err)
{
    struct taskfile *f = &s->file;
    int got;

    while ((got = taskfile_next(f, command, err)) > 0) {
        enum resume_verdict verdict = resume_find(s->resume, f->count, f->hash);

        if (verdict == RESUME_OTHER && !s->accept_changes) {
            error_set(err, "task %" PRIu64 " on line %" PRIu64 " has changed", f->count, f->line);
            return fail_as_changed(s, err);
        }
        if (verdict != RESUME_DONE)
            return 1;
        s->state.skipped += !s->state.counted;
    }
    if (got < 0) {
        struct error inner = *err;

        error_set(err, "%s:%s", s->name, inner.text);
    }
    return got;
}

static int conclude(struct task_source *s, struct error *err)
{
    const struct resume *resume = s->resume;

    if (resume->has_input && resume->digest != s->file.digest && !s->accept_changes) {
        if (resume->tasks == s->file.count)
            error_set(err, "a task that has not succeeded has changed");
        else
            error_set(err, "it has %" PRIu64 " tasks, and had %" PRIu64, s->file.count,
                      resume->tasks);
        return fail_as_changed(s, err);
    }
    s->state.counted = true;
    s->state.tasks = s->file.count;
    s->state.lines = s->file.line;
    s->state.digest = s->file.digest;
    return 0;
}

static int keep_copy(struct buf *kept, int *copy, bool last, struct error *err)
{
    if (*copy < 0 && kept->len <= IN_MEMORY_MAX)
        return 0;
    if (*copy < 0 && (*copy = io_scratch_file(err)) < 0)
        return error_prefix(err, "copy the task file");
    if (io_write_all(*copy, kept->data, kept->len) < 0 || (last && lseek(*copy, 0, SEEK_SET) < 0))
        return error_sys(err, errno, "copy the task file to TMPDIR");
    buf_drop(kept, kept->len);
    return 0;
}

static int check_and_copy(struct task_source *s, struct error *err)
{
    struct buf kept = {0};
    const char *command;
    int copy = -1;
    int got = 0;

    while (got == 0 && !s->file.at_end) {
        ssize_t n = io_read_some(s->fd, &kept, CHUNK);

        if (n < 0) {
            got = error_sys(err, errno, "read %s", s->name);
            break;
        }
        buf_add(&s->file.raw, kept.data + kept.len - n, (size_t)n);
        s->file.at_end = !n;
        while ((got = next_command(s, &command, err)) > 0)
            s->state.waiting++;
        if (got == 0)
            got = keep_copy(&kept, &copy, !n, err);
    }
    if (got == 0)
        got = conclude(s, err);
    close(s->fd);
    s->fd = copy;
    buf_free(&s->file.raw);
    s->file = (struct taskfile){.raw = kept, .at_end = copy < 0, .foreign = s->file.foreign};
    return got;
}

static size_t size_of(const char *command)
{
    return sizeof(struct farm_task) + strlen(command) + 1;
}

static void add_task(struct task_source *s, const char *command)
{
    size_t size = size_of(command);
    struct farm_task *t = xcalloc(1, size);

    t->id = s->file.count;
    t->line = s->file.line;
    t->hash = s->file.hash;
    memcpy(t->command, command, size - sizeof *t);
    TAILQ_INSERT_TAIL(&s->ready, t, entry);
    s->ready_count++;
    s->ready_bytes += size;
    s->state.waiting += !s->is_file;
}

static void refill(struct task_source *s)
{
    const char *command;
    int got = 1;

    while (got > 0 && !s->state.failure &&
           s->ready_bytes < (s->is_file ? AHEAD_OF_FILE : AHEAD_OF_PIPE)) {
        got = next_command(s, &command, &s->failure);
        if (got > 0)
            add_task(s, command);
    }
    if (got == 0 && s->file.at_end && !s->state.counted)
        got = conclude(s, &s->failure);
    if (got < 0)
        s->state.failure = &s->failure;
    if (s->state.failure)
        s->state.waiting = s->ready_count;
    if (got == 0 && !s->file.at_end) {
        s->reading = true;
        reader_ask(s->reader, CHUNK);
    }
}

static void on_read(void *arg, const char *data, size_t len, int errnum)
{
    struct task_source *s = arg;

    s->reading = false;
    buf_add(&s->file.raw, data, len);
    s->file.at_end = !len;
    if (errnum) {
        error_sys(&s->failure, errnum, "read %s", s->name);
        s->state.failure = &s->failure;
    }
    refill(s);
    s->changed(s->arg);
}

struct task_source *task_source_open(const struct farm_options *o, const struct resume *resume,
                                     struct error *err)
{
    struct task_source *s = xcalloc(1, sizeof *s);
    const char *path = o->taskfile;
    bool is_stdin = !strcmp(path, "-");
    size_t shell_len = o->shell ? strlen(o->shell) : 0;

    *s = (struct task_source){
        .name = is_stdin ? "stdin" : path, .resume = resume, .accept_changes = o->accept_changes};
    s->state.name = s->name;
    s->file.foreign = o->shell && (shell_len < 2 || strcmp(o->shell + shell_len - 2, "sh") != 0);
    TAILQ_INIT(&s->ready);
    s->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (s->fd < 0 || fstat(s->fd, &s->identity) < 0) {
        error_sys(err, errno, "open the task file %s", s->name);
    } else {
        s->is_file = S_ISREG(s->identity.st_mode) || S_ISDIR(s->identity.st_mode);
        if (!s->is_file || check_and_copy(s, err) == 0)
            return s;
    }
    task_source_free(s);
    return NULL;
}

void task_source_start(struct task_source *s, struct loop *loop, void (*changed)(void *arg),
                       void *arg)
{
    if (!s->file.at_end) {
        s->reader = reader_create(loop, s->fd, on_read, s);
        io_thread_reserve(reader_thread(s->reader));
    }
    s->changed = changed;
    s->arg = arg;
    refill(s);
}

void task_source_free(struct task_source *s)
{
    if (!s)
        return;
    for (struct farm_task *t = TAILQ_FIRST(&s->ready), *next; t; t = next) {
        next = TAILQ_NEXT(t, entry);
        free(t);
    }
    if (!s->reading)
        io_close(&s->fd);
    reader_destroy(s->reader);
    buf_free(&s->file.raw);
    free(s);
}

struct farm_task *task_source_next(struct task_source *s)
{
    struct farm_task *t = TAILQ_FIRST(&s->ready);

    if (!t)
        return NULL;
    TAILQ_REMOVE(&s->ready, t, entry);
    s->ready_count--;
    s->ready_bytes -= size_of(t->command);
    s->state.waiting--;
    if (!s->reading)
        refill(s);
    return t;
}

const struct task_source_state *task_source_state(const struct task_source *s)
{
    return &s->state;
}

bool task_source_is(const struct task_source *s, int fd)
{
    struct stat st;

    return s->is_file && fstat(fd, &st) == 0 && st.st_dev == s->identity.st_dev &&
           st.st_ino == s->identity.st_ino;
}
