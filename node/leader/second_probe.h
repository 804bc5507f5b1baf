/* A second host's view of an execd that cannot be reached. It tells a fault of that host from one
 * of the sender, or of the path between the two. */
#pragma once

#include "node/leader/leader.h"

struct views *views_new(struct leader *l);

/* Accepts NULL. */
void views_free(struct views *v);

/* R is SENDER's report on its start of NODE. Adds to it what a second host saw last, and has one
 * look again, so that the next report says how things stand then. */
void views_sharpen(struct views *v, unsigned sender, unsigned node, struct report *r);

/* A VIEW message. */
void views_learn(struct views *v, const qt_host_news *view);
