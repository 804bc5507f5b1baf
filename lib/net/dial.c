#include "lib/net/dial.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/wire/wire.h"

enum {
    HEAD_START_MS = 250
};

struct dial_attempt {
    struct dial *dial;
    int fd; /* while it connects */
    struct watch *watch;
    struct conn *conn;
    const char *outcome; /* so far */
    uint64_t greeted_at;
    bool over, wrong_key, refused, hung_up;
};

struct dial {
    struct loop *loop;
    struct dial_request request;
    struct buf hello;
    void (*done)(void *arg, const struct dial_result *result);
    void *arg;
    struct timer *next, *deadline;
    unsigned begun;
    bool chosen; /* HELLO goes to one address only */
    struct dial_attempt attempts[NET_ENDPOINTS_MAX];
};

static void end_attempt(struct dial_attempt *a)
{
    watch_free(a->watch);
    conn_free(a->conn);
    io_close(&a->fd);
    a->watch = NULL;
    a->conn = NULL;
    a->over = true;
}

void dial_cancel(struct dial *d)
{
    if (!d)
        return;
    for (unsigned i = 0; i < d->begun; i++)
        end_attempt(&d->attempts[i]);
    timer_free(d->next);
    timer_free(d->deadline);
    buf_free(&d->hello);
    free(d);
}

static void finish(struct dial *d, const struct dial_result *result)
{
    void (*done)(void *, const struct dial_result *) = d->done;
    void *arg = d->arg;

    dial_cancel(d);
    done(arg, result);
}

static void give_up(void *arg)
{
    struct dial *d = arg;
    struct dial_result result = {.wrong_key = d->begun > 0};
    struct buf text = {0};

    for (unsigned i = 0; i < d->begun; i++) {
        buf_printf(&text, "%s%s (%s)", i ? ", " : "", net_text(&d->request.to.at[i]).s,
                   d->attempts[i].outcome);
        if (d->chosen && !d->attempts[i].over)
            result.unanswered_ms = loop_now(d->loop) - d->attempts[i].greeted_at;
        result.hung_up |= d->attempts[i].hung_up;
        result.wrong_key &= d->attempts[i].wrong_key;
        result.refused |= (unsigned)(d->attempts[i].refused || d->attempts[i].wrong_key) << i;
    }
    result.failure = buf_str(&text);
    finish(d, &result);
    buf_free(&text);
}

static void fail_attempt(struct dial_attempt *a, const char *outcome)
{
    a->outcome = outcome;
    end_attempt(a);
    timer_soon(a->dial->next);
}

static void on_secured(void *arg, struct conn *c)
{
    struct dial_attempt *a = arg;
    struct dial *d = a->dial;

    if (!fingerprint_equal(conn_peer(c), &d->request.expected)) {
        a->wrong_key = true;
        fail_attempt(a, "answered with another key");
        return;
    }
    for (unsigned i = 0; i < d->begun; i++)
        if (&d->attempts[i] != a)
            end_attempt(&d->attempts[i]);
    d->chosen = true;
    a->greeted_at = loop_now(d->loop);
    a->outcome = "no answer to our greeting";
    buf_add(conn_out(c), d->hello.data, d->hello.len);
    conn_read(c, true);
}

static void on_input(void *arg, struct conn *c)
{
    struct dial_attempt *a = arg;
    qt_frame frame;
    enum wire_result result = wire_take_frame(conn_in(c), &frame);

    if (result == WIRE_OK && (frame.type == QT_WELCOME || frame.type == QT_BYE)) {
        a->conn = NULL;
        finish(a->dial, &(struct dial_result){.conn = c,
                                              .answer = &frame,
                                              .answered = 1U << (a - a->dial->attempts)});
    } else if (result != WIRE_MORE) {
        fail_attempt(a, "answered in another protocol");
    }
    if (result == WIRE_OK)
        wire_free_frame(&frame);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct dial_attempt *a = arg;

    a->hung_up = a->dial->chosen && !errnum && !conn_in(c)->len;
    fail_attempt(a, errnum ? strerror(errnum) : "closed by the other end");
}

static void on_connected(void *arg, unsigned events)
{
    static const struct conn_ops ops = {on_secured, on_input, NULL, on_closed};
    struct dial_attempt *a = arg;
    int errnum = net_connect_error(a->fd);

    (void)events;
    if (errnum) {
        a->refused = errnum == ECONNREFUSED;
        fail_attempt(a, strerror(errnum));
        return;
    }
    watch_free(a->watch);
    a->watch = NULL;
    a->conn = conn_tls(a->dial->loop, a->fd, a->dial->request.key, false, &ops, a);
    a->fd = -1;
    a->outcome = "connected, but no TLS handshake";
}

static void begin_attempt(struct dial *d)
{
    struct dial_attempt *a = &d->attempts[d->begun];
    struct error err;

    *a = (struct dial_attempt){.dial = d, .outcome = "no answer to SYN"};
    a->fd = net_connect(&d->request.to.at[d->begun++], &err);
    if (a->fd < 0) {
        fail_attempt(a, strerror(err.errnum));
        return;
    }
    a->watch = watch_new(d->loop, a->fd, on_connected, a);
    watch_set(a->watch, WATCH_WRITE);
    timer_in(d->next, HEAD_START_MS);
}

static void advance(void *arg)
{
    struct dial *d = arg;

    if (!d->chosen && d->begun < d->request.to.count) {
        begin_attempt(d);
        return;
    }
    for (unsigned i = 0; i < d->begun; i++)
        if (!d->attempts[i].over)
            return;
    give_up(d);
}

struct dial *dial_start(struct loop *loop, const struct dial_request *request,
                        void (*done)(void *arg, const struct dial_result *result), void *arg)
{
    struct dial *d = xcalloc(1, sizeof *d);
    qt_frame hello = {QT_HELLO, {.hello = request->hello}};

    *d = (struct dial){.loop = loop, .request = *request, .done = done, .arg = arg};
    FRAME(&hello).hello.protocol = QT_PROTOCOL;
    wire_put_frame(&d->hello, &hello);
    d->next = timer_new(loop, advance, d);
    d->deadline = timer_new(loop, give_up, d);
    timer_soon(d->next);
    timer_in(d->deadline, request->timeout_ms);
    return d;
}
