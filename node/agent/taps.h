/* Copies of a step's output on this host, for clients that follow it. A follower never holds a rank
 * up: what finds it without credit is counted and left out. */
#pragma once

#include "node/common/node.h"

struct taps *taps_new(struct node *n);
void taps_free(struct taps *all);

/* TAP, TAP_CREDIT or UNTAP. A client has one tap. */
void taps_take(struct taps *all, const qt_msg *msg);

/* CLIENT 0 stands for all of that node's. */
void taps_forget(struct taps *all, unsigned node, unsigned client);

/* Accepts NULL. */
bool taps_want(const struct taps *all, unsigned step);
void taps_copy(struct taps *all, unsigned step, unsigned rank, const qt_output *output);
