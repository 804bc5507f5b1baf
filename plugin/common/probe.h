/* Tests the way to a scheduler's daemon, and starts nothing. Any number may run on one loop. */
#pragma once

#include "plugin/common/connector.h"

/* How far to go with a daemon that has a handshake. Any other is asked for PROBE_TCP. */
enum probe_depth {
    PROBE_TCP,        /* resolve and connect */
    PROBE_HANDSHAKE,  /* ... and greet it */
    PROBE_FULL_SIZE,  /* ... and send it a full-sized packet */
    PROBE_CREDENTIAL, /* ... and see that it believes who we are */
    PROBE_NAME        /* ask the daemon at the host's address what that address is called */
};

struct probe_result {
    bool ok;
    bool may_pass; /* not OK, but another try can be */

    /* If OK, its host, from, from_address, elapsed_ms, rtt_us and retransmits are set. */
    struct report report;
    struct endpoint address; /* if OK */
};

struct probe_request {
    struct connector_target target; /* FROM must be the scheduler's name for this host */
    enum probe_depth depth;
    bool take_turns; /* pass the connect limit first; not for PROBE_TCP */

    /* Called once, and not from inside the call that starts the probe. May free the probe. */
    void (*done)(void *arg, const struct probe_result *result);

    /* Optional. With it, a silent daemon or resolver is reported here and the probe waits on. */
    void (*slow)(void *arg, const struct report *r);
    void *arg;
};

/* The first member of each scheduler's own. */
struct probe {
    void (*free)(struct probe *p);
};

/* REQUEST is not retained. */
typedef struct probe *probe_start_fn(struct loop *loop, const struct probe_request *request);

/* Accepts NULL. */
static inline void probe_free(struct probe *p)
{
    if (p)
        p->free(p);
}
