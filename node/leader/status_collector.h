/* The leader's answer to `qtether status`: it asks every linked agent, waits briefly, and puts the
 * answers together with what it knows of the hosts that gave none. */
#pragma once

#include "node/leader/leader.h"

struct survey *survey_new(struct leader *l);

/* Accepts NULL. Withdraws the ticket. */
void survey_free(struct survey *s);

/* Posts the job's ticket, once the door is open at ADDRESSES. */
void survey_invite(struct survey *s, const char *addresses);

/* A client's ASK_STATUS, and an agent's STATUS. */
void survey_ask(struct survey *s, struct asker asker);
void survey_take(struct survey *s, const qt_msg *msg);
