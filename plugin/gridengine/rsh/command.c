/* qtether-rsh-command: what qrsh runs to reach qtether-rsh-daemon.
 *
 * Its standard descriptors are shared with other programs and may be files, so they stay blocking
 * and are used from threads. A stalled reader then holds up no signal. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/text.h"
#include "plugin/gridengine/rsh/client.h"
#include "plugin/gridengine/rsh/terminal.h"

#define USAGE "usage: qtether-rsh-command [-n] -p PORT HOST exec STARTER SPOOLDIR [noshell]\n"

enum {
    REFUSAL_MS = 10000,
    BACKGROUND_POLL_MS = 200
};

struct command;

/* While BUSY, a thread has MOVING and ERRNUM to itself. */
struct stream {
    struct command *command;
    int fd;
    struct buf waiting, moving;
    size_t room; /* for stdin: how much the thread may read */
    bool busy, over;
    int errnum;
};

struct command {
    struct loop *loop;
    struct rsh_client *client;
    struct stream streams[3];
    size_t credit;
    bool troubled, exited, failed, undelivered, finishing, terminal;
    int status;
};

static void advance(struct command *c);

static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

/* A stdin that is not open for reading, as under nohup, is an empty one. */
static void read_input(void *arg)
{
    struct stream *s = arg;

    while (!s->errnum && io_read_some(s->fd, &s->moving, s->room) < 0 && errno != EBADF) {
        int errnum = errno;

        if (errnum == EAGAIN || errnum == EINTR)
            poll(&(struct pollfd){.fd = s->fd, .events = POLLIN}, 1, -1);
        else if (errnum == EIO && in_background())
            poll(NULL, 0, BACKGROUND_POLL_MS);
        else
            s->errnum = errnum;
    }
}

/* The task's status then stays its own only if that is a failure. */
static void note_loss(struct command *c, int errnum, const char *what)
{
    struct error err;

    c->undelivered = true;
    error_sys(&err, errnum, "%s", what);
    error_print(&err);
}

static void input_read(void *arg, bool wanted)
{
    struct stream *s = arg;
    struct command *c = s->command;

    (void)wanted;
    if (s->errnum && !c->finishing)
        note_loss(c, s->errnum, "read the task's input");
    rsh_send_input(c->client, s->moving.data, s->moving.len);
    c->credit -= s->moving.len;
    s->over = s->moving.len == 0;
    s->busy = false;
    buf_drop(&s->moving, s->moving.len);
    advance(c);
}

static void write_output(void *arg)
{
    struct stream *s = arg;

    s->errnum = io_write_all(s->fd, s->moving.data, s->moving.len) < 0 ? errno : 0;
}

static void output_written(void *arg, bool wanted)
{
    struct stream *s = arg;
    struct command *c = s->command;

    (void)wanted;
    s->busy = false;
    buf_drop(&s->moving, s->moving.len);
    if (s->errnum) {
        s->over = true;
        buf_drop(&s->waiting, s->waiting.len);
        rsh_close_stream(c->client, (unsigned)s->fd);
    }
    if (s->errnum && s->errnum != EPIPE)
        note_loss(c, s->errnum, "write the task's output");
    advance(c);
}

/* Returns whether S still has something to write. */
static bool advance_output(struct stream *s)
{
    if (!s->busy && s->waiting.len) {
        struct buf spare = s->moving;

        s->moving = s->waiting;
        s->waiting = spare;
        s->busy = true;
        loop_offload(s->command->loop, write_output, output_written, s);
    }
    return s->busy;
}

static void advance(struct command *c)
{
    struct stream *in = &c->streams[STDIN_FILENO];
    bool writing = advance_output(&c->streams[STDOUT_FILENO]);

    writing |= advance_output(&c->streams[STDERR_FILENO]);
    rsh_pause_output(c->client, c->streams[1].waiting.len + c->streams[2].waiting.len > RSH_BUFFER);
    if (!in->busy && !in->over && c->credit) {
        in->busy = true;
        in->room = MIN(c->credit, RSH_DATA_MAX);
        loop_offload(c->loop, read_input, input_read, in);
    }
    if (!writing && c->failed) {
        loop_stop(c->loop);
    } else if (!writing && c->exited && !c->finishing) {
        c->finishing = true;
        rsh_finish(c->client, !c->undelivered);
    }
}

static void on_output(void *arg, unsigned stream, const char *data, size_t len)
{
    struct command *c = arg;

    if (!c->streams[stream].over)
        buf_add(&c->streams[stream].waiting, data, len);
    advance(c);
}

static void on_credit(void *arg, size_t bytes)
{
    struct command *c = arg;

    c->credit += bytes;
    advance(c);
}

static void on_trouble(void *arg, const struct report *r)
{
    struct command *c = arg;

    if (!c->troubled)
        report_print_line(r);
    c->troubled = true;
}

static void on_exited(void *arg, int status)
{
    struct command *c = arg;

    c->exited = true;
    c->status = status;
    advance(c);
}

static void on_finished(void *arg)
{
    loop_stop(((struct command *)arg)->loop);
}

static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    struct command *c = arg;

    (void)may_pass;
    report_format(r, &c->streams[STDERR_FILENO].waiting);
    c->failed = true;
    advance(c);
}

/* A shell on a terminal ignores SIGTERM, but not the hang-up that our leaving causes. */
static void on_signal(void *arg, int sig)
{
    struct command *c = arg;

    if (c->exited || c->failed || (c->terminal && sig != SIGINT && sig != SIGQUIT))
        loop_stop(c->loop);
    else
        rsh_send_signal(c->client, sig);
}

static void on_resize(void *arg, int sig)
{
    (void)sig;
    rsh_send_window(((struct command *)arg)->client, terminal_window());
}

static void on_terminal(void *arg)
{
    struct command *c = arg;

    c->terminal = true;
    loop_on_hangup(c->loop, on_signal, c);
    loop_on_signal(c->loop, SIGWINCH, on_resize, c);
    on_resize(c, SIGWINCH);
    if (!c->streams[STDIN_FILENO].over)
        terminal_pass_keys();
}

/* qrsh puts quotes around the paths, for the shell that sshd would run. */
static char *unquote(char *word)
{
    size_t len = strlen(word);

    if (len < 2 || word[0] != '\'' || word[len - 1] != '\'')
        return word;
    word[len - 1] = '\0';
    return word + 1;
}

static bool parse_arguments(int argc, char **argv, struct rsh_request *request)
{
    char self[256] = "";
    uint64_t port = 0;

    *request = (struct rsh_request){.wants_input = true, .refusal_ms = REFUSAL_MS};
    for (int option; (option = getopt(argc, argv, "+np:")) != -1;) {
        if (option == 'n')
            request->wants_input = false;
        else if (option != 'p' || !text_uint(optarg, UINT16_MAX, &port))
            return false;
    }
    argc -= optind;
    argv += optind;
    request->shell = argc == 4;
    if (!port || (argc != 4 && (argc != 5 || strcmp(argv[4], "noshell") != 0)) ||
        strcmp(argv[1], "exec") != 0)
        return false;
    request->task = unquote(argv[3]);
    gethostname(self, sizeof self - 1);
    reach_target_init(&request->target, self, argv[0], "rsh_daemon", (unsigned)port);
    return true;
}

int main(int argc, char **argv)
{
    static const struct rsh_ops ops = {on_output,   on_credit, on_trouble, on_exited,
                                       on_finished, on_failed, on_terminal};
    static const int forwarded[] = {SIGINT, SIGQUIT, SIGTERM};
    static struct command c; /* a thread may still be reading stdin into it when we exit */
    struct rsh_request request;

    if (!parse_arguments(argc, argv, &request)) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    io_reserve_stdio();
    request.term = getenv("TERM");
    request.window = terminal_window();
    c.loop = loop_new();
    for (int fd = 0; fd < 3; fd++)
        c.streams[fd] = (struct stream){.command = &c, .fd = fd};
    c.streams[STDIN_FILENO].over = !request.wants_input;
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        loop_on_signal(c.loop, forwarded[i], on_signal, &c);
    c.client = rsh_start(c.loop, &request, &ops, &c);
    loop_run(c.loop);
    rsh_free(c.client);
    return c.finishing && !c.undelivered ? c.status : EXIT_SHIM;
}
