/* A client's end of the streams of one helper program that it has launched: records wait here for
 * credit on the helper's stdin, and the last of its stderr is kept. A zeroed feed is for a helper
 * that has not started. */
#pragma once

#include "lib/client/client.h"

struct feed {
    struct buf down;      /* the owner appends to it, and bounds it */
    struct buf up;        /* the helper's stdout, which the owner takes from */
    struct buf complaint; /* the end of its stderr */

    bool started, input_ended;
    size_t credit;
};

/* Takes the helper's STARTED, CREDIT or OUTPUT. Credit for output is the owner's to give. */
void feed_take(struct feed *f, const qt_msg *msg);

/* Sends what the credit allows to the task TAG on NODE. With LAST, the input ends once all has
 * gone. A lost connection shows when the client next reads. */
void feed_send(struct feed *f, struct client *c, unsigned node, unsigned tag, bool last);

/* Leaves it zeroed. */
void feed_free(struct feed *f);
