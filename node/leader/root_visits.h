/* Lets in root's calls from other hosts, as lib/client/root_access.h describes them. */
#pragma once

#include "node/common/node.h"

/* Call it before the loop runs, and before the admission opens its port. VISIT gets each caller
 * that has proved to be root. Returns NULL where MUNGE does not run. */
struct root_visits *root_visits_open(struct node *n, void (*visit)(void *arg, struct conn *c),
                                     void *arg);

/* Accepts NULL. */
void root_visits_close(struct root_visits *v);
