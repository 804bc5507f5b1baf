/* qtether-rsh-command: what qrsh runs to reach qtether-rsh-daemon. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/option.h"
#include "lib/util/reader.h"
#include "lib/util/sink.h"
#include "lib/util/terminal.h"
#include "plugin/gridengine/rsh/rsh_client.h"

#define USAGE "usage: qtether-rsh-command [-n] -p PORT HOST exec STARTER SPOOLDIR [noshell]\n"

enum {
    REFUSAL_MS = 10000,
    LOOK_MS = 1000
};

struct rsh_command {
    struct loop *loop;
    struct rsh_client *client;
    struct reader *input;  /* NULL with -n */
    struct sink *sinks[3]; /* by descriptor */
    bool closed[3];
    struct timer *thread_check;
    size_t credit;
    bool troubled, exited, failed, undelivered, finishing, terminal;
    int status;
};

/* The task's status then stays its own only if that is a failure. */
static void note_loss(struct rsh_command *c, int errnum, const char *what)
{
    struct error err;

    c->undelivered = true;
    error_sys(&err, errnum, "%s", what);
    error_print(&err);
}

/* Returns what is still to be written to FD. */
static size_t check_output(struct rsh_command *c, unsigned fd)
{
    int errnum = sink_failure(c->sinks[fd]);

    if (errnum && !c->closed[fd]) {
        c->closed[fd] = true;
        rsh_close_stream(c->client, fd);
        if (errnum != EPIPE)
            note_loss(c, errnum, "write the task's output");
    }
    return sink_backlog(c->sinks[fd]);
}

static void advance(void *arg)
{
    struct rsh_command *c = arg;
    size_t writing = check_output(c, STDOUT_FILENO) + check_output(c, STDERR_FILENO);

    rsh_pause_output(c->client, writing > 2 * (size_t)RSH_BUFFER);
    if (c->input)
        reader_ask(c->input, MIN(c->credit, RSH_DATA_MAX));
    if (!writing && c->failed) {
        loop_stop(c->loop);
    } else if (!writing && c->exited && !c->finishing) {
        c->finishing = true;
        rsh_finish(c->client, !c->undelivered);
    }
}

/* Output for a file waits for a thread, and so may the task behind it. */
static void check_for_threads(void *arg)
{
    struct rsh_command *c = arg;

    timer_in(c->thread_check, LOOK_MS);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct sink *s = c->sinks[fd];

        if (c->exited || c->failed)
            sink_write_starved(s);
        else
            sink_limit_starvation(s, RSH_BUFFER);
    }
    advance(c);
}

static void on_input(void *arg, const char *data, size_t len, int errnum)
{
    struct rsh_command *c = arg;

    if (errnum && !c->finishing)
        note_loss(c, errnum, "read the task's input");
    rsh_send_input(c->client, data, len);
    c->credit -= len;
    advance(c);
}

static void on_output(void *arg, unsigned stream, const char *data, size_t len)
{
    struct rsh_command *c = arg;

    sink_add(c->sinks[stream], 0, data, len);
    advance(c);
}

static void on_credit(void *arg, size_t bytes)
{
    struct rsh_command *c = arg;

    c->credit += bytes;
    advance(c);
}

static void on_trouble(void *arg, const struct report *r)
{
    struct rsh_command *c = arg;

    if (!c->troubled)
        report_print_line(r);
    c->troubled = true;
}

static void on_exited(void *arg, int status)
{
    struct rsh_command *c = arg;

    c->exited = true;
    c->status = status;
    advance(c);
}

static void on_finished(void *arg)
{
    loop_stop(((struct rsh_command *)arg)->loop);
}

static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    struct rsh_command *c = arg;
    struct buf text = {0};

    (void)may_pass;
    report_format(r, &text);
    sink_add(c->sinks[STDERR_FILENO], 0, text.data, text.len);
    buf_free(&text);
    c->failed = true;
    advance(c);
}

/* A shell on a terminal ignores SIGTERM, but not the hang-up that our leaving causes. */
static void on_signal(void *arg, int sig)
{
    struct rsh_command *c = arg;

    if (c->exited || c->failed || (c->terminal && sig != SIGINT && sig != SIGQUIT))
        loop_stop(c->loop);
    else
        rsh_send_signal(c->client, sig);
}

static rsh_window our_window(void)
{
    struct winsize size = terminal_size();

    return (rsh_window){size.ws_row, size.ws_col};
}

static void on_resize(void *arg, int sig)
{
    (void)sig;
    rsh_send_window(((struct rsh_command *)arg)->client, our_window());
}

static void on_terminal(void *arg)
{
    struct rsh_command *c = arg;

    c->terminal = true;
    loop_on_hangup(c->loop, on_signal, c);
    loop_on_signal(c->loop, SIGWINCH, on_resize, c);
    on_resize(c, SIGWINCH);

    /* As with "builtin": the task's terminal leaves line ends alone and ours turns them, and a qrsh
     * whose output is redirected, such as into a pager, changes nothing. */
    if (c->input && isatty(STDOUT_FILENO))
        terminal_pass_keys(false);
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

/* As qrsh calls it: [-n] -p PORT HOST exec STARTER 'TASK' [noshell] */
struct rsh_arguments {
    bool no_input;
    unsigned port;
    struct rsh_request *request;
};

static int take_words(void *target, const struct option_operands *operands, struct error *err)
{
    const struct rsh_arguments *a = target;
    char **words = operands->words;
    bool shell = operands->count == 4;
    char self[256] = "";

    if (!a->port || (!shell && (operands->count != 5 || strcmp(words[4], "noshell") != 0)) ||
        strcmp(words[1], "exec") != 0)
        return error_set(err, "these are not qrsh's words");
    *a->request = (struct rsh_request){.wants_input = !a->no_input,
                                       .refusal_ms = REFUSAL_MS,
                                       .shell = shell,
                                       .task = unquote(words[3])};
    gethostname(self, sizeof self - 1);
    connector_target_init(&a->request->target, self, words[0], "rsh_daemon", a->port);
    return 0;
}

static bool parse_arguments(char **argv, struct rsh_request *request)
{
    static const struct option_row rows[] = {
        OPTION(NULL, 'n', NULL, option_flag, offsetof(struct rsh_arguments, no_input), NULL),
        OPTION(NULL, 'p', "PORT", option_number, offsetof(struct rsh_arguments, port), NULL,
               .max = UINT16_MAX),
    };
    static const struct option_table table = {OPTION_ROWS(rows), .operands_end_options = true,
                                              .finish = take_words};
    struct error err;

    return option_parse(&table, argv, &(struct rsh_arguments){.request = request}, &err) == 0;
}

int main(int argc, char **argv)
{
    static const struct rsh_ops ops = {on_output,   on_credit, on_trouble, on_exited,
                                       on_finished, on_failed, on_terminal};
    static const int forwarded[] = {SIGINT, SIGQUIT, SIGTERM};
    static struct rsh_command c; /* it lasts as long as the process */
    struct rsh_request request;

    if (!argc || !parse_arguments(argv, &request)) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    io_reserve_stdio();
    request.term = getenv("TERM");
    request.window = our_window();
    c.loop = loop_new();
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        c.sinks[fd] = sink_create(c.loop, fd, 1, advance, &c);
    if (request.wants_input)
        c.input = reader_create(c.loop, STDIN_FILENO, on_input, &c);
    c.thread_check = timer_new(c.loop, check_for_threads, &c);
    timer_in(c.thread_check, LOOK_MS);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        loop_on_signal(c.loop, forwarded[i], on_signal, &c);
    c.client = rsh_start(c.loop, &request, &ops, &c);
    loop_run(c.loop);
    rsh_free(c.client);
    return c.finishing && !c.undelivered ? c.status : EXIT_SHIM;
}
