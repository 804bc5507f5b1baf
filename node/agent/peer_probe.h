/* An agent's answer to PROBE: it probes a host that another node cannot reach. */
#pragma once

#include "node/common/node.h"

struct peer_probe *peer_probe_new(struct node *n);

/* Accepts NULL. */
void peer_probe_free(struct peer_probe *all);

/* Answers the leader with PROBED. */
void peer_probe_start(struct peer_probe *all, const qt_probe *question);
