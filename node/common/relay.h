/* A node's clients: it carries their messages to any node of the job and the answers back, and
 * sees to it that every request is answered, by a report if need be. */
#pragma once

#include "node/common/node.h"

/* Owns LISTENER, which may be -1. */
struct relay *relay_new(struct node *n, int listener);
void relay_free(struct relay *r);

/* Takes FD as the connection of a client on another host, whose number has QT_GUEST. */
void relay_adopt_guest(struct relay *r, int fd);

void relay_answer(struct relay *r, const qt_msg *msg);
void relay_news(struct relay *r, const qt_host_news *news);
void relay_suspend(struct relay *r, bool suspended);

/* The node is ending: hangs up on all clients but those that wait for that. */
void relay_end(struct relay *r);

/* The newest client that runs inside the job, or 0. */
unsigned relay_client_in_job(const struct relay *r);
