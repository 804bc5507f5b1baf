/* What a relay knows of other nodes, and its clients' requests that they have yet to answer. A
 * launch is held back until its host is known to be up, so that if the host never comes up the
 * launch has certainly not started. */
#pragma once

#include "node/common/node.h"

struct requests;

struct requests_ops {
    void (*to_client)(void *arg, const qt_msg *msg); /* MSG->client */
    void (*to_users)(void *arg, const qt_msg *msg);  /* every client that has sent to MSG->node */
};

struct requests *requests_new(struct node *n, const struct requests_ops *ops, void *arg);
void requests_free(struct requests *q);

/* Any message from a client. Returns false, and drops it, if far more is already waiting for that
 * node than credit allows: the client must then be hung up on. */
bool requests_send(struct requests *q, const qt_msg *msg);

void requests_answered(struct requests *q, const qt_msg *answer);
void requests_news(struct requests *q, const qt_host_news *news);
void requests_client_gone(struct requests *q, unsigned node, unsigned client);
