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
#include "lib/util/task_life.h"
#include "lib/util/task_pipes.h"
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

struct rsh_session {
    struct loop *loop;
    const char *status_file;
    const char *owner, *denial; /* the latter is empty unless the account checks failed */
    char *spool;
    bool parallel; /* one of a job's tasks, and not the job itself */
    bool terminal; /* the job asked for one; from the launch on, it has one */
    struct timer *hand_over;
    struct net_text peer;
    struct conn *conn; /* NULL once it is lost */
    struct task_life life;
    struct task_pipes pipes;
    pid_t pid;
    bool unattended, provoked, launched, told, delivered;
};

static void send_body(struct rsh_session *s, rsh_body body)
{
    if (s->conn)
        rsh_put(conn_out(s->conn), body);
}

static void send_output(struct rsh_session *s, unsigned stream, char *data, size_t len)
{
    send_body(s, (rsh_body){RSH_OUTPUT, {.output = {stream, {(u_int)len, data}}}});
}

static void advance(void *arg)
{
    struct rsh_session *s = arg;

    /* A terminal hangs up when both of our descriptors for it are closed. */
    if (s->terminal && s->pipes.streams[STDOUT_FILENO].fd < 0)
        task_pipes_close(&s->pipes, STDIN_FILENO);
    task_pipes_update(&s->pipes);
    if (s->launched && task_pipes_output_closed(&s->pipes))
        task_life_output_closed(&s->life);
    if (s->delivered || (!s->conn && (s->life.reaped || !s->launched))) {
        loop_stop(s->loop);
    } else if (!s->told && task_life_is_over(&s->life)) {
        s->told = true;
        send_body(s, (rsh_body){RSH_EXITED,
                                {.exited.status = (u_int)spawn_shell_status(s->life.status)}});
    }
}

static size_t output_room(void *arg)
{
    const struct rsh_session *s = arg;

    return !s->conn || conn_queued(s->conn) < RSH_BUFFER ? READ_SIZE : 0;
}

static ssize_t pass_output(void *arg, unsigned stream, int fd, size_t max)
{
    char data[READ_SIZE];
    ssize_t n = read(fd, data, max);

    if (n > 0)
        send_output(arg, stream, data, (size_t)n);
    return n;
}

static void grant_input(void *arg, size_t len)
{
    send_body(arg, (rsh_body){RSH_CREDIT, {.credit = (u_int)len}});
}

/* Until the peer has all the output, success is not on record. */
static void settle(struct rsh_session *s, int status)
{
    if (WIFSIGNALED(status) && s->parallel && s->provoked)
        status = W_EXITCODE(spawn_shell_status(status), 0);
    task_life_reaped(&s->life, status, loop_now(s->loop));
    rsh_task_record(s->status_file, status || s->unattended ? status : W_EXITCODE(EXIT_SHIM, 0));
}

static void on_reaped(void *arg, int status)
{
    struct rsh_session *s = arg;

    settle(s, rsh_task_status(s->status_file, status));
    advance(s);
}

static void watch_hand_over(void *arg)
{
    struct rsh_session *s = arg;

    if (!s->life.reaped && s->pipes.streams[1].fd >= 0 &&
        !rsh_task_took_terminal(s->pipes.streams[1].fd, s->pid))
        timer_in(s->hand_over, HAND_OVER_MS);
}

static void launch(struct rsh_session *s, const rsh_launch *request)
{
    struct error err;

    s->launched = true;
    s->unattended = request->flags & RSH_LAUNCH_UNATTENDED;
    s->terminal = s->terminal && (request->flags & RSH_LAUNCH_KNOWS_TERMINALS);
    s->pid = rsh_task_start(s->spool, s->status_file, request, s->terminal, &s->pipes, &err);
    if (s->pid < 0) {
        char *line = xasprintf("qtether-rsh-daemon: %s\n", err.text);

        send_output(s, STDERR_FILENO, line, strlen(line));
        free(line);
        settle(s, W_EXITCODE(EXIT_SHIM, 0));
        return;
    }
    loop_on_exit(s->loop, s->pid, on_reaped, s);
    task_pipes_watch(&s->pipes, s->loop);
    if (s->terminal) {
        timer_in(s->hand_over, HAND_OVER_MS);
        send_body(s, (rsh_body){.type = RSH_TERMINAL});
    }
    send_body(s, (rsh_body){RSH_STARTED, {.started = {(u_int)s->pid, RSH_BUFFER}}});
}

/* These are the signals that qrsh_starter passes on to the task's process group. */
static bool forward_signal(struct rsh_session *s, unsigned sig)
{
    if (sig != SIGINT && sig != SIGQUIT && sig != SIGTERM)
        return false;
    s->provoked = true;
    if (!s->launched)
        settle(s, W_EXITCODE(EXIT_SIGNAL_BASE + (int)sig, 0));
    else if (!s->life.reaped)
        kill(s->pid, (int)sig);
    s->launched = true;
    return true;
}

/* Returns false for a message that is out of place. */
static bool take_message(struct rsh_session *s, const rsh_msg *msg)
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
        if (s->pipes.input.len + input->qt_data_len > RSH_BUFFER)
            return false;
        if (s->terminal && !input->qt_data_len) /* the first may only end a line */
            task_pipes_write(&s->pipes, (char[]){CEOF, CEOF}, 2);
        task_pipes_write(&s->pipes, input->qt_data_val, input->qt_data_len);
        return true;
    case RSH_WINDOW:
        terminal_resize(s->pipes.streams[1].fd, msg->body.rsh_body_u.window.rows,
                        msg->body.rsh_body_u.window.columns);
        return s->terminal;
    case RSH_SIGNAL:
        return forward_signal(s, msg->body.rsh_body_u.signal);
    case RSH_OUTPUT:
        if (stream != 1 && stream != 2)
            return false;
        s->provoked = true;
        task_pipes_close(&s->pipes, stream);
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
    struct rsh_session *s = arg;

    (void)errnum;
    conn_free(c);
    s->conn = NULL;
    task_pipes_write(&s->pipes, "", 0);
    if (!s->parallel) {
        task_pipes_close(&s->pipes, STDOUT_FILENO);
        task_pipes_close(&s->pipes, STDERR_FILENO);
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

static void tell_syslog(const struct rsh_session *s, int level, const char *verdict,
                        const char *why)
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
    struct rsh_session *s = arg;

    tell_syslog(s, LOG_INFO, "accepted", "");
    s->conn = c;
    conn_hand_over(c, &ops, s);
}

static void on_unproved(void *arg, const struct pair_auth_failure *f)
{
    struct rsh_session *s = arg;
    const char *why = f->kind == PAIR_AUTH_OBJECTED ? f->objection.text
                      : f->kind == PAIR_AUTH_SILENT ? "it sent no credential in time"
                      : f->errnum == EPROTO         ? "it does not speak our TLS"
                                                    : "it left without a credential";

    tell_syslog(s, LOG_WARNING, "refused", why);
    loop_stop(s->loop);
}

/* Moves the connection off descriptors 0 to 2, where a library's message would corrupt it. */
static int take_connection(struct rsh_session *s)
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

static void serve(struct rsh_session *s, int fd, struct key *key)
{
    static const struct pair_auth_ops ops = {on_proved, on_unproved};
    static const struct task_pipes_ops pipes_ops = {output_room, pass_output, grant_input, advance};
    static const struct task_life_ops as_qrsh; /* the shepherd ends it, and we wait for no work */

    s->loop = loop_new();
    s->hand_over = timer_new(s->loop, watch_hand_over, s);
    s->life.ops = &as_qrsh;
    task_life_begin(&s->life, loop_now(s->loop));
    task_pipes_init(&s->pipes, &pipes_ops, s);

    struct pair_auth *auth = pair_auth_start(s->loop, fd, key, true, s->spool, &ops, s);
    if (*s->denial) {
        char *why = xasprintf("%s may not run tasks on this host: %s", s->owner, s->denial);

        pair_auth_deny(auth, why);
        free(why);
    }
    loop_run(s->loop);
    if (s->delivered)
        rsh_task_record(s->status_file, s->life.status);
    pair_auth_free(auth);
    conn_free(s->conn);
    task_pipes_close_all(&s->pipes);
    timer_free(s->hand_over);
    loop_free(s->loop);
}

/* qtether-rsh-session STATUS_FILE job|terminal|task OWNER DENIAL
 * The signals that are meant for the task are already ignored. */
int main(int argc, char **argv)
{
    struct rsh_session s = {0};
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
