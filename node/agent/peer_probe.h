/* An agent's answer to ASK_VIEW: it probes a host that another node cannot reach. */
#pragma once

#include "node/common/node.h"

struct witness *witness_new(struct node *n);

/* Accepts NULL. */
void witness_free(struct witness *w);

/* Answers the leader with VIEW. */
void witness_look(struct witness *w, const qt_ask_view *question);
