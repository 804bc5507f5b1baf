/* A second host's probe of an execd that cannot be reached. It tells a fault of that host from one
 * of the sender, or of the path between the two. */
#pragma once

#include "node/leader/leader.h"

struct second_probe *second_probe_new(struct leader *l);

/* Accepts NULL. */
void second_probe_free(struct second_probe *all);

/* R is SENDER's report on its start of NODE. Adds to it what a second host saw last, and has one
 * look again, so that the next report says how things stand then. */
void second_probe_sharpen(struct second_probe *all, unsigned sender, unsigned node,
                          struct report *r);

/* A PROBED message. */
void second_probe_learn(struct second_probe *all, const qt_host_news *result);
