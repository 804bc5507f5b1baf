/* A node's answer to ASK_STATUS. */
#pragma once

#include "plugin/agent/node.h"

void status_answer(struct node *n, struct asker asker);
