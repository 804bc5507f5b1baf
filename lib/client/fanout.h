/* One helper program on each of many hosts, and the step messages (proto.x) to and from them.
 *
 * It follows the job's tree: the helper of a host with members below it is sent BRANCHES, and does
 * the same for those. So a step message for every node crosses each link once. It does no I/O of
 * its own. */
#pragma once

#include "lib/client/remote_task.h"

enum {
    FANOUT_BACKLOG_MAX = 1 << 20
};

struct fanout;

/* Starts BRANCHES->helper on each member, with its node and host as arguments. Members ascend by
 * node, and are copied. ARRIVED gets each step message from a helper, and TROUBLE for each that is
 * lost or was never started, with the report on the host at fault. It may not destroy the fanout.
 */
struct fanout *fanout_create(struct remote *r, const qt_branches *branches,
                             void (*arrived)(void *arg, const qt_step_msg *step_msg), void *arg);

/* Accepts NULL. */
void fanout_destroy(struct fanout *f);

/* The caller bounds what is queued: a steady sender waits while the backlog is over the maximum. */
void fanout_send(struct fanout *f, const qt_step_msg *step_msg);
size_t fanout_backlog(const struct fanout *f);

/* Ends the helpers' input, after what is queued. It is done when they have all exited.
 * Both accept NULL. */
void fanout_close(struct fanout *f);
bool fanout_done(const struct fanout *f);
