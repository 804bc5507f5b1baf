/* A worker on each host of a job, kept going, and the slips to and from them. */
#pragma once

#include "lib/client/client.h"
#include "lib/util/loop.h"
#include "lib/wire/wire.h"

struct crew;

/* None may free the crew. */
struct crew_ops {
    void (*slip)(void *arg, const qt_slip *slip);

    /* Whether the slips so far have yet to leave. Workers' output then waits for crew_resume(). */
    bool (*crowded)(void *arg);

    /* After crew_dismiss(), all workers have exited; or else the job's leader is lost. */
    void (*over)(void *arg);
};

/* Keeps C and HOSTS, which stay the caller's. With FOR_CALLER, the tasks inherit from us as ranks
 * do from qtether run. */
struct crew *crew_new(struct loop *loop, struct client *c, const qt_hosts *hosts, bool for_caller,
                      const struct crew_ops *ops, void *arg);

/* Accepts NULL. */
void crew_free(struct crew *crew);

/* The first BRIEF starts the workers. Any other slip goes to the worker that it names. */
void crew_send(struct crew *crew, const qt_slip *slip);

void crew_resume(struct crew *crew);

/* Ends the workers' input, and with it their tasks. */
void crew_dismiss(struct crew *crew);
