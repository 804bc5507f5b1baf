/* The slots and devices of the tasks that the farm has placed. They are taken from the job's leader
 * before a RUN goes to its worker, and given back before the answer goes to the farm. */
#pragma once

#include "lib/client/remote_task.h"
#include "lib/job/job.h"
#include "lib/util/loop.h"

struct reservations;

struct reservations_ops {
    void (*to_worker)(void *arg, const qt_farm_msg *farm_msg);
    void (*to_farm)(void *arg, const qt_farm_msg *farm_msg);
};

/* Keeps R, JOB, and each host's list of DEVICES, which is empty until those are known. */
struct reservations *reservations_new(struct loop *loop, struct remote *r, const struct job *job,
                                      unsigned hosts, const struct strv *devices,
                                      const struct reservations_ops *ops, void *arg);
void reservations_free(struct reservations *all);

/* Before any other message. */
void reservations_brief(struct reservations *all, const qt_brief *brief);

/* Every message for a worker that lives, and from one. They are passed on, now or later. */
void reservations_from_farm(struct reservations *all, const qt_farm_msg *farm_msg);
void reservations_from_worker(struct reservations *all, const qt_farm_msg *farm_msg);

/* Nothing more goes to that node's worker, or is said of its tasks. */
void reservations_lose_worker(struct reservations *all, unsigned node);

/* Returns all tasks that wait for the leader. */
void reservations_recall_all(struct reservations *all);
