#include "step/controller/x11_carrier.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/guest.h"
#include "lib/client/client_watch.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "ssh/tunnels.h"

enum {
    FAR_WINDOW = 1 << 20,
    CLOSE_MS = 3000
};

/* The child writes words on CONTROL, and shuts that direction: "ready" and the values, or a
 * failure. */
#define READY "ready"

struct x11_host {
    struct x11_hub *hub;
    const char *name;
    struct remote_task *task;
    struct tunnels *tunnels;
    struct strv values;
};

struct x11_hub {
    struct loop *loop;
    const struct x11_display *display;
    int control;
    struct watch *watch;
    struct x11_host *hosts;
    unsigned count, listening, running;
    bool closing;
};

static void fail(struct x11_hub *hub, const char *host, const char *why, size_t len)
{
    if (hub->listening < hub->count) {
        dprintf(hub->control, "--x11: %s: %.*s%c", host, (int)len, why, 0);
        loop_stop(hub->loop);
    } else if (!hub->closing) {
        dprintf(STDERR_FILENO, "qtether: --x11: %s: %.*s%s\n", host, (int)len, why,
                isatty(STDERR_FILENO) ? "\r" : "");
    }
}

static void send_msg(void *arg, const forward_msg *msg)
{
    struct x11_host *h = arg;

    if (remote_task_state(h->task) == REMOTE_IDLE || h->hub->closing)
        return;
    tunnels_put_msg(remote_task_queue(h->task), msg);
    remote_task_flush(h->task);
}

static void on_unreached(void *arg, const char *why, size_t len)
{
    struct x11_host *h = arg;

    fail(h->hub, h->name, why, len);
}

static void on_listening(struct x11_host *h, const forward_msg *msg)
{
    struct x11_hub *hub = h->hub;
    struct buf words = {0};

    strv_addf(&h->values, "127.0.0.1:%u.%u", msg->number, hub->display->screen);
    strv_addf(&h->values, "%.*s", (int)msg->data.qt_data_len, msg->data.qt_data_val);
    if (++hub->listening < hub->count)
        return;
    buf_add_word(&words, READY);
    for (unsigned i = 0; i < hub->count; i++)
        strv_pack(hub->hosts[i].values.v, &words);
    io_write_all(hub->control, words.data, words.len);
    shutdown(hub->control, SHUT_WR);
    buf_free(&words);
}

static bool open_tunnel(struct x11_host *h, const forward_msg *msg)
{
    struct buf first = {0};
    struct error err = {0};
    int fd = x11_display_connect(h->hub->display, (char)msg->number, &first, &err);
    bool sound = tunnels_attach(h->tunnels, msg->id, fd, &first, "the display", &err);

    buf_free(&first);
    return sound;
}

static bool take(struct x11_host *h, const forward_msg *msg)
{
    if (msg->type == FORWARD_LISTENING && !h->values.count)
        on_listening(h, msg);
    else if (msg->type == FORWARD_REFUSED)
        on_unreached(h, msg->data.qt_data_val, msg->data.qt_data_len);
    else
        return msg->type == FORWARD_OPEN ? open_tunnel(h, msg) : tunnels_take(h->tunnels, msg);
    return true;
}

static void on_gathered(void *arg, struct buf *in, size_t added)
{
    struct x11_host *h = arg;
    enum wire_result got;
    forward_msg msg;

    while ((got = tunnels_take_msg(in, &msg)) == WIRE_OK && take(h, &msg))
        continue;
    remote_task_consumed(h->task, added);
    if (got != WIRE_MORE)
        remote_task_end(h->task, SIGTERM);
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct x11_host *h = arg;
    struct report r;

    remote_end_explain(end, CAUSE_UNKNOWN, h->name, "qtether-forward", &r);
    fail(h->hub, h->name, r.observed, strlen(r.observed));
    if (!--h->hub->running)
        loop_stop(h->hub->loop);
}

static void stop(void *arg)
{
    loop_stop(((struct x11_hub *)arg)->loop);
}

static void on_lost(void *arg, const struct report *r)
{
    struct x11_hub *hub = arg;

    hub->closing = true; /* the step has lost the job too, and says so */
    fail(hub, r->host, r->observed, strlen(r->observed));
    stop(hub);
}

static void on_control(void *arg, unsigned events)
{
    struct x11_hub *hub = arg;

    (void)events;
    watch_set(hub->watch, 0);
    hub->closing = true;
    for (unsigned i = 0; i < hub->count; i++)
        if (remote_task_state(hub->hosts[i].task) != REMOTE_IDLE)
            remote_task_close_input(hub->hosts[i].task);
    timer_in(timer_new(hub->loop, stop, hub), CLOSE_MS);
}

static void ignore_closed(void *arg)
{
    (void)arg;
}

static void start_far_end(struct x11_host *h, struct client *client, unsigned node)
{
    static const struct remote_task_ops task_ops = {.gathered = on_gathered, .ended = on_ended};
    static const struct tunnels_ops ops = {send_msg, on_unreached, ignore_closed};
    static char words[] = PATH_FORWARD "\0far\0X";
    const qt_launch launch = {.argv = {sizeof words, words},
                              .cwd = "/",
                              .umask = 077,
                              .window = FAR_WINDOW,
                              .tasks = {1, &(qt_task){.wants_input = true}}};
    struct error ignored;

    h->tunnels = tunnels_create(h->hub->loop, false, &ops, h);
    h->task = remote_task_create(client_remote(client), node, &task_ops, h);
    h->hub->running += remote_launch(&h->task, &launch, &ignored) == 0;
    send_msg(h, &(forward_msg){.type = FORWARD_BEGIN});
}

/* In a session of its own, it gets no signal that is meant for the ranks. */
_Noreturn static void carry(const struct step_spec *spec, const struct x11_display *display,
                            int control)
{
    struct x11_hub hub = {
        .display = display, .control = control, .count = spec->layout->host_count};
    struct error err;
    struct job job;

    setsid();
    client_disown(spec->client);
    io_let_go_of(STDIN_FILENO);
    io_let_go_of(STDOUT_FILENO);

    struct client *client = guest_open(spec->job->id, &job, &err);
    if (!client) {
        dprintf(control, "--x11: %s%c", err.text, 0);
        shutdown(control, SHUT_WR);
        _exit(EXIT_QTETHER);
    }
    hub.loop = loop_new();
    hub.hosts = xcalloc(hub.count, sizeof *hub.hosts);
    hub.watch = watch_new(hub.loop, control, on_control, &hub);
    watch_set(hub.watch, WATCH_READ);
    client_watch_new(hub.loop, client, NULL, on_lost, &hub);
    for (unsigned i = 0; i < hub.count; i++) {
        hub.hosts[i] = (struct x11_host){.hub = &hub, .name = spec->layout->hosts[i].name};
        start_far_end(&hub.hosts[i], client, spec->layout->hosts[i].node);
    }
    loop_run(hub.loop);
    shutdown(control, SHUT_WR);
    _exit(0);
}

int x11_carrier_start(struct x11_carrier *c, const struct step_spec *spec,
                      const struct x11_display *display, struct strv *values, struct error *err)
{
    struct buf words = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "--x11: make a socket");

    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        carry(spec, display, ends[1]);
    }
    error_sys(err, errno, "--x11: fork");
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    *c = (struct x11_carrier){pid, ends[0]};
    while (io_read_some(c->control, &words, 65536) > 0)
        continue;

    struct strv said = {0};
    strv_unpack(&said, words.data, words.len);
    buf_free(&words);

    bool ready =
        said.count == 1 + 2 * (size_t)spec->layout->host_count && !strcmp(said.v[0], READY);
    if (!ready)
        error_set(err, "%s", said.count ? said.v[0] : "--x11: its process has died");
    for (unsigned node = QT_MASTER; ready && node <= spec->hosts->list.list_len; node++) {
        const struct layout_host *host = layout_host_of_node(spec->layout, node);

        for (int i = 1; i <= 2; i++)
            strv_add(values, host ? said.v[2 * (host - spec->layout->hosts) + i] : "");
    }
    strv_free(&said);
    return ready ? 0 : -1;
}

void x11_carrier_stop(struct x11_carrier *c)
{
    if (!c->pid)
        return;
    close(c->control);
    waitpid(c->pid, NULL, 0);
    c->pid = 0;
}
