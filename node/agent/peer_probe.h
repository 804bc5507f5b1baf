/* An agent's answer to ASK_VIEW: it probes a host that another node cannot reach. */
#pragma once

#include "node/common/node.h"

struct peer_probe *peer_probe_new(struct node *n);

/* Accepts NULL. */
void peer_probe_free(struct peer_probe *w);

/* Answers the leader with VIEW. */
void peer_probe_look(struct peer_probe *w, const qt_ask_view *question);
