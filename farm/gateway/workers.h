/* A worker on each host of a job, kept going, and the farm messages to and from them. */
#pragma once

#include "lib/client/remote_task.h"
#include "lib/job/job.h"
#include "lib/util/loop.h"

struct workers;

/* None may free the workers. */
struct workers_ops {
    void (*farm_msg)(void *arg, const qt_farm_msg *farm_msg);

    /* Whether the farm messages so far have yet to leave. Workers' output then waits for
     * workers_resume(). */
    bool (*crowded)(void *arg);

    /* After workers_dismiss(), all workers have exited; or workers_lose_all() was called. */
    void (*over)(void *arg);
};

/* Keeps R, JOB and HOSTS, which stay the caller's. With FOR_CALLER, the tasks inherit from us as
 * ranks do from qtether run. */
struct workers *workers_new(struct loop *loop, struct remote *r, const struct job *job,
                            const qt_hosts *hosts, bool for_caller, const struct workers_ops *ops,
                            void *arg);

/* Accepts NULL. */
void workers_free(struct workers *workers);

/* The first BRIEF starts the workers, ASK_DEVICES is answered, and an unknown request is sent back.
 * Any other farm message goes to the worker that it names, by way of reservations.h. */
void workers_send(struct workers *workers, const qt_farm_msg *farm_msg);

void workers_resume(struct workers *workers);

/* Ends the workers' input, and with it their tasks. */
void workers_dismiss(struct workers *workers);

/* The connection to the job is over. */
void workers_lose_all(struct workers *workers, const struct report *why);
