#include "plugin/common/ask.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/spawn.h"
#include "lib/util/text.h"

enum {
    READ_SIZE = 65536,
    KILL_WAIT_MS = 100,
    REAP_STEP_US = 100
};

/* FDS receives the child's stdout and stderr. */
static pid_t start(const struct question *q, struct pollfd *fds, struct error *err)
{
    struct spawn s = {.argv = q->argv,
                      .env = q->env,
                      .fds = {-1, -1, -1},
                      .fd_count = 3,
                      .group = SPAWN_OWN_GROUP};
    pid_t pid = 0;

    for (int i = 0; i < 2; i++) {
        int ends[2] = {-1, -1};

        if (pipe2(ends, O_CLOEXEC) < 0)
            pid = error_sys(err, errno, "make a pipe");
        fds[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
        s.fds[i + 1] = ends[1];
    }
    if (pid == 0)
        pid = spawn(&s, NULL, err);
    io_close(&s.fds[1]);
    io_close(&s.fds[2]);
    return pid;
}

/* Closing the pipe of a command that says too much ends it with SIGPIPE. */
static void collect(struct question *q, struct pollfd *fds, size_t fd_count, uint64_t deadline)
{
    for (uint64_t now = clock_ms(); now < deadline; now = clock_ms()) {
        size_t open_count = 0;

        for (size_t i = 0; i < fd_count; i++)
            open_count += fds[i].fd >= 0;
        if (!open_count)
            return;
        if (poll(fds, fd_count, (int)MIN(deadline - now, 1000)) <= 0)
            continue;
        for (size_t i = 0; i < fd_count; i++) {
            struct buf *to = i % 2 ? &q[i / 2].err : &q[i / 2].out;

            if (fds[i].revents &&
                (io_read_some(fds[i].fd, to, READ_SIZE) <= 0 || to->len > ASK_OUTPUT_MAX))
                io_close(&fds[i].fd);
        }
    }
}

/* Returns as waitpid() with WNOHANG does. */
static pid_t reap_by(pid_t pid, int *status, uint64_t deadline)
{
    pid_t got;

    while ((got = waitpid(pid, status, WNOHANG)) == 0 && clock_ms() < deadline)
        usleep(REAP_STEP_US);
    return got;
}

static void finish(struct question *q, pid_t pid, bool drained, uint64_t deadline)
{
    int status = 0;
    pid_t got = drained ? reap_by(pid, &status, deadline) : 0;

    if (got == 0) {
        q->late = true;
        kill(-pid, SIGKILL);
        reap_by(pid, &status, clock_ms() + KILL_WAIT_MS);
    } else if (got > 0 && q->out.len <= ASK_OUTPUT_MAX) {
        q->status = spawn_shell_status(status);
    }
}

/* Appends the words of TEXT on one line. */
static void add_words(struct buf *out, struct buf *text)
{
    for (const char *p = buf_str(text); *(p += strspn(p, " \t\r\n")) && out->len < 600;) {
        size_t len = strcspn(p, " \t\r\n");

        buf_printf(out, "%s%.*s", out->len ? " " : "", (int)len, p);
        p += len;
    }
    text_make_printable(buf_str(out), out->len);
}

static int describe(struct question *q, struct error *err)
{
    struct buf words = {0};

    add_words(&words, q->err.len ? &q->err : &q->out);
    if (q->late)
        error_set(err, "no answer in time");
    else if (q->status == ASK_NO_STATUS)
        error_set(err, "its whole answer could not be read");
    else if (words.len)
        error_set(err, "%s", buf_str(&words));
    else if (q->status == EXIT_NOT_FOUND)
        error_set(err, "command not found");
    else
        error_set(err, "exit status %d", q->status);
    buf_free(&words);
    return error_prefix(err, "%s%s%s", basename(q->argv[0]), q->argv[1] ? " " : "",
                        q->argv[1] ? q->argv[1] : "");
}

int ask_all(struct question *q, size_t count, uint64_t deadline, struct error *err)
{
    struct pollfd *fds = xcalloc(2 * count + 1, sizeof *fds);
    pid_t *pids = xcalloc(count + 1, sizeof *pids);
    int result = 0;

    for (size_t i = 0; i < count; i++) {
        q[i].status = ASK_NO_STATUS;
        pids[i] = start(&q[i], &fds[2 * i], err);
        if (pids[i] < 0)
            result = -1;
    }
    collect(q, fds, 2 * count, deadline);
    for (size_t i = 0; i < count; i++) {
        if (pids[i] > 0)
            finish(&q[i], pids[i], fds[2 * i].fd < 0 && fds[2 * i + 1].fd < 0, deadline);
        io_close(&fds[2 * i].fd);
        io_close(&fds[2 * i + 1].fd);
        if (result == 0 && q[i].status != 0)
            result = describe(&q[i], err);
    }
    free(fds);
    free(pids);
    return result;
}

void question_free(struct question *q)
{
    buf_free(&q->out);
    buf_free(&q->err);
}

int ask(char *const *argv, char *const *env, uint64_t deadline, struct buf *out, struct error *err)
{
    struct question q = {.argv = argv, .env = env};
    int result = ask_all(&q, 1, deadline, err);

    if (out)
        buf_add(out, buf_str(&q.out), q.out.len);
    question_free(&q);
    return result;
}
