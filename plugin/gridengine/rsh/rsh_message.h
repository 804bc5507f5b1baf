/* The records of rsh.x, to and from bytes, by the rules of lib/wire/wire.h. */
#pragma once

#include "lib/wire/wire.h"
#include "plugin/gridengine/rsh/rsh.h"

enum {
    RSH_BUFFER = 256 * 1024 /* that each side holds for a stream */
};

_Static_assert(RSH_DATA_MAX <= QT_DATA_MAX, "a qt_data must hold what an older end sends");

static inline void rsh_put(struct buf *out, rsh_body body)
{
    wire_put(out, WIRE_CODEC(xdr_rsh_msg), &(rsh_msg){.body = body}, RSH_MSG_MAX);
}

static inline enum wire_result rsh_take(struct buf *in, rsh_msg *msg)
{
    return wire_take(in, WIRE_CODEC(xdr_rsh_msg), msg, sizeof *msg, RSH_MSG_MAX);
}

static inline void rsh_free_msg(rsh_msg *msg)
{
    xdr_free(WIRE_CODEC(xdr_rsh_msg), (char *)msg);
}
