/* --pty, ssh -t. Our stdin brings step messages of keys and window sizes, and our stdout is the
 * screen. The agent supervises us and the program as one task. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lib/job/child_report.h"
#include "lib/util/io.h"
#include "lib/util/terminal.h"
#include "step/helper/services.h"

enum {
    PIECE = 16384,
    LAST_PIECES_MAX = 64 /* far more than a terminal holds */
};

struct terminal {
    int master;
    struct buf input;
    bool sized, input_over, output_over;
    bool hangs_up; /* when either is over */
    struct buf keys;

    pid_t program;
    int signals; /* a signalfd for every signal, all of which are blocked */
    bool ended;
    struct spawn_end end;
};

static void take(void *arg, qt_step_msg *step_msg)
{
    struct terminal *t = arg;

    if (step_msg->content.type == QT_KEYS)
        buf_add(&t->keys, CONTENT(step_msg).data.qt_data_val, CONTENT(step_msg).data.qt_data_len);
    if (step_msg->content.type == QT_WINDOW) {
        terminal_resize(t->master, CONTENT(step_msg).window.rows, CONTENT(step_msg).window.columns);
        t->sized = true;
    }
}

static void read_input(struct terminal *t)
{
    if (step_msgs_read(&t->input, take, t))
        return;
    t->input_over = true;
    buf_add(&t->keys, (char[]){CEOF}, 1);
}

static void type_keys(struct terminal *t)
{
    ssize_t len = write(t->master, t->keys.data, t->keys.len);

    if (len >= 0 || errno != EAGAIN)
        buf_drop(&t->keys, len < 0 ? t->keys.len : (size_t)len);
}

static bool show_some(struct terminal *t)
{
    char piece[PIECE];
    ssize_t len = read(t->master, piece, sizeof piece);

    t->output_over |= len > 0 && io_write_all(STDOUT_FILENO, piece, (size_t)len) < 0;
    return len > 0 && !t->output_over;
}

static void take_signals(struct terminal *t)
{
    struct signalfd_siginfo info;

    while (!t->ended && read(t->signals, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            t->ended = spawn_reap(t->program, WNOHANG, &t->end) == t->program;
        else if (info.ssi_signo != SIGPIPE)
            kill(-t->program, (int)info.ssi_signo);
    }
}

static void converse(struct terminal *t)
{
    while (!t->ended) {
        struct pollfd fds[] = {
            {.fd = t->keys.len || t->input_over ? -1 : STDIN_FILENO, .events = POLLIN},
            {.fd = t->master, .events = t->keys.len ? POLLIN | POLLOUT : POLLIN},
            {.fd = t->signals, .events = POLLIN},
            {.fd = t->hangs_up ? STDIN_FILENO : -1},
        };

        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents)
            read_input(t);
        if (fds[1].revents & POLLOUT)
            type_keys(t);
        if (fds[1].revents & POLLIN)
            show_some(t);
        if (fds[2].revents)
            take_signals(t);
        if (t->hangs_up && !t->ended && (fds[3].revents || t->input_over || t->output_over)) {
            t->end.status = W_EXITCODE(0, SIGHUP);
            return;
        }
    }
    for (int i = 0; i < LAST_PIECES_MAX && show_some(t); i++)
        continue;
}

static const char *own_host(void)
{
    const char *host = getenv("QTETHER_HOST");

    return host ? host : "localhost";
}

/* Returns the wait status for qtether's own failure. */
static int fail(const struct error *err)
{
    struct report r;

    report_init(&r, cause_of_errno(err->errnum), own_host(), "%s", err->text);
    report_print_line(&r);
    return W_EXITCODE(EXIT_QTETHER, 0);
}

static int run_program(struct terminal *t, const struct spawn *s)
{
    struct spawn_failure failure;
    struct report r;
    struct error err;
    sigset_t all;
    int outcome = -1;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    t->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    t->program =
        t->signals < 0 ? error_sys(&err, errno, "watch signals") : spawn(s, &outcome, &err);
    if (t->program < 0)
        return fail(&err);
    converse(t);
    if (spawn_failed(outcome, &failure)) {
        child_report_failure(&r, own_host(), &failure, s->argv[0], ".");
        report_print_line(&r);
    }
    close(outcome);
    return t->end.status;
}

int run_on_terminal(char **argv, const char *modes)
{
    struct terminal t = {.hangs_up = modes};
    struct error err;
    int slave = terminal_open(&t.master, &err); /* kept open, so that the master never hangs up */
    struct spawn s = {
        .argv = argv,
        .fds = {slave, slave, slave},
        .fd_count = 3,
        .group = SPAWN_OWN_SESSION,
        .prepare = terminal_take,
    };

    if (slave < 0)
        return fail(&err);
    if (modes) {
        terminal_set_modes(slave, modes);
        setenv("SSH_TTY", ptsname(t.master), 1);
    }
    while (!t.sized && !t.input_over)
        read_input(&t);

    int status = run_program(&t, &s);
    buf_free(&t.keys);
    buf_free(&t.input);
    return status;
}
