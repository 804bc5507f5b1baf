/*
 * Between the two ends of qtether-forward, in records as in lib/wire/proto.x. The near end is on
 * the host where ssh was called. Both are given the same list of forwards.
 *
 *   near                      far
 *   BEGIN             ->
 *                     <-      LISTENING for each -R and then SETTLED; or REFUSED
 *   OPEN, DATA, ...   <->
 *   ASK_IDLE          ->
 *                     <-      OPEN for each caller that was waiting, then IDLE
 *
 * A far end that is a display answers BEGIN with one LISTENING, which has the display's NUMBER and
 * the name of its authority file as DATA; or with REFUSED.
 *
 * Each end sends one CLOSE for a tunnel, and nothing after it. Its ID is then free again.
 */

%#include "lib/wire/proto.h" /* for qt_data */

const FORWARD_WINDOW = 262144;    /* a tunnel's first credit, each way */
const FORWARD_TUNNELS_MAX = 1024; /* that one end has accepted; further callers wait */

enum forward_type {
    FORWARD_BEGIN = 1,
    FORWARD_LISTENING = 2, /* forward ID has the port NUMBER, or none if that is 0 */
    FORWARD_SETTLED = 3,
    FORWARD_REFUSED = 4, /* DATA says why */
    FORWARD_ASK_IDLE = 5,
    FORWARD_IDLE = 6,

    /* ID is a tunnel's: even if the near end accepted it, and odd if the far one did. */
    FORWARD_OPEN = 10,   /* connect to the target of forward NUMBER */
    FORWARD_DATA = 11,   /* within the credit */
    FORWARD_CREDIT = 12, /* NUMBER more bytes may be sent */
    FORWARD_END = 13,    /* no more DATA */
    FORWARD_CLOSE = 14   /* DATA, if any, says why the target was not reached */
};

struct forward_msg {
    forward_type type;
    unsigned id;
    unsigned number;
    qt_data data;
};
