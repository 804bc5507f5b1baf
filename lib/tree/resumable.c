#include "lib/tree/resumable.h"

#include <stdlib.h>
#include <string.h>

#include "lib/tree/channel.h"
#include "lib/util/io.h"

enum {
    QUEUED_MAX = 256 * 1024 /* on the connection; the rest waits in the channel */
};

struct resumable {
    struct loop *loop;
    const struct resumable_ops *ops;
    void *arg;
    struct channel channel;
    struct buf in;
    struct conn *conn;
    struct timer *sender, *pulse;
    uint64_t heartbeat_ms, silence_ms, heard_at;
    bool paused, leaving;
};

static void lose_connection(struct resumable *t, const char *why)
{
    conn_free(t->conn);
    t->conn = NULL;
    t->ops->broken(t->arg, why);
}

static void send_segments(void *arg)
{
    struct resumable *t = arg;
    qt_frame frame = {.type = QT_SEGMENT};

    if (!t->conn || t->leaving)
        return;
    while (conn_queued(t->conn) < QUEUED_MAX) {
        if (!channel_next(&t->channel, &FRAME(&frame).segment, false, loop_now(t->loop))) {
            timer_at(t->sender, channel_due(&t->channel));
            return;
        }
        wire_put_frame(conn_out(t->conn), &frame);
    }
}

static bool take_segment(struct resumable *t, const qt_segment *segment)
{
    enum wire_result result;
    struct buf fresh;
    qt_farm_msg farm_msg;

    if (!channel_receive(&t->channel, segment, &fresh, t->heard_at))
        return false;
    buf_add(&t->in, fresh.data, fresh.len);
    while ((result = wire_take_farm_msg(&t->in, &farm_msg)) == WIRE_OK) {
        t->ops->farm_msg(t->arg, &farm_msg);
        wire_free_farm_msg(&farm_msg);
    }
    return result == WIRE_MORE;
}

static void on_input(void *arg, struct conn *c)
{
    struct resumable *t = arg;
    enum wire_result result = WIRE_MORE;
    bool valid = true;
    bool left = false;
    qt_frame frame;

    t->heard_at = loop_now(t->loop);
    while (valid && !left && (result = wire_take_frame(conn_in(c), &frame)) == WIRE_OK) {
        if (frame.type == QT_SEGMENT)
            valid = take_segment(t, &FRAME(&frame).segment);
        left = frame.type == QT_BYE;
        wire_free_frame(&frame);
    }
    if (left || !valid || result == WIRE_BAD) {
        lose_connection(t, left ? NULL : "it sent what is not our protocol");
        return;
    }
    timer_soon(t->sender);
    if (t->ops->room)
        t->ops->room(t->arg);
}

static void on_drained(void *arg, struct conn *c)
{
    (void)c;
    timer_soon(((struct resumable *)arg)->sender);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    (void)c;
    lose_connection(arg, errnum ? strerror(errnum) : "closed by the other end");
}

static const struct conn_ops conn_ops = {NULL, on_input, on_drained, on_closed};

static void beat(void *arg)
{
    struct resumable *t = arg;

    if (!t->conn)
        return;
    if (!t->paused && loop_now(t->loop) - t->heard_at > t->silence_ms) {
        lose_connection(t, "no heartbeat");
        return;
    }
    if (!conn_queued(t->conn))
        wire_put_frame(conn_out(t->conn), &(qt_frame){.type = QT_PING});
    timer_in(t->pulse, t->heartbeat_ms);
}

struct resumable *resumable_new(struct loop *loop, const struct settings *s,
                                const struct resumable_ops *ops, void *arg)
{
    struct resumable *t = xcalloc(1, sizeof *t);

    *t = (struct resumable){.loop = loop, .ops = ops, .arg = arg};
    channel_init(&t->channel);
    t->sender = timer_new(loop, send_segments, t);
    t->pulse = timer_new(loop, beat, t);
    if (s) {
        t->heartbeat_ms = s->link_heartbeat;
        t->silence_ms = s->link_silence;
    }
    return t;
}

void resumable_free(struct resumable *t)
{
    if (!t)
        return;
    if (t->conn)
        conn_flush(t->conn);
    conn_free(t->conn);
    timer_free(t->sender);
    timer_free(t->pulse);
    channel_free(&t->channel);
    buf_free(&t->in);
    free(t);
}

void resumable_attach(struct resumable *t, struct conn *c)
{
    conn_free(t->conn);
    t->conn = c;
    t->leaving = false;
    t->heard_at = loop_now(t->loop);
    conn_hand_over(c, &conn_ops, t);
    conn_read(c, !t->paused);
    channel_replay(&t->channel);
    timer_soon(t->sender);
    if (t->heartbeat_ms)
        timer_in(t->pulse, t->heartbeat_ms);
}

void resumable_attach_socket(struct resumable *t, int fd)
{
    io_set_nonblocking(fd);
    resumable_attach(t, conn_plain(t->loop, fd, &conn_ops, t));
}

void resumable_send(struct resumable *t, const qt_farm_msg *farm_msg)
{
    wire_put_farm_msg(&t->channel.out, farm_msg);
    timer_soon(t->sender);
}

size_t resumable_backlog(const struct resumable *t)
{
    return t->channel.out.len;
}

void resumable_pause(struct resumable *t, bool paused)
{
    if (t->paused == paused)
        return;
    t->paused = paused;
    t->heard_at = loop_now(t->loop);
    if (t->conn)
        conn_read(t->conn, !paused);
}

void resumable_leave(struct resumable *t)
{
    if (!t->conn || t->leaving)
        return;
    send_segments(t);
    t->leaving = true;
    resumable_pause(t, false);
    wire_put_frame(conn_out(t->conn), &(qt_frame){QT_BYE, {.bye = QT_BYE_LEAVING}});
}
