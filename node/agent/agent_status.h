/* An agent's answer to ASK_STATUS: its link, its host's memory and its tasks, as one element of
 * "hosts" in `qtether status --json` less what only the leader knows. */
#pragma once

#include "node/common/node.h"

struct status *status_new(struct node *n);

/* Accepts NULL. */
void status_free(struct status *s);

/* Answers within a second, if need be without what /proc would have said. */
void status_answer(struct status *s, struct asker asker);
