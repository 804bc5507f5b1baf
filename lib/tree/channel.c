#include "lib/tree/channel.h"

#include "lib/util/clock.h"

enum {
    WINDOW_LEAST = 65536,
    WINDOW_FIRST = 4 * WINDOW_LEAST,
    WINDOW_MOST = 32 * WINDOW_LEAST,

    /* An acknowledgement waits, in the hope that data will carry it: briefly if the peer may have
     * used up its window, and not at all after ACK_AT_ONCE bytes. */
    ACK_DELAY_MS = 20,
    ACK_BRIEF_MS = 2,
    ACK_AT_ONCE = WINDOW_MOST / 2,

    /* Each hop is TCP, so a loss nearly always comes with a broken link, whose repair triggers a
     * replay. This timer catches the rest, and must not fire on a path that is merely slow. */
    PATIENCE_FIRST_MS = 3000,
    PATIENCE_MOST_MS = 12000,
};

void channel_init(struct channel *c)
{
    *c = (struct channel){
        .ack_at = NEVER,
        .resend_at = NEVER,
        .window = WINDOW_FIRST,
        .patience_ms = PATIENCE_FIRST_MS,
    };
}

void channel_free(struct channel *c)
{
    buf_free(&c->out);
}

/* The window shrinks because an inner node with a full queue drops segments too. */
static void rewind_output(struct channel *c)
{
    if (c->sent > c->acked)
        c->window = MAX(c->window / 2, WINDOW_LEAST);
    c->sent = c->acked;
    c->resend_at = NEVER;
}

static void take_ack(struct channel *c, uint64_t ack, uint64_t now)
{
    if (ack <= c->acked)
        return;
    c->window = (unsigned)MIN(c->window + (ack - c->acked) / 4, WINDOW_MOST);
    buf_drop(&c->out, ack - c->acked);
    c->acked = ack;
    c->sent = MAX(c->sent, ack);
    c->patience_ms = PATIENCE_FIRST_MS;
    c->resend_at = c->sent > ack ? now + c->patience_ms : NEVER;
}

static unsigned ack_delay(uint64_t owed)
{
    if (owed >= ACK_AT_ONCE)
        return 0;
    return owed >= WINDOW_LEAST ? ACK_BRIEF_MS : ACK_DELAY_MS;
}

static void take_data(struct channel *c, const qt_segment *segment, struct buf *fresh, uint64_t now)
{
    if (segment->offset > c->received) {
        c->ask_resend |= c->gap_reported != c->received + 1;
        c->gap_reported = c->received + 1;
        return;
    }

    uint64_t known = c->received - segment->offset;
    if (known < segment->data.qt_data_len) {
        *fresh = buf_borrow(segment->data.qt_data_val + known, segment->data.qt_data_len - known);
        c->received = segment->offset + segment->data.qt_data_len;
    }
    c->ack_at = MIN(c->ack_at, now + ack_delay(c->received - c->told));
}

bool channel_receive(struct channel *c, const qt_segment *segment, struct buf *fresh, uint64_t now)
{
    *fresh = (struct buf){0};
    if (segment->ack > c->sent_most)
        return false;
    take_ack(c, segment->ack, now);
    if (segment->flags & QT_SEGMENT_RESEND)
        rewind_output(c);
    if (segment->data.qt_data_len)
        take_data(c, segment, fresh, now);
    return true;
}

static size_t sendable(const struct channel *c)
{
    size_t in_flight = c->sent - c->acked;
    size_t most = MIN(c->window, QT_DATA_MAX);

    return in_flight < c->window ? MIN(c->out.len - in_flight, most) : 0;
}

bool channel_next(struct channel *c, qt_segment *segment, bool crowded, uint64_t now)
{
    if (now >= c->resend_at) {
        c->patience_ms = MIN(c->patience_ms * 2, PATIENCE_MOST_MS);
        rewind_output(c);
    }

    size_t len = crowded && c->sent > c->acked ? 0 : sendable(c);
    if (!len && !c->ask_resend && now < c->ack_at)
        return false;
    *segment = (qt_segment){
        .flags = c->ask_resend ? QT_SEGMENT_RESEND : 0,
        .ack = c->received,
        .offset = c->sent,
        .data = {(u_int)len, len ? c->out.data + (c->sent - c->acked) : NULL},
    };
    c->ask_resend = false;
    c->ack_at = NEVER;
    c->told = c->received;
    c->sent += len;
    c->sent_most = MAX(c->sent_most, c->sent);
    if (len && c->resend_at == NEVER)
        c->resend_at = now + c->patience_ms;
    return true;
}

void channel_replay(struct channel *c)
{
    rewind_output(c);
    c->patience_ms = PATIENCE_FIRST_MS;
    c->ask_resend = true;
}

uint64_t channel_due(const struct channel *c)
{
    return c->ask_resend || sendable(c) ? 0 : MIN(c->ack_at, c->resend_at);
}
