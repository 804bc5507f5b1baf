/* What a relay knows of other nodes, and its clients' requests that they have yet to answer. A
 * launch is held back until its host is known to be up, so that if the host never comes up the
 * launch has certainly not started. It does no I/O and reads no clock.
 *
 * A request is held, then sent, and ends in just one way: by its node's answer, by a FAILED from
 * here, or with its client. */
#pragma once

#include "lib/wire/wire.h"

struct requests;

/* The texts, which are for reports, must outlive the requests. */
struct requests_config {
    unsigned self, hosts;
    uint64_t timeout_ms;
    const char *host, *job_id;
};

/* None may call back into this module. */
struct requests_ops {
    void (*to_client)(void *arg, const qt_msg *msg); /* MSG->client */
    void (*to_users)(void *arg, const qt_msg *msg);  /* every client that has sent to MSG->node */

    /* As in tree.h. */
    void (*to_node)(void *arg, const qt_msg *msg);
    size_t (*backlog)(void *arg, unsigned node);
    void (*forget)(void *arg, unsigned node);
    bool (*has_way_up)(void *arg);
};

struct requests *requests_new(const struct requests_config *config, const struct requests_ops *ops,
                              void *arg);
void requests_free(struct requests *q);

/* Any message from a client. Returns false, and drops it, if far more is already waiting for that
 * node than credit allows: the client must then be hung up on. */
bool requests_send(struct requests *q, const qt_msg *msg, uint64_t now);

void requests_answered(struct requests *q, const qt_msg *answer);
void requests_news(struct requests *q, const qt_host_news *news);
void requests_client_gone(struct requests *q, unsigned node, unsigned client);

/* No request expires while the job is suspended, or within the time-out after that. */
void requests_suspend(struct requests *q, bool suspended, uint64_t now);

/* When requests_expire() next has work, or NEVER. Only a first request and the end of a suspension
 * bring that forward. */
uint64_t requests_due(const struct requests *q);
void requests_expire(struct requests *q, uint64_t now);
