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

static void lose_connection(struct resumable *r, const char *why)
{
    conn_free(r->conn);
    r->conn = NULL;
    r->ops->broken(r->arg, why);
}

static void send_segments(void *arg)
{
    struct resumable *r = arg;
    qt_frame frame = {.type = QT_SEGMENT};

    if (!r->conn || r->leaving)
        return;
    while (conn_queued(r->conn) < QUEUED_MAX) {
        if (!channel_next(&r->channel, &FRAME(&frame).segment, false, loop_now(r->loop))) {
            timer_at(r->sender, channel_due(&r->channel));
            return;
        }
        wire_put_frame(conn_out(r->conn), &frame);
    }
}

static bool take_segment(struct resumable *r, const qt_segment *segment)
{
    enum wire_result result;
    struct buf fresh;
    qt_farm_msg farm_msg;

    if (!channel_receive(&r->channel, segment, &fresh, r->heard_at))
        return false;
    if (r->ops->bytes)
        r->ops->bytes(r->arg, fresh.data, fresh.len);
    else
        buf_add(&r->in, fresh.data, fresh.len);
    while ((result = wire_take_farm_msg(&r->in, &farm_msg)) == WIRE_OK) {
        r->ops->farm_msg(r->arg, &farm_msg);
        wire_free_farm_msg(&farm_msg);
    }
    return result == WIRE_MORE;
}

static void on_input(void *arg, struct conn *c)
{
    struct resumable *r = arg;
    enum wire_result result = WIRE_MORE;
    bool valid = true;
    bool left = false;
    qt_frame frame;

    r->heard_at = loop_now(r->loop);
    while (valid && !left && (result = wire_take_frame(conn_in(c), &frame)) == WIRE_OK) {
        if (frame.type == QT_SEGMENT)
            valid = take_segment(r, &FRAME(&frame).segment);
        left = frame.type == QT_BYE;
        wire_free_frame(&frame);
    }
    if (left || !valid || result == WIRE_BAD) {
        lose_connection(r, left ? NULL : "it sent what is not our protocol");
        return;
    }
    timer_soon(r->sender);
    if (r->ops->room)
        r->ops->room(r->arg);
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
    struct resumable *r = arg;

    if (!r->conn)
        return;
    if (!r->paused && loop_now(r->loop) - r->heard_at > r->silence_ms) {
        lose_connection(r, "no heartbeat");
        return;
    }
    if (!conn_queued(r->conn))
        wire_put_frame(conn_out(r->conn), &(qt_frame){.type = QT_PING});
    timer_in(r->pulse, r->heartbeat_ms);
}

struct resumable *resumable_new(struct loop *loop, const struct settings *s,
                                const struct resumable_ops *ops, void *arg)
{
    struct resumable *r = xcalloc(1, sizeof *r);

    *r = (struct resumable){.loop = loop, .ops = ops, .arg = arg};
    channel_init(&r->channel);
    r->sender = timer_new(loop, send_segments, r);
    r->pulse = timer_new(loop, beat, r);
    if (s) {
        r->heartbeat_ms = s->link_heartbeat;
        r->silence_ms = s->link_silence;
    }
    return r;
}

void resumable_free(struct resumable *r)
{
    if (!r)
        return;
    if (r->conn)
        conn_flush(r->conn);
    conn_free(r->conn);
    timer_free(r->sender);
    timer_free(r->pulse);
    channel_free(&r->channel);
    buf_free(&r->in);
    free(r);
}

void resumable_attach(struct resumable *r, struct conn *c)
{
    conn_free(r->conn);
    r->conn = c;
    r->leaving = false;
    r->heard_at = loop_now(r->loop);
    conn_hand_over(c, &conn_ops, r);
    conn_read(c, !r->paused);
    channel_replay(&r->channel);
    timer_soon(r->sender);
    if (r->heartbeat_ms)
        timer_in(r->pulse, r->heartbeat_ms);
}

void resumable_attach_socket(struct resumable *r, int fd)
{
    io_set_nonblocking(fd);
    resumable_attach(r, conn_plain(r->loop, fd, &conn_ops, r));
}

void resumable_send(struct resumable *r, const qt_farm_msg *farm_msg)
{
    wire_put_farm_msg(&r->channel.out, farm_msg);
    timer_soon(r->sender);
}

void resumable_write(struct resumable *r, const char *data, size_t len)
{
    buf_add(&r->channel.out, data, len);
    timer_soon(r->sender);
}

size_t resumable_backlog(const struct resumable *r)
{
    return r->channel.out.len;
}

void resumable_pause(struct resumable *r, bool paused)
{
    if (r->paused == paused)
        return;
    r->paused = paused;
    r->heard_at = loop_now(r->loop);
    if (r->conn)
        conn_read(r->conn, !paused);
}

void resumable_leave(struct resumable *r)
{
    if (!r->conn || r->leaving)
        return;
    send_segments(r);
    r->leaving = true;
    resumable_pause(r, false);
    wire_put_frame(conn_out(r->conn), &(qt_frame){QT_BYE, {.bye = QT_BYE_LEAVING}});
}
