#include "plugin/pbs/start/tm_helper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    LINE_BYTES_MAX = 16384
};

struct tm_helper {
    struct loop *loop;
    const struct tm_helper_events *events;
    void *arg;
    pid_t pid; /* 0 once reaped */
    int status;
    int fd; /* its stdin, stdout and stderr; -1 after their end */
    struct watch *watch;
    struct timer *next;
    struct buf heard;
};

/* One event a turn, since the callee may free us. */
static void tell_next(void *arg)
{
    struct tm_helper *h = arg;
    const char *line = text_take_line(&h->heard);

    if (!line) {
        if (h->fd < 0 && !h->pid)
            h->events->ended(h->arg, h->status);
        return;
    }

    char *word = xstrdup(line);
    char *rest = word;
    strsep(&rest, " ");
    timer_soon(h->next);
    h->events->said(h->arg, word, rest ? rest : "");
    free(word);
}

static void on_readable(void *arg, unsigned events)
{
    struct tm_helper *h = arg;
    ssize_t got = io_read_some(h->fd, &h->heard, LINE_BYTES_MAX);

    (void)events;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0 || h->heard.len > 16 * LINE_BYTES_MAX) {
        watch_free(h->watch);
        h->watch = NULL;
        io_close(&h->fd);
    }
    timer_soon(h->next);
}

static void on_reaped(void *arg, int status)
{
    struct tm_helper *h = arg;

    h->pid = 0;
    h->status = spawn_shell_status(status);
    timer_soon(h->next);
}

static int die_with_parent(void *arg)
{
    (void)arg;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? errno : 0;
}

/* In its own session, where the signals that qsig sends to the job pass it by. */
static int run(struct tm_helper *h, char *const *words, struct error *err)
{
    struct strv argv = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "make a socket pair");
    strv_add(&argv, PATH_TM);
    strv_add_all(&argv, words);

    pid_t pid = spawn(&(struct spawn){.argv = argv.v,
                                      .fds = {ends[1], ends[1], ends[1]},
                                      .fd_count = 3,
                                      .group = SPAWN_OWN_SESSION,
                                      .prepare = die_with_parent},
                      NULL, err);
    strv_free(&argv);
    io_close(&ends[1]);
    if (pid < 0) {
        io_close(&ends[0]);
        return -1;
    }
    h->pid = pid;
    h->fd = ends[0];
    io_set_nonblocking(h->fd);
    loop_on_exit(h->loop, pid, on_reaped, h);
    h->watch = watch_new(h->loop, h->fd, on_readable, h);
    watch_set(h->watch, WATCH_READ);
    return 0;
}

struct tm_helper *tm_helper_start(struct loop *loop, char *const *words,
                                  const struct tm_helper_events *events, void *arg)
{
    struct tm_helper *h = xcalloc(1, sizeof *h);
    struct error err;

    *h = (struct tm_helper){loop, events, arg, .status = EXIT_QTETHER, .fd = -1};
    h->next = timer_new(loop, tell_next, h);
    if (run(h, words, &err) < 0) {
        buf_printf(&h->heard, "unusable %s\n", err.text);
        timer_soon(h->next);
    }
    return h;
}

void tm_helper_close_input(struct tm_helper *h)
{
    if (h->fd >= 0)
        shutdown(h->fd, SHUT_WR);
}

void tm_helper_free(struct tm_helper *h)
{
    if (!h)
        return;
    if (h->pid) {
        kill(h->pid, SIGKILL);
        loop_forget_child(h->loop, h->pid);
    }
    watch_free(h->watch);
    timer_free(h->next);
    io_close(&h->fd);
    buf_free(&h->heard);
    free(h);
}
