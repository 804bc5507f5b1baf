/* Which of the job's hosts a caller means. In turn: the allocation's names; what linked agents
 * call themselves, and their addresses; and last the resolver, off the loop and with a deadline. */
#pragma once

#include "node/leader/leader.h"

struct resolver *resolver_new(struct leader *l);
void resolver_free(struct resolver *r);

void resolver_learn(struct resolver *r, unsigned node, const qt_here *here);

/* Answers with RESOLVED, or FAILED with host-not-granted. */
void resolver_answer(struct resolver *r, struct asker asker, const char *name);
