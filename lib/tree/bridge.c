#include "lib/tree/bridge.h"

#include <stdlib.h>

enum {
    WAITING_MAX = 1 << 20 /* in each direction */
};

struct bridge {
    const struct bridge_ops *ops;
    void *arg;
    struct conn *local; /* NULL once it has ended */
    struct resumable *stream;
    struct timer *update;
    bool far_end_left;
};

static void update(void *arg)
{
    struct bridge *b = arg;

    if (b->far_end_left && !(b->local && conn_queued(b->local))) {
        b->ops->over(b->arg);
        return;
    }
    resumable_pause(b->stream, b->local && conn_queued(b->local) > WAITING_MAX);
    if (b->local)
        conn_read(b->local, resumable_backlog(b->stream) <= WAITING_MAX);
    else if (!resumable_backlog(b->stream))
        resumable_leave(b->stream);
}

static void on_room(void *arg)
{
    timer_soon(((struct bridge *)arg)->update);
}

static void from_far_end(void *arg, const char *data, size_t len)
{
    struct bridge *b = arg;

    if (b->local)
        buf_add(conn_out(b->local), data, len);
}

static void on_broken(void *arg, const char *why)
{
    struct bridge *b = arg;

    b->far_end_left = !why || !b->local;
    if (b->far_end_left)
        on_room(b);
    else
        b->ops->broken(b->arg, why);
}

static void from_socket(void *arg, struct conn *c)
{
    struct bridge *b = arg;

    resumable_write(b->stream, conn_in(c)->data, conn_in(c)->len);
    buf_drop(conn_in(c), conn_in(c)->len);
    on_room(b);
}

static void on_drained(void *arg, struct conn *c)
{
    (void)c;
    on_room(arg);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct bridge *b = arg;

    (void)errnum;
    conn_free(c);
    b->local = NULL;
    on_room(b);
}

struct bridge *bridge_new(struct loop *loop, int fd, const struct settings *s,
                          const struct bridge_ops *ops, void *arg)
{
    static const struct resumable_ops stream_ops = {
        .broken = on_broken, .room = on_room, .bytes = from_far_end};
    static const struct conn_ops socket_ops = {NULL, from_socket, on_drained, on_closed};
    struct bridge *b = xcalloc(1, sizeof *b);

    *b = (struct bridge){.ops = ops, .arg = arg};
    b->stream = resumable_new(loop, s, &stream_ops, b);
    b->local = conn_plain(loop, fd, &socket_ops, b);
    b->update = timer_new(loop, update, b);
    return b;
}

void bridge_free(struct bridge *b)
{
    if (!b)
        return;
    resumable_leave(b->stream);
    resumable_free(b->stream);
    conn_free(b->local);
    timer_free(b->update);
    free(b);
}

void bridge_attach(struct bridge *b, struct conn *c)
{
    resumable_attach(b->stream, c);
    on_room(b);
}

bool bridge_is_wanted(const struct bridge *b)
{
    return b->local;
}
