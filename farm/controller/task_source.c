#include "farm/controller/task_source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/controller/shellline.h"
#include "lib/util/io.h"
#include "lib/util/reader.h"

enum {
    CHUNK = 64 * 1024,
    IN_MEMORY_MAX = 1 << 20,
    AHEAD_OF_FILE = 2 << 20,
    AHEAD_OF_PIPE = 16 << 20, /* which is all that we know of the backlog */
};

struct task_source {
    const struct farm_options *options;
    struct task_register *reg;
    struct stat identity;
    bool is_file, is_copied;
    uint64_t copied, turns;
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

static int next_command(const struct task_source *s, struct taskfile *f, const char **command,
                        struct error *err)
{
    int got = taskfile_next(f, command, err);

    if (got < 0) {
        struct error inner = *err;

        error_set(err, "%s:%s", s->state.name, inner.text);
    }
    return got;
}

void task_source_concluded(struct task_source *s, uint64_t digest)
{
    s->state.counted = true;
    s->state.digest = digest;
}

static int conclude(struct task_source *s, struct error *err)
{
    s->state.lines = s->file.line;
    if (s->options->is_graph)
        return 0;
    if (task_register_conclude(s->reg, s->file.digest, err) < 0)
        return -1;
    task_source_concluded(s, s->file.digest);
    return 0;
}

/* A graph's lines are only counted here, so that one that is too large is refused at once. */
static int check_line(struct task_source *s, struct error *err)
{
    if (!s->options->is_graph)
        return task_register_enter(s->reg, s->file.hash, s->file.line, err);
    if (s->file.count <= GRAPH_TASKS_MAX && s->copied <= GRAPH_BYTES_MAX)
        return 0;
    return error_set(err,
                     "%s:%" PRIu64 ": a .jsonl file can have %d tasks and 1 GiB; split it, or use "
                     "a plain file, which has no limit",
                     s->state.name, s->file.line, GRAPH_TASKS_MAX);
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
            got = error_sys(err, errno, "read %s", s->state.name);
            break;
        }
        buf_add(&s->file.raw, kept.data + kept.len - n, (size_t)n);
        s->file.at_end = !n;
        s->copied += (size_t)n;
        while ((got = next_command(s, &s->file, &command, err)) > 0 &&
               (got = check_line(s, err)) == 0)
            continue;
        if (got == 0)
            got = keep_copy(&kept, &copy, !n, err);
    }
    if (got == 0)
        got = conclude(s, err);
    s->state.waiting = s->reg->count - s->reg->done;
    close(s->fd);
    s->fd = copy;
    buf_free(&s->file.raw);
    s->file = (struct taskfile){.raw = kept, .at_end = copy < 0, .foreign = s->file.foreign};
    return got;
}

struct farm_task *task_source_make(const struct task_source *s, const struct taskfile *f,
                                   const char *command)
{
    uint64_t id = task_register_id(s->reg, f->count);

    if (task_register_state(s->reg, id) == OUTCOME_SUCCEEDED)
        return NULL;

    struct farm_task *t = farm_task_new(command);
    t->id = id;
    t->line = f->line;
    t->hash = f->hash;
    t->shape = s->options->defaults;
    t->is_placed = task_shape_exceeds_slots(&t->shape);
    return t;
}

static size_t size_of(const struct farm_task *t)
{
    return sizeof *t + strlen(t->command) + 1;
}

static int take_line(struct task_source *s, const char *command)
{
    if (!s->is_copied && check_line(s, &s->failure) < 0)
        return -1;

    struct farm_task *t = task_source_make(s, &s->file, command);
    if (!t)
        return 1;
    t->turn = ++s->turns;
    TAILQ_INSERT_TAIL(&s->ready, t, entry);
    s->ready_count++;
    s->ready_bytes += size_of(t);
    s->state.waiting += !s->is_copied;
    return 1;
}

static void refill(struct task_source *s)
{
    const char *command;
    int got = 1;

    while (got > 0 && !s->state.failure &&
           s->ready_bytes < (s->is_copied ? AHEAD_OF_FILE : AHEAD_OF_PIPE)) {
        got = next_command(s, &s->file, &command, &s->failure);
        if (got > 0)
            got = take_line(s, command);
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
        error_sys(&s->failure, errnum, "read %s", s->state.name);
        s->state.failure = &s->failure;
    }
    refill(s);
    s->changed(s->arg);
}

struct task_source *task_source_open(const struct farm_options *o, struct task_register *reg,
                                     struct error *err)
{
    struct task_source *s = xcalloc(1, sizeof *s);
    const char *path = o->taskfile ? o->taskfile : "/dev/null";
    bool is_stdin = !strcmp(path, "-");

    *s = (struct task_source){.options = o, .reg = reg};
    s->state.name = is_stdin ? "stdin" : o->taskfile ? path : "added tasks";
    s->file.foreign = o->is_graph || !shellline_is_shell(o->shell);
    TAILQ_INIT(&s->ready);
    s->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (s->fd < 0 || fstat(s->fd, &s->identity) < 0) {
        error_sys(err, errno, "open the task file %s", s->state.name);
    } else {
        s->is_file = S_ISREG(s->identity.st_mode) || S_ISDIR(s->identity.st_mode);
        s->is_copied = s->is_file || o->is_graph || o->dry_run || task_register_needs_whole(reg);
        if (!s->is_copied || check_and_copy(s, err) == 0)
            return s;
    }
    task_source_free(s);
    return NULL;
}

int task_source_scan(struct task_source *s, task_line_visitor *visit, void *arg, struct error *err)
{
    const char *text;
    int got;

    while ((got = next_command(s, &s->file, &text, err)) > 0 || (got == 0 && !s->file.at_end)) {
        ssize_t n = got ? 1 : io_read_some(s->fd, &s->file.raw, CHUNK);

        if (n < 0)
            return error_sys(err, errno, "read the copy of %s", s->state.name);
        s->file.at_end |= !n;
        if (got && visit(arg, &s->file, text, err) < 0)
            return -1;
    }
    io_close(&s->fd);
    buf_free(&s->file.raw);
    return got;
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
    farm_task_free_all(&s->ready);
    if (!s->reading)
        io_close(&s->fd);
    reader_destroy(s->reader);
    buf_free(&s->file.raw);
    free(s);
}

static void take_out(struct task_source *s, struct farm_task *t)
{
    TAILQ_REMOVE(&s->ready, t, entry);
    s->ready_count--;
    s->ready_bytes -= size_of(t);
    s->state.waiting--;
}

void task_source_sift(struct task_source *s, const struct hashmap *marked,
                      struct farm_task_list *to)
{
    size_t before = s->ready_count;

    for (struct farm_task *t = TAILQ_FIRST(&s->ready), *next; t; t = next) {
        next = TAILQ_NEXT(t, entry);
        if (hashmap_get(marked, HASH_KEY(t->id))) {
            take_out(s, t);
            TAILQ_INSERT_TAIL(to, t, entry);
        }
    }
    if (s->ready_count < before && !s->reading)
        refill(s);
}

struct farm_task *task_source_next(struct task_source *s)
{
    struct farm_task *t = TAILQ_FIRST(&s->ready);

    if (!t)
        return NULL;
    take_out(s, t);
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
