#include "launch/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "launch/keyboard.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/reader.h"
#include "lib/util/sink.h"
#include "lib/util/terminal.h"
#include "plugin/scheduler.h"

enum {
    OUTPUT_WINDOW = QT_WINDOW_MAX,
    BULK = 32768, /* in one message: the task writes faster than we are woken */

    /* After a signal that asks us to end: how long we wait for a host or a reader that is stuck. */
    PATIENCE_MS = 3000,

    /* qrsh lets a command finish whose reader has left. One that writes for ever is stopped. */
    QRSH_DROPS = 16 << 20
};

static const int forwarded_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

struct pump {
    struct client *client;
    struct remote_task *task;
    struct sink *output;
    struct reader *input; /* NULL if the task gets none */
    enum manner manner;
    pid_t caller;
    int signal_fd;
    struct launch_session *session;
    struct keyboard keyboard; /* if the session has a terminal */

    bool started;
    bool host_in_trouble; /* a notice was the last that we heard */
    bool bulk;
    bool stdout_stopped;
    size_t input_allowed;
    size_t unwritten;    /* of the output, when we last looked */
    size_t notice_bytes; /* of those, not the task's */

    int ending_signal;    /* the last that asked us to end, or 0 */
    uint64_t progress_ms; /* when that came, or the launch last moved */

    bool over; /* no more messages count; what is queued is still written */
    bool left; /* ... unless this is set */
    int status;
    int die_by;            /* a signal to end by, in place of STATUS */
    struct buf last_words; /* for stderr, after the task's output */
};

/* mpirun does not wait for its launchers, so the job's end may overtake one. */
static bool was_left_behind(const struct pump *p, const struct report *r)
{
    return r->cause == CAUSE_AGENT_DIED && getppid() != p->caller && scheduler_script_has_ended();
}

static void fail_with_report(struct pump *p, const struct report *r)
{
    if (!was_left_behind(p, r))
        report_format(r, &p->last_words);
    p->status = EXIT_SHIM;
    p->over = true;
}

static void fail_with_error(struct pump *p, const struct error *err)
{
    buf_printf(&p->last_words, "qtether: %s\n", err->text);
    p->status = EXIT_SHIM;
    p->over = true;
}

static void fail_with_errno(struct pump *p, int errnum, const char *doing)
{
    struct error err;

    error_sys(&err, errnum, "%s", doing);
    fail_with_error(p, &err);
}

static void send_launch(struct pump *p, const struct launch *l)
{
    qt_task task = {{(u_int)l->variables.len, l->variables.data}, p->input || p->session->terminal};
    struct buf words = {0};
    struct error err;

    strv_pack(l->words, &words);

    qt_launch launch = {
        .flags = l->flags,
        .argv = wire_words(&words),
        .environment = wire_words(&l->environment),
        .unchanged = wire_words(&l->unchanged),
        .cwd = (char *)(l->cwd ? l->cwd : ""),
        .umask = l->umask,
        .window = OUTPUT_WINDOW,
        .tasks = {1, &task},
    };

    if (remote_launch(&p->task, &launch, &err) < 0)
        fail_with_error(p, &err);
    buf_free(&words);
}

static void allow_input(struct pump *p, size_t more)
{
    p->input_allowed += more;
    reader_ask(p->input, MIN(p->input_allowed, QT_DATA_MAX));
}

static void send_keys(struct pump *p)
{
    for (struct buf next; (next = keyboard_next(&p->keyboard)).len;)
        remote_task_write(p->task, next.data, next.len);
    if (p->input)
        allow_input(p, keyboard_allow(&p->keyboard));
}

static void on_credit(void *arg, size_t credit)
{
    struct pump *p = arg;

    if (p->session->terminal) {
        p->keyboard.credit += credit;
        send_keys(p);
    } else if (p->input) {
        allow_input(p, credit);
    }
}

/* As ssh's connection, we just leave. */
static void hang_up(struct pump *p)
{
    p->status = EXIT_SHIM;
    p->over = p->left = true;
}

/* A terminal does not learn that the keys have ended. */
static void on_input(void *arg, const char *data, size_t len, int errnum)
{
    struct pump *p = arg;

    if (p->over)
        return;
    p->input_allowed -= len;
    if (errnum)
        fail_with_errno(p, errnum, "read from stdin");
    else if (!p->session->terminal && len)
        remote_task_write(p->task, data, len);
    else if (!p->session->terminal)
        remote_task_close_input(p->task);
    else if (keyboard_type(&p->keyboard, data, len))
        send_keys(p);
    else
        hang_up(p);
    allow_input(p, 0);
}

static void on_started(void *arg)
{
    struct pump *p = arg;

    p->started = true;
    if (p->session->started)
        p->session->started();
    if (p->session->terminal && p->input)
        terminal_pass_keys(true);
}

/* Notices pass through the same queue as output, and earn the task no credit. */
static void return_credit(struct pump *p)
{
    size_t written = p->unwritten - sink_backlog(p->output);
    size_t ours = MIN(written, p->notice_bytes);

    p->unwritten -= written;
    p->notice_bytes -= ours;
    remote_task_consumed(p->task, written - ours);
    if (written > ours)
        p->progress_ms = clock_ms();
}

static ssize_t divert_output(void *arg, int socket, size_t len)
{
    struct pump *p = arg;
    ssize_t n = sink_splice(p->output, socket, len);

    if (n <= 0)
        return n;
    p->host_in_trouble = false;
    p->unwritten += (size_t)n;
    return_credit(p);
    return n;
}

static void queue_output(struct pump *p, int fd, const char *data, size_t len)
{
    sink_add_to(p->output, fd, data, len);
    p->unwritten += len;
}

static void on_output(void *arg, int fd, const char *data, size_t len)
{
    struct pump *p = arg;

    if (p->session->hushes && fd == STDOUT_FILENO) {
        p->session->hushes = false;
        io_let_go_of(STDERR_FILENO);
    }
    queue_output(p, fd, data, len);
    if (!p->bulk && len >= BULK) {
        p->bulk = true;
        if (sink_expect_bulk(p->output))
            client_divert_stdout(p->client, divert_output, p);
    }
}

static void on_ended(void *arg, const struct remote_end *end)
{
    const qt_exited *exited = end->exited;
    struct pump *p = arg;

    if (!exited) {
        fail_with_report(p, end->report);
        return;
    }
    if (end->report)
        report_format(end->report, &p->last_words);

    bool no_status =
        exited->ours || exited->status > 255 || (exited->signal && p->manner == MANNER_SSH);
    p->status = no_status ? EXIT_SHIM : (int)exited->status;

    /* A shell leaves a loop on ^C only if its child died of that signal. */
    if (exited->signal == SIGINT && p->ending_signal == SIGINT)
        p->die_by = SIGINT;
    p->over = p->session->seen_through = true;
}

/* Through the queue, since stderr may be as stalled as stdout. */
static void on_notice(void *arg, const struct report *r)
{
    struct pump *p = arg;
    struct buf line = {0};

    report_format_line(r, &line);
    queue_output(p, STDERR_FILENO, line.data, line.len);
    p->notice_bytes += line.len;
    buf_free(&line);
}

static void take_messages(struct pump *p)
{
    qt_msg msg;
    int got = 0;

    while (!p->over && (got = client_next(p->client, &msg)) > 0) {
        p->host_in_trouble = msg.body.type == QT_NOTICE;
        wire_free_msg(&msg);
    }
    if (got < 0) {
        struct report r;

        client_loss(p->client, &r);
        fail_with_report(p, &r);
    }
}

static void on_reader_gone(struct pump *p)
{
    size_t allowed = p->manner == MANNER_QRSH ? QRSH_DROPS : 0;

    if (p->manner == MANNER_OWN) {
        p->status = EXIT_SIGNAL_BASE + SIGPIPE;
        p->over = p->left = true;
    } else if (sink_dropped(p->output, STDOUT_FILENO) > allowed && !p->stdout_stopped) {
        p->stdout_stopped = true;
        remote_task_stop_stdout(p->task);
    }
}

static void on_written(void *arg)
{
    struct pump *p = arg;
    int errnum = sink_failure(p->output);

    if (errnum) {
        fail_with_errno(p, errnum,
                        sink_failed_fd(p->output) == STDOUT_FILENO ? "write to stdout"
                                                                   : "write to stderr");
        p->left = true;
        return;
    }
    return_credit(p);
    if (sink_dropped(p->output, STDOUT_FILENO) || sink_dropped(p->output, STDERR_FILENO))
        on_reader_gone(p);
}

static void take_signals(struct pump *p)
{
    struct signalfd_siginfo info;

    while (read(p->signal_fd, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;

        if (signal == SIGWINCH) {
            p->keyboard.sized = false;
            if (p->started)
                send_keys(p);
            continue;
        }
        if (p->manner == MANNER_SSH) {
            p->session->signalled = true;
            p->session->seen_through = false;
            hang_up(p);
            return;
        }
        if (signal != SIGUSR1 && signal != SIGUSR2) {
            p->ending_signal = signal;
            p->progress_ms = clock_ms();
        }
        remote_task_signal(p->task, signal);
    }
}

/* A signal that our caller ignores, as nohup does SIGHUP, stays ignored. */
int launch_watch_signals(enum manner manner, bool terminal)
{
    sigset_t set;

    sigemptyset(&set);
    if (terminal)
        sigaddset(&set, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(forwarded_signals); i++) {
        int number = forwarded_signals[i];
        struct sigaction now;

        if (manner == MANNER_SSH && (number == SIGUSR1 || number == SIGUSR2))
            continue;
        if (manner == MANNER_QRSH && gridengine_launcher.ignores_signal(number))
            signal(number, SIG_IGN);
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            sigaddset(&set, number);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* How long to wait for the next event: -1 for ever, and 0 if it is time to give up. A task that
 * runs may take as long over a signal as it likes. */
static int patience_left(struct pump *p)
{
    uint64_t now = clock_ms();

    if (!p->ending_signal || (p->started && !sink_backlog(p->output) && !p->host_in_trouble)) {
        p->progress_ms = UINT64_MAX;
        return -1;
    }
    p->progress_ms = MIN(p->progress_ms, now);
    return now - p->progress_ms >= PATIENCE_MS ? 0 : (int)(p->progress_ms + PATIENCE_MS - now);
}

static void pump_until_done(struct pump *p)
{
    struct io_thread *threads[] = {sink_thread(p->output),
                                   p->input ? reader_thread(p->input) : NULL};

    for (;;) {
        client_flush(p->client);
        take_messages(p);
        if (p->left || (p->over && !sink_backlog(p->output)))
            return;

        int timeout = patience_left(p);
        struct pollfd fds[2 + COUNT_OF(threads)] = {
            {.fd = p->over ? -1 : client_fd(p->client), .events = client_events(p->client)},
            {.fd = p->signal_fd, .events = POLLIN},
        };

        if (timeout == 0) {
            p->die_by = p->ending_signal;
            p->last_words.len = 0;
            return;
        }
        if (p->over)
            sink_write_starved(p->output);
        sink_limit_starvation(p->output, OUTPUT_WINDOW - OUTPUT_WINDOW / REMOTE_CREDIT_STEPS);
        io_thread_poll(threads, COUNT_OF(threads), fds, COUNT_OF(fds), timeout);
        if (fds[0].revents)
            client_pump(p->client);
        if (fds[1].revents)
            take_signals(p);
    }
}

static int finish(struct pump *p)
{
    sigset_t none;

    reader_destroy(p->input);
    sink_destroy(p->output);
    terminal_restore();
    buf_free(&p->keyboard.step_msgs);
    remote_task_destroy(p->task);
    client_close(p->client);
    io_close(&p->signal_fd);
    sigemptyset(&none);
    if (p->last_words.len || p->die_by)
        sigprocmask(SIG_SETMASK, &none, NULL);
    io_write_all(STDERR_FILENO, p->last_words.data, p->last_words.len);
    buf_free(&p->last_words);
    if (!p->die_by)
        return p->status;
    if (p->die_by != SIGQUIT) /* our core file is of no use to anyone */
        raise(p->die_by);
    return EXIT_SIGNAL_BASE + p->die_by;
}

int launch_run(struct client *c, unsigned node, const struct launch *l)
{
    static const struct remote_task_ops ops = {.started = on_started,
                                               .credit = on_credit,
                                               .output = on_output,
                                               .ended = on_ended,
                                               .notice = on_notice};
    struct launch_session plain = {0};
    struct pump p = {
        .session = l->session ? l->session : &plain,
        .client = c,
        .manner = l->manner,
        .caller = getppid(),
    };

    p.task = remote_task_create(client_remote(c), node, &ops, &p);
    p.keyboard.escape = p.session->escape;
    p.signal_fd = launch_watch_signals(l->manner, p.session->terminal);
    if (p.signal_fd >= 0) {
        p.output = sink_create_polled(STDOUT_FILENO, 0, on_written, &p);
        if (!l->no_input && !io_stdin_is_null())
            p.input = reader_create_polled(STDIN_FILENO, on_input, &p);
        send_launch(&p, l);
        pump_until_done(&p);
    } else {
        fail_with_errno(&p, errno, "prepare to run the task");
    }
    return finish(&p);
}
