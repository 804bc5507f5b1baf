/* How an agent first gets onto a host. A starter makes one attempt to run a command there.
 * Retries, the deadline and the keys belong to its caller, agent_start.c. */
#pragma once

#include "lib/job/job.h"
#include "lib/job/report.h"
#include "lib/job/settings.h"
#include "lib/util/loop.h"

/* Everything here stays valid until the attempt is freed. */
struct start_request {
    struct loop *loop;
    const struct job *job;
    const struct settings *settings;
    const char *from; /* this host, as the allocation names it */
    const char *host;
    unsigned place;    /* from struct grant */
    char *const *argv; /* the keeper's command: no secret, and under 900 bytes */
    unsigned attempt;  /* from 1 */
};

/* None is called from inside start(). Any may free the attempt. */
struct start_events {
    /* The command's stdout and stderr: lines for agent_start.c, or a shell's complaint. */
    void (*output)(void *arg, const char *data, size_t len);

    /* Something is wrong, but this attempt may yet succeed. Shown at once, and the final report
     * if nothing better follows before the deadline. */
    void (*trouble)(void *arg, const struct report *r);

    /* The last event, if the command was not run or it cannot be told whether it was. RETRY says
     * that another attempt is safe and that the cause can pass. Ignored once the agent has linked.
     */
    void (*failed)(void *arg, const struct report *r, bool retry);

    /* The last event otherwise: the scheduler's task is over, with this status as in a shell. */
    void (*ended)(void *arg, int status);
};

struct starter {
    /* Returns the attempt. */
    void *(*start)(const struct start_request *request, const struct start_events *events,
                   void *arg);

    /* Optional: the agent has linked, so the first hop may be let go where that is safe. The last
     * event is still wanted: the end of the job waits a little for it. */
    void (*linked)(void *attempt);

    /* At any time. It must not do what would make the scheduler kill the job. */
    void (*free)(void *attempt);
};
