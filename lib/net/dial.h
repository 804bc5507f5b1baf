/* One call to a node's listener: connect, check its key, say HELLO, and read the answer. The node's
 * addresses are tried in order, each with a short head start on the next. */
#pragma once

#include "lib/net/conn.h"
#include "lib/net/net.h"
#include "lib/wire/proto.h"

struct dial;

struct dial_request {
    struct key *key;             /* ours; must outlive the call */
    struct fingerprint expected; /* theirs */
    struct endpoints to;
    qt_hello hello;
    uint64_t timeout_ms;
};

struct dial_result {
    struct conn *conn;      /* the callee's to hand over or free; NULL on failure */
    const qt_frame *answer; /* WELCOME or BYE */
    const char *failure;    /* what happened at each address */
    bool wrong_key;         /* every address was answered by someone else */
    bool hung_up;           /* the expected node took our HELLO, and closed without a word */
    uint64_t unanswered_ms; /* for so long the expected node has had our HELLO, and said nothing */

    /* Bit I stands for address I. */
    unsigned answered; /* the one that CONN leads to */
    unsigned refused;  /* nothing listens there, or someone else does */
};

/* DONE is called once, later, and the call is freed before it. */
struct dial *dial_start(struct loop *loop, const struct dial_request *request,
                        void (*done)(void *arg, const struct dial_result *result), void *arg);

/* Accepts NULL. */
void dial_cancel(struct dial *d);
