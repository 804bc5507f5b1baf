/* Which GPUs the job was granted on each host. The first step that needs them finds out, by a task
 * on every host, and the leader keeps the answer. */
#pragma once

#include "lib/client/client.h"
#include "lib/util/json.h"

/* Appends each host's list, as in device_list.h. It blocks. */
int job_devices_learn(struct client *c, const qt_hosts *hosts, struct strv *lists,
                      struct error *err);

/* Appends the list of HOST, which said OWN. The master host said MASTERS, in a job of HOST_COUNT.
 * Fails if what is there cannot be shown to be the scheduler's grant for that host. */
int job_devices_judge(const char *host, const json_t *own, const json_t *masters,
                      unsigned host_count, struct buf *list, struct error *err);
