/* qtether-forward near|far FLAGS [L|R ADDRESS PORT HOST PORT]...
 *
 * The two ends of ssh's -L and -R, which talk on stdin and stdout (forward_msg.x). The near one is
 * the shim's child (shim/forwards.c), and the far one an ordinary launch. Each obeys the settings
 * of its own host. FLAGS has these letters:
 *
 *   x     a port that cannot be had ends the call
 *   q, Q  print no news; print nothing
 *   d     let go of stderr once the ports are ready
 *   4, 6  -L listens in this family only
 *   X     the far end is a display, for step/controller/x11_carrier.h
 *
 * On descriptor 3 the near end sends one packet: "R" when it is ready, or "D" and why it declines.
 * A byte from the shim lets it exit 0 after the last connection. At end of file it stops at once.
 */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "lib/wire/wire.h"
#include "plugin/scheduler.h"
#include "ssh/forward_ports.h"
#include "ssh/x11_port.h"

enum {
    CONTROL_FD = 3,
    FORWARD_WORDS = 5
};

struct forward {
    bool remote; /* the far end listens */
    const char *address, *host;
    unsigned port, host_port;
};

struct end {
    bool far;
    const char *flags;
    struct forward *forwards;
    unsigned count;
    struct settings settings;
    struct error refusal; /* no text: forwards are allowed */

    struct loop *loop;
    struct tunnels *tunnels;
    struct listeners *listeners;
    struct x11_port *display;
    struct watch *input, *output;
    struct buf in, out; /* the tunnels' credit bounds OUT */

    bool finishing, asked;
    bool stopped;
    int status;
};

static bool has_flag(const struct end *e, char flag)
{
    return strchr(e->flags, flag);
}

static void stop(struct end *e, int status)
{
    if (!e->stopped)
        e->status = status;
    e->stopped = true;
    loop_stop(e->loop);
}

/* The terminal may be raw, so lines end as ssh's do. */
PRINTF_LIKE(2, 3) static void say(const struct end *e, const char *fmt, ...)
{
    char line[1024];
    va_list ap;

    if (e->far || has_flag(e, 'Q'))
        return;
    va_start(ap, fmt);
    vsnprintf(line, sizeof line, fmt, ap);
    va_end(ap);
    text_make_printable(line, strlen(line));
    fprintf(stderr, "%s\r\n", line);
}

static void send_msg(void *arg, const forward_msg *msg)
{
    struct end *e = arg;

    tunnels_put_msg(&e->out, msg);
    watch_set(e->output, WATCH_WRITE);
}

static void send_bare(struct end *e, forward_type type)
{
    send_msg(e, &(forward_msg){.type = type});
}

static void decline(struct end *e, const char *why, size_t len)
{
    dprintf(CONTROL_FD, "D%.*s", (int)len, why);
    stop(e, EXIT_SHIM);
}

static void on_unreached(void *arg, const char *why, size_t len)
{
    say(arg, "qtether: %.*s", (int)len, why);
}

/* A caller may have come and gone before the far end has looked, so it is asked to. */
static void ask_if_idle(void *arg)
{
    struct end *e = arg;

    if (e->finishing && !e->asked && !tunnels_count(e->tunnels)) {
        e->asked = true;
        send_bare(e, FORWARD_ASK_IDLE);
    }
}

static void listen_far(struct end *e)
{
    char *why = e->refusal.text;
    struct error err;

    if (!*why && has_flag(e, 'X') && !e->display &&
        (e->display = x11_port_open(e->loop, e->tunnels, &e->refusal))) {
        char *path = (char *)x11_port_authority(e->display);

        send_msg(
            e, &(forward_msg){
                   FORWARD_LISTENING, 0, x11_port_number(e->display), {(u_int)strlen(path), path}});
        return;
    }
    if (*why) {
        send_msg(e, &(forward_msg){.type = FORWARD_REFUSED, .data = {(u_int)strlen(why), why}});
        return;
    }
    for (unsigned i = 0; i < e->count; i++) {
        const struct forward *f = &e->forwards[i];
        forward_msg msg = {.type = FORWARD_LISTENING, .id = i};

        if (!f->remote)
            continue;
        msg.number = listeners_add(e->listeners, &e->settings, i, f->address, f->port, &err);
        send_msg(e, &msg);
    }
    send_bare(e, FORWARD_SETTLED);
}

/* Scripts read these lines, so they are ssh's. */
static void on_far_port(struct end *e, const struct forward *f, unsigned port)
{
    if (!port && has_flag(e, 'x')) {
        say(e, "Error: remote port forwarding failed for listen port %u", f->port);
        stop(e, EXIT_SHIM);
    } else if (has_flag(e, 'q')) {
        return;
    } else if (!port) {
        say(e, "Warning: remote port forwarding failed for listen port %u", f->port);
    } else if (!f->port) {
        say(e, "Allocated port %u for remote forward to %s:%u", port, f->host, f->host_port);
    }
}

static const char *near_address(const struct end *e, const struct forward *f)
{
    if (strcmp(f->address, "localhost") != 0)
        return f->address;
    return has_flag(e, '4') ? "127.0.0.1" : has_flag(e, '6') ? "::1" : f->address;
}

static void listen_near(struct end *e)
{
    unsigned wanted = 0;
    unsigned had = 0;

    for (unsigned i = 0; i < e->count; i++) {
        const struct forward *f = &e->forwards[i];
        struct error err;

        if (f->remote)
            continue;
        wanted++;
        had += listeners_add(e->listeners, &e->settings, i, near_address(e, f), f->port, &err) > 0;
        if (*err.text)
            say(e, "%s", err.text);
    }
    if (had < wanted && (!had || has_flag(e, 'x')))
        say(e, "Could not request local forwarding.");
    if (had < wanted && has_flag(e, 'x')) {
        stop(e, EXIT_SHIM);
        return;
    }
    if (has_flag(e, 'd'))
        io_let_go_of(STDERR_FILENO);
    dprintf(CONTROL_FD, "R");
}

static bool take_as_far(struct end *e, const forward_msg *msg)
{
    if (msg->type == FORWARD_BEGIN) {
        listen_far(e);
    } else if (msg->type == FORWARD_ASK_IDLE) {
        listeners_accept(e->listeners);
        send_bare(e, FORWARD_IDLE);
    } else {
        return false;
    }
    return true;
}

static bool take_as_near(struct end *e, const forward_msg *msg)
{
    if (msg->type == FORWARD_LISTENING && msg->id < e->count) {
        on_far_port(e, &e->forwards[msg->id], msg->number);
    } else if (msg->type == FORWARD_SETTLED) {
        listen_near(e);
    } else if (msg->type == FORWARD_REFUSED) {
        decline(e, msg->data.qt_data_val, msg->data.qt_data_len);
    } else if (msg->type == FORWARD_IDLE && e->asked) {
        e->asked = false;
        listeners_accept(e->listeners);
        if (!tunnels_count(e->tunnels))
            stop(e, EXIT_SUCCESS);
    } else {
        return false;
    }
    return true;
}

static bool take(struct end *e, const forward_msg *msg)
{
    if (msg->type < FORWARD_OPEN)
        return e->far ? take_as_far(e, msg) : take_as_near(e, msg);
    if (msg->type != FORWARD_OPEN)
        return tunnels_take(e->tunnels, msg);

    const struct forward *f = msg->number < e->count ? &e->forwards[msg->number] : NULL;
    return f && f->remote != e->far && !*e->refusal.text &&
           tunnels_connect(e->tunnels, msg->id, f->host, f->host_port);
}

static void on_input(void *arg, unsigned events)
{
    struct end *e = arg;
    ssize_t n = io_read_some(STDIN_FILENO, &e->in, QT_DATA_MAX);

    (void)events;
    if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
        stop(e, e->far ? EXIT_SUCCESS : EXIT_SHIM);
    while (!e->stopped) {
        forward_msg msg;
        enum wire_result got = tunnels_take_msg(&e->in, &msg);

        if (got == WIRE_MORE)
            return;
        if (got == WIRE_BAD || !take(e, &msg)) {
            fputs("qtether: the other end of the forwards has broken the protocol\n", stderr);
            stop(e, EXIT_SHIM);
        }
    }
}

static void on_output(void *arg, unsigned events)
{
    struct end *e = arg;
    ssize_t n = write(STDOUT_FILENO, e->out.data, e->out.len);

    (void)events;
    if (n >= 0)
        buf_drop(&e->out, (size_t)n);
    else if (errno != EAGAIN && errno != EINTR)
        stop(e, EXIT_SHIM);
    watch_set(e->output, e->out.len ? WATCH_WRITE : 0);
}

static void on_control(void *arg, unsigned events)
{
    struct end *e = arg;
    char byte;

    (void)events;
    if (read(CONTROL_FD, &byte, 1) != 1) {
        stop(e, EXIT_SHIM);
        return;
    }
    e->finishing = true;
    ask_if_idle(e);
}

static bool parse_forward(char *const *words, struct forward *f)
{
    uint64_t port;
    uint64_t host_port;

    if (!text_uint(words[2], UINT16_MAX, &port) || !text_uint(words[4], UINT16_MAX, &host_port))
        return false;
    *f =
        (struct forward){*words[0] == 'R', words[1], words[3], (unsigned)port, (unsigned)host_port};
    return true;
}

static bool parse_arguments(struct end *e, int argc, char **argv)
{
    if (argc < 3 || (argc - 3) % FORWARD_WORDS)
        return false;
    e->far = !strcmp(argv[1], "far");
    e->flags = argv[2];
    e->count = (unsigned)(argc - 3) / FORWARD_WORDS;
    e->forwards = xcalloc(e->count + 1, sizeof *e->forwards);
    for (size_t i = 0; i < e->count; i++)
        if (!parse_forward(argv + 3 + i * FORWARD_WORDS, &e->forwards[i]))
            return false;
    return e->far || !strcmp(argv[1], "near");
}

/* A file that cannot be read may be the one that forbids them. */
static void consult_settings(struct end *e)
{
    const char *host = getenv("QTETHER_HOST");

    if (!e->count && !has_flag(e, 'X'))
        return;
    if (settings_load(&e->settings, scheduler_pe(), &e->refusal) < 0)
        error_prefix(&e->refusal, "the settings cannot be read");
    else if (!e->settings.launch_forwards)
        error_set(&e->refusal, "launch.forwards is off on %s", e->far && host ? host : "this host");
    else
        *e->refusal.text = '\0';
}

static void on_terminate(void *arg, int sig)
{
    stop(arg, EXIT_SIGNAL_BASE + sig);
}

static void run(struct end *e)
{
    static const struct tunnels_ops ops = {send_msg, on_unreached, ask_if_idle};
    struct watch *control = e->far ? NULL : watch_new(e->loop, CONTROL_FD, on_control, e);

    io_set_nonblocking(STDIN_FILENO);
    io_set_nonblocking(STDOUT_FILENO);
    e->tunnels = tunnels_create(e->loop, e->far, &ops, e);
    e->listeners = listeners_create(e->loop, e->tunnels);
    e->input = watch_new(e->loop, STDIN_FILENO, on_input, e);
    e->output = watch_new(e->loop, STDOUT_FILENO, on_output, e);
    watch_set(e->input, WATCH_READ);
    if (control) {
        watch_set(control, WATCH_READ);
        send_bare(e, FORWARD_BEGIN);
    }
    if (has_flag(e, 'X')) /* it has a file to remove */
        loop_on_signal(e->loop, SIGTERM, on_terminate, e);
    loop_run(e->loop);
    x11_port_close(e->display);
    watch_free(control);
    watch_free(e->input);
    watch_free(e->output);
    listeners_destroy(e->listeners);
    tunnels_destroy(e->tunnels);
    buf_free(&e->in);
    buf_free(&e->out);
}

int main(int argc, char **argv)
{
    static struct end e;

    if (!parse_arguments(&e, argc, argv)) {
        fprintf(stderr, "%s: only the ssh shim starts this program\n", argv[0]);
        return EXIT_USAGE;
    }
    fdlimit_raise();
    consult_settings(&e);
    e.loop = loop_new();
    if (*e.refusal.text && !e.far)
        decline(&e, e.refusal.text, strlen(e.refusal.text));
    else
        run(&e);
    loop_free(e.loop);
    return e.status;
}
