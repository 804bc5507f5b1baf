/* Tests the way to a scheduler's daemon, and starts nothing. Any number may run on one loop. */
#pragma once

#include "plugin/common/connector.h"

enum probe_depth {
    PROBE_TCP,       /* resolve and connect: for any daemon */
    PROBE_MOM,       /* ... and see that a pbs_mom is running its loop */
    PROBE_HANDSHAKE, /* ... and greet an execd, which checks both ends' names */
    PROBE_FULL_SIZE, /* ... and send it a full-sized packet */
    PROBE_NAME       /* ask the execd at the host's address what that address is called; it logs
                      * the question as an error, and reports its jobs' ends late for 30 s */
};

struct probe_result {
    bool ok;
    bool may_pass; /* not OK, but another try can be */

    /* If OK, its host, from, from_address, elapsed_ms, rtt_us and retransmits are set. */
    struct report report;
    struct endpoint address; /* if OK */
};

struct probe_request {
    struct connector_target
        target; /* for an execd, FROM must be Grid Engine's name for this host */
    enum probe_depth depth;
    bool take_turns; /* pass the connect limit first; not for PROBE_TCP */

    /* Called once, and not from inside probe_start(). May free the probe. */
    void (*done)(void *arg, const struct probe_result *result);

    /* Optional. With it, a silent execd or resolver is reported here and the probe waits on. */
    void (*slow)(void *arg, const struct report *r);
    void *arg;
};

struct probe;

/* REQUEST is not retained. */
struct probe *probe_start(struct loop *loop, const struct probe_request *request);

/* Accepts NULL. */
void probe_free(struct probe *p);

/* The report for an execd at TARGET's address that turned out to be that of the host OTHER. */
void probe_explain_wrong_host(struct report *r, const struct connector_target *target,
                              const char *other);
