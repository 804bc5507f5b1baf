/* The port forwards of one call of ssh. Two children do the work: the near end of qtether-forward,
 * and a carrier that joins it to the far end, which is a launch. Both end with this process. */
#pragma once

#include "launch/call.h"
#include "launch/launch.h"

struct forwards {
    const char *host;
    pid_t near, carrier;
    int control;
    int signals;
    int ended_by; /* a signal, or 0 */
};

enum forwards_start {
    FORWARDS_READY,
    FORWARDS_DECLINED, /* for the reason in WHY, with nothing changed */
    FORWARDS_FAILED    /* and that was said */
};

/* Returns when the ports are listened on. It forks, so it comes before any thread. After READY, one
 * of the calls below must follow. */
enum forwards_start forwards_start(struct forwards *f, const struct call *call, struct client *c,
                                   const struct resolved_host *place, struct error *why);

/* Serves them until a signal comes or they fail, which it says; or, unless FOR_EVER, until no
 * connection is open. Returns true only for the last. */
bool forwards_serve(struct forwards *f, bool for_ever);

/* At once. The ports on this host are free when it returns. */
void forwards_stop(struct forwards *f);
