/* An agent's answer to ASK_STATUS: its link, its host's memory and its tasks, as one element of
 * "hosts" in `qtether status --json` less what only the leader knows. */
#pragma once

#include "node/agent/tasks.h"

struct agent_status *agent_status_new(struct node *n, const struct tasks *tasks);

/* Accepts NULL. */
void agent_status_free(struct agent_status *s);

/* Answers within a second, if need be without what /proc would have said. */
void agent_status_answer(struct agent_status *s, struct asker asker);
