/* qtether-rsh-session: the rest of rsh_daemon, which runs as the job's owner. It has the peer prove
 * that it is the same user, runs the task, and carries its stdio and signals.
 *
 * Grid Engine kills a whole parallel job when one task dies by a signal. So a task of such a job
 * outlives the connection, and a death that the connection caused is recorded as an exit. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <syslog.h>
#include <termios.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/spawn.h"
#include "lib/util/terminal.h"
#include "lib/util/text.h"
#include "plugin/common/connector.h"
#include "plugin/gridengine/rsh/pair_auth.h"
#include "plugin/gridengine/rsh/rsh_message.h"
#include "plugin/gridengine/rsh/rsh_task.h"

enum {
    KEEP_ALIVE_S = 60,
    READ_SIZE = 65536,
    HAND_OVER_MS = 20
};

struct session;

struct pipe_end {
    struct session *session;
    unsigned stream;
    int fd;
    struct watch *watch;
};

struct session {
    struct loop *loop;
    const char *status_file;
    const char *owner, *denial; /* the latter is empty unless the account checks failed */
    char *spool;
    bool parallel; /* one of a job's tasks, and not the job itself */
    bool terminal; /* the job asked for one; from the launch on, it has one */
    struct timer *hand_over;
    struct net_text peer;
    struct conn *conn; /* NULL once it is lost */
    struct pipe_end pipes[3];
    struct buf input;
    pid_t pid;
    int status;
    bool input_over, unattended, provoked, launched, reaped, told, delivered;
};

static void send_body(struct session *s, rsh_body body)
{
    if (s->conn)
        rsh_put(conn_out(s->conn), body);
}

static void send_output(struct session *s, unsigned stream, char *data, size_t len)
{
    send_body(s, (rsh_body){RSH_OUTPUT, {.output = {stream, {(u_int)len, data}}}});
}

static void close_pipe(struct pipe_end *p)
{
    watch_free(p->watch);
    p->watch = NULL;
    io_close(&p->fd);
}

/* A terminal hangs up when both of our descriptors for it are closed. */
static void close_output(struct session *s, unsigned stream)
{
    close_pipe(&s->pipes[stream]);
    if (s->terminal && stream == STDOUT_FILENO)
        close_pipe(&s->pipes[0]);
}

static void advance(struct session *s)
{
    bool has_room = !s->conn || conn_queued(s->conn) < RSH_BUFFER;

    if (s->input_over && !s->input.len)
        close_pipe(&s->pipes[0]);
    if (s->pipes[0].watch)
        watch_set(s->pipes[0].watch, s->input.len ? WATCH_WRITE : 0);
    for (int fd = 1; fd < 3; fd++)
        if (s->pipes[fd].watch)
            watch_set(s->pipes[fd].watch, has_room ? WATCH_READ : 0);
    if (s->delivered || (!s->conn && (s->reaped || !s->launched))) {
        loop_stop(s->loop);
    } else if (s->reaped && !s->told && s->pipes[1].fd < 0 && s->pipes[2].fd < 0) {
        s->told = true;
        send_body(s,
                  (rsh_body){RSH_EXITED, {.exited.status = (u_int)spawn_shell_status(s->status)}});
    }
}

static void on_output(void *arg, unsigned events)
{
    struct pipe_end *p = arg;
    char data[READ_SIZE];
    ssize_t n = read(p->fd, data, sizeof data);

    (void)events;
    if (n > 0)
        send_output(p->session, p->stream, data, (size_t)n);
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        close_output(p->session, p->stream);
    advance(p->session);
}

static void on_input_room(void *arg, unsigned events)
{
    struct pipe_end *p = arg;
    struct session *s = p->session;
    ssize_t n = write(p->fd, s->input.data, s->input.len);

    (void)events;
    if (n > 0) {
        buf_drop(&s->input, (size_t)n);
        send_body(s, (rsh_body){RSH_CREDIT, {.credit = (u_int)n}});
    } else if (errno != EAGAIN && errno != EINTR) {
        close_pipe(p);
    }
    advance(s);
}

/* Until the peer has all the output, success is not on record. */
static void settle(struct session *s, int status)
{
    s->reaped = true;
    s->status = status;
    if (WIFSIGNALED(status) && s->parallel && s->provoked)
        s->status = W_EXITCODE(spawn_shell_status(status), 0);
    rsh_task_record(s->status_file,
                    s->status || s->unattended ? s->status : W_EXITCODE(EXIT_SHIM, 0));
}

static void on_reaped(void *arg, int status)
{
    struct session *s = arg;

    settle(s, rsh_task_status(s->status_file, status));
    advance(s);
}

static void watch_hand_over(void *arg)
{
    struct session *s = arg;

    if (!s->reaped && s->pipes[1].fd >= 0 && !rsh_task_took_terminal(s->pipes[1].fd, s->pid))
        timer_in(s->hand_over, HAND_OVER_MS);
}

static void launch(struct session *s, const rsh_launch *request)
{
    struct error err;
    int fds[3];

    s->launched = true;
    s->unattended = request->flags & RSH_LAUNCH_UNATTENDED;
    s->terminal = s->terminal && (request->flags & RSH_LAUNCH_KNOWS_TERMINALS);
    s->pid = rsh_task_start(s->spool, s->status_file, request, s->terminal, fds, &err);
    if (s->pid < 0) {
        char *line = xasprintf("qtether-rsh-daemon: %s\n", err.text);

        send_output(s, STDERR_FILENO, line, strlen(line));
        free(line);
        settle(s, W_EXITCODE(EXIT_SHIM, 0));
        return;
    }
    loop_on_exit(s->loop, s->pid, on_reaped, s);
    for (int fd = 0; fd < 3; fd++) {
        struct pipe_end *p = &s->pipes[fd];

        if ((p->fd = fds[fd]) >= 0)
            p->watch = watch_new(s->loop, p->fd, fd ? on_output : on_input_room, p);
    }
    if (s->terminal) {
        timer_in(s->hand_over, HAND_OVER_MS);
        send_body(s, (rsh_body){.type = RSH_TERMINAL});
    }
    send_body(s, (rsh_body){RSH_STARTED, {.started = {(u_int)s->pid, RSH_BUFFER}}});
}

/* These are the signals that qrsh_starter passes on to the task's process group. */
static bool forward_signal(struct session *s, unsigned sig)
{
    if (sig != SIGINT && sig != SIGQUIT && sig != SIGTERM)
        return false;
    s->provoked = true;
    if (!s->launched)
        settle(s, W_EXITCODE(EXIT_SIGNAL_BASE + (int)sig, 0));
    else if (!s->reaped)
        kill(s->pid, (int)sig);
    s->launched = true;
    return true;
}

/* Returns false for a message that is out of place. */
static bool take_message(struct session *s, const rsh_msg *msg)
{
    const qt_data *input = &msg->body.rsh_body_u.input;
    unsigned stream = msg->body.rsh_body_u.output.stream;

    switch (msg->body.type) {
    case RSH_LAUNCH:
        if (s->launched)
            return false;
        launch(s, &msg->body.rsh_body_u.launch);
        return true;
    case RSH_INPUT:
        s->input_over |= input->qt_data_len == 0;
        buf_add(&s->input, input->qt_data_val, input->qt_data_len);
        if (s->input.len > RSH_BUFFER)
            return false;
        if (s->terminal && !input->qt_data_len) /* the first may only end a line */
            buf_add(&s->input, (char[]){CEOF, CEOF}, 2);
        return true;
    case RSH_WINDOW:
        terminal_resize(s->pipes[1].fd, msg->body.rsh_body_u.window.rows,
                        msg->body.rsh_body_u.window.columns);
        return s->terminal;
    case RSH_SIGNAL:
        return forward_signal(s, msg->body.rsh_body_u.signal);
    case RSH_OUTPUT:
        if (stream != 1 && stream != 2)
            return false;
        s->provoked = true;
        close_output(s, stream);
        return true;
    case RSH_DONE:
        s->delivered = s->told;
        return s->told;
    default:
        return false;
    }
}

/* A job that is only this task learns of the loss as it would under sshd, by closed pipes. */
static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct session *s = arg;

    (void)errnum;
    conn_free(c);
    s->conn = NULL;
    s->input_over = true;
    if (!s->parallel) {
        close_output(s, STDOUT_FILENO);
        close_output(s, STDERR_FILENO);
    }
    advance(s);
}

static void on_input(void *arg, struct conn *c)
{
    enum wire_result result;
    rsh_msg msg;
    bool ok = true;

    while (ok && (result = rsh_take(conn_in(c), &msg)) == WIRE_OK) {
        ok = take_message(arg, &msg);
        rsh_free_msg(&msg);
    }
    if (!ok || result == WIRE_BAD)
        on_closed(arg, c, EPROTO);
    else
        advance(arg);
}

static void on_drained(void *arg, struct conn *c)
{
    (void)c;
    advance(arg);
}

static void tell_syslog(const struct session *s, int level, const char *verdict, const char *why)
{
    char *line = xasprintf("%s %s from %s for %s%s%s", verdict, s->owner, s->peer.s, s->spool,
                           *why ? ": " : "", why);

    text_make_printable(line, strlen(line));
    syslog(LOG_AUTH | level, "%s", line);
    free(line);
}

static void on_proved(void *arg, struct conn *c)
{
    static const struct conn_ops ops = {
        .input = on_input, .drained = on_drained, .closed = on_closed};
    struct session *s = arg;

    tell_syslog(s, LOG_INFO, "accepted", "");
    s->conn = c;
    conn_hand_over(c, &ops, s);
}

static void on_unproved(void *arg, const struct pair_auth_failure *f)
{
    struct session *s = arg;
    const char *why = f->kind == PAIR_AUTH_OBJECTED ? f->objection.text
                      : f->kind == PAIR_AUTH_SILENT ? "it sent no credential in time"
                      : f->errnum == EPROTO         ? "it does not speak our TLS"
                                                    : "it left without a credential";

    tell_syslog(s, LOG_WARNING, "refused", why);
    loop_stop(s->loop);
}

/* Moves the connection off descriptors 0 to 2, where a library's message would corrupt it. */
static int take_connection(struct session *s)
{
    struct endpoint peer = {0};

    if (getpeername(STDIN_FILENO, &peer.any, &(socklen_t){sizeof peer}) == 0)
        s->peer = net_text(&peer);

    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    for (int i = 0; i < 3; i++)
        close(i);
    io_reserve_stdio();
    io_set_nonblocking(fd);
    connector_keep_alive(fd, KEEP_ALIVE_S);
    return fd;
}

static void serve(struct session *s, int fd, struct key *key)
{
    static const struct pair_auth_ops ops = {on_proved, on_unproved};

    s->loop = loop_new();
    s->hand_over = timer_new(s->loop, watch_hand_over, s);
    for (unsigned i = 0; i < 3; i++)
        s->pipes[i] = (struct pipe_end){.session = s, .stream = i, .fd = -1};

    struct pair_auth *proof = pair_auth_start(s->loop, fd, key, true, s->spool, &ops, s);
    if (*s->denial) {
        char *why = xasprintf("%s may not run tasks on this host: %s", s->owner, s->denial);

        pair_auth_deny(proof, why);
        free(why);
    }
    loop_run(s->loop);
    if (s->delivered)
        rsh_task_record(s->status_file, s->status);
    pair_auth_free(proof);
    conn_free(s->conn);
    for (int i = 0; i < 3; i++)
        close_pipe(&s->pipes[i]);
    buf_free(&s->input);
    timer_free(s->hand_over);
    loop_free(s->loop);
}

/* qtether-rsh-session STATUS_FILE job|terminal|task OWNER DENIAL
 * The signals that are meant for the task are already ignored. */
int main(int argc, char **argv)
{
    struct session s = {0};
    struct error err;

    if (argc != 5) {
        fputs("qtether-rsh-session: only qtether-rsh-daemon runs this\n", stderr);
        return EXIT_USAGE;
    }
    s.status_file = argv[1];
    s.parallel = strcmp(argv[2], "task") == 0;
    s.terminal = strcmp(argv[2], "terminal") == 0;
    s.owner = argv[3];
    s.denial = argv[4];

    int fd = take_connection(&s);
    struct key *key = key_anonymous(&err);
    s.spool = getcwd(NULL, 0);
    if (key && s.spool)
        serve(&s, fd, key);
    else
        syslog(LOG_AUTH | LOG_ERR, "%s", key ? "the task's spool directory is gone" : err.text);
    key_free(key);
    free(s.spool);
    return 0;
}
