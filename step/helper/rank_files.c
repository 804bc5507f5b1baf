/* --output and --error. Ranks may share a file, so each write appends whole lines. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "lib/util/merge.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/helper/rank.h"

enum {
    STREAMS = 2,
    PIECE = 65536,
    LINE_MEMORY_MAX = 1 << 20,
    HELD_MS = 200,
    HELD_LONG_MS = 10000
};

struct stream {
    char *path; /* NULL: it stays the agent's */
    int file, pipe;
    bool with_ranks; /* other ranks write the file too */
    bool shared;     /* with another stream or rank, so no line may stay unfinished */
    struct merge lines;
    struct merge_writer writer;
    struct buf ready;
    int errnum;
    int split; /* the errno for which a line of a shared file was written in parts */
};

/* After a failure the pipe is closed, so that the rank learns of it by SIGPIPE. */
static void append(struct stream *s, const char *data, size_t len)
{
    struct iovec parts[] = {{s->ready.data, s->ready.len}, {(char *)data, len}};
    size_t total = s->ready.len + len;

    if (!total)
        return;
    if (s->shared && (len ? data[len - 1] : s->ready.data[s->ready.len - 1]) != '\n')
        s->split = ENOMEM;

    ssize_t written = s->errnum ? 0 : writev(s->file, parts, COUNT_OF(parts));
    size_t done = (size_t)MAX(written, 0);
    for (size_t i = 0; i < COUNT_OF(parts) && !s->errnum; i++) {
        size_t skip = MIN(done, parts[i].iov_len);

        done -= skip;
        if (skip < parts[i].iov_len &&
            io_write_all(s->file, (char *)parts[i].iov_base + skip, parts[i].iov_len - skip) < 0) {
            s->errnum = errno;
            io_close(&s->pipe);
        }
    }
    s->ready.len = 0;
}

/* Only a line from the scratch file is so long, and it is not copied. */
static void put(void *arg, const void *data, size_t len)
{
    struct stream *s = arg;

    if (len > LINE_MEMORY_MAX)
        append(s, data, len);
    else
        buf_add(&s->ready, data, len);
}

/* The program does not see the variable. */
static char *take_variable(const char *name)
{
    const char *value = getenv(name);
    char *copy = value ? xstrdup(value) : NULL;

    unsetenv(name);
    return copy;
}

/* Sets *CHILD_END if the stream goes to a file. */
static int open_stream(struct stream *s, int *child_end, struct error *err)
{
    int ends[2];

    s->lines = (struct merge){.put = put, .arg = s, .memory_max = LINE_MEMORY_MAX};
    if (!s->path)
        return 0;
    s->file = open(s->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (s->file < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, errno, "open %s", s->path);
    s->pipe = ends[0];
    *child_end = ends[1];
    return 0;
}

static void copy_some(struct stream *s)
{
    char piece[PIECE];
    ssize_t len = read(s->pipe, piece, sizeof piece);

    if (len <= 0) {
        io_close(&s->pipe);
        return;
    }
    merge_add(&s->lines, &s->writer, piece, (size_t)len);
    if (!s->shared)
        merge_flush(&s->lines, &s->writer);
    append(s, NULL, 0);
    if (s->shared && s->lines.forced_by)
        s->split = s->lines.forced_by;
}

static bool has_unfinished_line(const struct stream *s)
{
    return s->shared && (merge_holds(&s->writer) || s->lines.open);
}

/* A last line gets a newline only where another may be written after it. */
static void finish_stream(struct stream *s, const struct stream *next)
{
    if (has_unfinished_line(s) && (s->with_ranks || (next && has_unfinished_line(next))))
        merge_add(&s->lines, &s->writer, "\n", 1);
    s->shared = s->shared && s->with_ranks;
    merge_flush(&s->lines, &s->writer);
    append(s, NULL, 0);
    s->split = s->split ? s->split : s->lines.split;
    merge_free(&s->lines, &s->writer, 1);
    if (s->file >= 0 && close(s->file) < 0 && !s->errnum)
        s->errnum = errno;
    io_close(&s->pipe);
    buf_free(&s->ready);
}

static void name_holders(const struct stream *streams)
{
    ino_t pipes[] = {pipe_identity(streams[0].pipe), pipe_identity(streams[1].pipe)};
    struct proc_table *all = proc_table_take();
    struct buf holders = {0};

    if (proc_table_name_writers(all, pipes, STREAMS, &holders))
        fprintf(stderr,
                "qtether: rank %s on %s: exited, but the output is held open by %s; waiting for "
                "its end\n",
                getenv("QTETHER_RANK"), getenv("QTETHER_HOST"), buf_str(&holders));
    buf_free(&holders);
    proc_table_free(all);
}

static bool is_open(const struct stream *streams)
{
    return streams[0].pipe >= 0 || streams[1].pipe >= 0;
}

static void copy_once(struct child *child, struct stream *streams, uint64_t deadline)
{
    struct pollfd fds[] = {
        {.fd = streams[0].pipe, .events = POLLIN},
        {.fd = streams[1].pipe, .events = POLLIN},
        {.fd = child->signals, .events = POLLIN},
    };
    uint64_t now = clock_ms();

    poll(fds, COUNT_OF(fds), deadline == NEVER ? -1 : (int)(MAX(deadline, now) - now));
    for (int i = 0; i < STREAMS; i++)
        if (fds[i].revents)
            copy_some(&streams[i]);
    if (fds[STREAMS].revents)
        child_take_signals(child);
}

/* Returns false in a process that leaves the rest of the copying to its child, so that the agent
 * hears of a failure without waiting for the last writer. */
static bool copy_until_end(struct child *child, struct stream *streams)
{
    while (!child->ended)
        copy_once(child, streams, NEVER);

    uint64_t ended_at = clock_ms();
    uint64_t name_at = ended_at + HELD_LONG_MS;
    uint64_t hand_over_at = ended_at + HELD_MS;

    while (is_open(streams)) {
        if (!child->status)
            child->status = W_EXITCODE(0, child->told_to_end);
        if (child->status && clock_ms() >= hand_over_at) {
            if (fork() > 0)
                return false;
            hand_over_at = NEVER;
        }
        if (clock_ms() >= name_at) {
            name_holders(streams);
            name_at = NEVER;
        }
        copy_once(child, streams, child->status ? MIN(name_at, hand_over_at) : name_at);
    }
    if (!child->status)
        child->status = W_EXITCODE(0, child->told_to_end);
    return true;
}

static void read_settings(struct stream *streams)
{
    static const char *const names[STREAMS] = {"QTETHER_RANK_OUTPUT", "QTETHER_RANK_ERROR"};
    char *label = take_variable("QTETHER_RANK_LABEL");
    char *shared = take_variable("QTETHER_RANK_SHARES");

    for (int i = 0; i < STREAMS; i++) {
        streams[i] = (struct stream){.path = take_variable(names[i]), .file = -1, .pipe = -1};
        streams[i].shared = streams[i].with_ranks = shared && strchr(shared, '1' + i);
        snprintf(streams[i].writer.label, sizeof streams[i].writer.label, "%s", label ? label : "");
    }
    free(shared);
    free(label);
}

int rank_with_files(char **argv)
{
    struct spawn s = {.argv = argv, .fds = {0, 1, 2}, .fd_count = 3};
    struct stream streams[STREAMS];
    struct child child = {0};
    struct error err;

    read_settings(streams);
    if (fcntl(MPI_BOOTSTRAP_PMI_FD, F_GETFD) >= 0) {
        s.fds[s.fd_count++] = MPI_BOOTSTRAP_PMI_FD;
        s.last_fd_at = MPI_BOOTSTRAP_PMI_FD;
    }

    bool opened = open_stream(&streams[0], &s.fds[1], &err) == 0 &&
                  open_stream(&streams[1], &s.fds[2], &err) == 0;
    if (!opened)
        child.status = rank_fail(&err);
    else if (streams[0].path && streams[1].path && io_same_file(streams[0].file, streams[1].file))
        streams[0].shared = streams[1].shared = true;

    bool started = opened && child_start(&child, &s);
    /* Only the rank holds these now, so that its closing them is seen. */
    for (int i = 0; i < s.fd_count; i++)
        if (s.fds[i] != STDOUT_FILENO && s.fds[i] != STDERR_FILENO)
            close(s.fds[i]);
    if (started && !copy_until_end(&child, streams))
        spawn_exit_as(child.status);
    for (int i = 0; i < STREAMS; i++) {
        finish_stream(&streams[i], i + 1 < STREAMS ? &streams[i + 1] : NULL);
        if (streams[i].split && !streams[i].errnum) {
            error_sys(&err, streams[i].split, "a long line of %s was split: hold it in %s",
                      streams[i].path, io_temp_directory());
            child.status = rank_fail(&err);
        } else if (streams[i].errnum) {
            error_sys(&err, streams[i].errnum, "write %s", streams[i].path);
            child.status = rank_fail(&err);
        }
        free(streams[i].path);
    }
    return child.status;
}
