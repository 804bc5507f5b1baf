/* The leader's answer to `qtether status`: it asks every linked agent, waits briefly, and puts the
 * answers together with what it knows of the hosts that gave none. */
#pragma once

#include "node/leader/leader.h"

struct status_collector *status_collector_new(struct leader *l);

/* Accepts NULL. Withdraws the ticket. */
void status_collector_free(struct status_collector *s);

/* Posts the job's ticket, once the admission is open at ADDRESSES. */
void status_collector_post_ticket(struct status_collector *s, const char *addresses);

/* A client's ASK_STATUS, and an agent's STATUS. */
void status_collector_ask(struct status_collector *s, struct asker asker);
void status_collector_take(struct status_collector *s, const qt_msg *msg);
