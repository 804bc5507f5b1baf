/* The farm's side of control_protocol.h. */
#pragma once

#include "farm/controller/farm_job.h"

struct control_server;

struct control_server_ops {
    void (*drain)(void *arg);
    void (*stop)(void *arg);
    bool (*is_ending)(void *arg); /* no more tasks start */
};

/* For a farm whose JOURNAL is open as FD. It cannot fail: where the farm cannot listen, the journal
 * says why. Blocks. */
struct control_server *control_server_open(struct farm_core *core, int fd,
                                           const struct control_server_ops *ops, void *arg);

/* These accept NULL. */

/* Has the port opened, soon. Call it once the farm's own job has taken its ports, of which
 * link.ports may allow few. Later calls do nothing. */
void control_server_announce(struct control_server *s);

/* After tasks may have ended, or records been written. */
void control_server_tend(struct control_server *s);

/* Whether the journal on the disk tells other hosts how to call. */
bool control_server_is_announced(const struct control_server *s);

/* Before the journal's last record: nothing is added to it from now on. */
void control_server_fall_silent(struct control_server *s);

void control_server_close(struct control_server *s);
