#include "lib/client/client_watch.h"

#include <poll.h>
#include <stdlib.h>

struct client_watch {
    struct client *client;
    struct watch *watch; /* NULL once the connection is over */
    struct timer *flusher, *first_read;
    void (*received)(void *arg, const qt_msg *msg);
    void (*lost)(void *arg, const struct report *r);
    void *arg;
};

static void flush(void *arg)
{
    struct client_watch *w = arg;

    client_flush(w->client);
    if (w->watch)
        watch_set(w->watch, WATCH_READ | (client_events(w->client) & POLLOUT ? WATCH_WRITE : 0));
}

static void flush_soon(void *arg)
{
    timer_soon(((struct client_watch *)arg)->flusher);
}

static void on_ready(void *arg, unsigned events)
{
    struct client_watch *w = arg;
    struct report r;
    qt_msg msg;
    int got;

    (void)events;
    client_pump(w->client);
    while ((got = client_next(w->client, &msg)) > 0) {
        if (w->received)
            w->received(w->arg, &msg);
        wire_free_msg(&msg);
    }
    if (!got) {
        flush_soon(w);
        return;
    }
    watch_free(w->watch);
    w->watch = NULL;
    client_loss(w->client, &r);
    w->lost(w->arg, &r);
}

/* Messages may have been read together with an answer that the owner waited for. */
static void read_first(void *arg)
{
    struct client_watch *w = arg;

    if (w->watch)
        on_ready(w, WATCH_READ);
}

struct client_watch *client_watch_new(struct loop *loop, struct client *c,
                                      void (*received)(void *arg, const qt_msg *msg),
                                      void (*lost)(void *arg, const struct report *r), void *arg)
{
    struct client_watch *w = xcalloc(1, sizeof *w);

    *w = (struct client_watch){.client = c, .received = received, .lost = lost, .arg = arg};
    w->watch = watch_new(loop, client_fd(c), on_ready, w);
    w->flusher = timer_new(loop, flush, w);
    w->first_read = timer_new(loop, read_first, w);
    timer_soon(w->first_read);
    client_on_queue(c, flush_soon, w);
    flush(w);
    return w;
}

void client_watch_free(struct client_watch *w)
{
    if (!w)
        return;
    client_on_queue(w->client, NULL, NULL);
    watch_free(w->watch);
    timer_free(w->flusher);
    timer_free(w->first_read);
    free(w);
}
