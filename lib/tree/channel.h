/* One end of the byte stream between two nodes. Segments may be lost, repeated or reordered on
 * the way; the stream arrives whole, once and in order. It does no I/O and reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/wire/proto.h"

struct channel {
    struct buf out; /* the owner appends; bytes stay until they are acknowledged */

    /* The rest is private. */
    uint64_t acked, sent, sent_most; /* offsets in our stream; OUT starts at ACKED */
    uint64_t received, told;         /* offsets in the peer's */
    uint64_t ack_at, resend_at;
    uint64_t gap_reported; /* RECEIVED + 1 when a gap was last reported */
    unsigned window, patience_ms;
    bool ask_resend;
};

void channel_init(struct channel *c);
void channel_free(struct channel *c);

/* Sets FRESH to the next bytes of the peer's stream, if any, which it borrows from SEGMENT.
 * Returns false, and changes nothing, if SEGMENT acknowledges what was never sent. */
bool channel_receive(struct channel *c, const qt_segment *segment, struct buf *fresh, uint64_t now);

/* Fills in the next segment to send, except its two nodes, if there is one. It borrows from OUT.
 * On a CROWDED path, only one segment with data is on its way at a time. */
bool channel_next(struct channel *c, qt_segment *segment, bool crowded, uint64_t now);

/* The path broke and is whole again: both ends repeat what is not acknowledged. */
void channel_replay(struct channel *c);

/* When channel_next() will have something without any further input, or NEVER. */
uint64_t channel_due(const struct channel *c);
