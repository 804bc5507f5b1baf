/* Which GPUs the job was granted on each host. The first step that needs them finds out, by a task
 * on every host, and the leader keeps the answer. */
#pragma once

#include "lib/client/client.h"
#include "lib/util/json.h"

struct device_census;

/* Unless it is over at once, OVER is called when it is, and may not free it. */
struct device_census *device_census_start(struct remote *r, const qt_hosts *hosts,
                                          void (*over)(void *arg), void *arg);
bool device_census_is_over(const struct device_census *c);

/* Then this appends each host's list, as in device_list.h. */
int device_census_result(const struct device_census *c, struct strv *lists, struct error *err);

/* Accepts NULL. */
void device_census_free(struct device_census *c);

/* All of that in one. It blocks. */
int job_devices_learn(struct client *c, const qt_hosts *hosts, struct strv *lists,
                      struct error *err);

/* Appends the list of HOST, which said OWN. The master host said MASTERS, in a job of HOST_COUNT.
 * Fails if what is there cannot be shown to be the scheduler's grant for that host. */
int job_devices_judge(const char *host, const json_t *own, const json_t *masters,
                      unsigned host_count, struct buf *list, struct error *err);
