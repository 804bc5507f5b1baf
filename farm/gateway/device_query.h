/* Answers the farm's ASK_DEVICES. */
#pragma once

#include "lib/client/remote_task.h"

struct device_query;

/* Appends each host's list to LISTS, unless it fails, and then calls TO_FARM with DEVICES. */
struct device_query *device_query_start(struct remote *r, unsigned hosts, struct strv *lists,
                                        void (*to_farm)(void *arg, const qt_farm_msg *farm_msg),
                                        void *arg);

/* Accepts NULL. */
void device_query_free(struct device_query *q);
