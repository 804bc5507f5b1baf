/* One connection to a Grid Engine execd. It never blocks, and it knows at which step it is, so
 * each failure is a report with its cause. Nothing is started until execd_submit(). */
#pragma once

#include "plugin/common/connector.h"
#include "plugin/gridengine/start/commlib.h"
#include "plugin/gridengine/start/execd_auth.h"

enum execd_flags {
    EXECD_TAKE_TURNS = 1, /* pass the connect limit first */
    EXECD_ASK_NAME = 2    /* only learn execd's name for its address; execd logs this as an error */
};

/* None is called from inside a call below. Any may free the connection. */
struct execd_ops {
    /* The handshake has passed: call execd_submit() or execd_close(). With EXECD_ASK_NAME it is
     * the last event. */
    void (*ready)(void *arg);

    /* The last event after execd_submit(). TASK is the task's id, or NULL for a refusal. */
    void (*answered)(void *arg, const char *task);

    /* The last event after execd_close(). */
    void (*closed)(void *arg);

    /* execd or the resolver is silent, and the wait goes on: a new connection would only fill the
     * backlog of a stalled execd. The deadline is the owner's. */
    void (*slow)(void *arg, const struct report *r);

    /* The last event otherwise. R->task is TASK_UNKNOWN if the request may have arrived. */
    void (*failed)(void *arg, const struct report *r, bool may_pass);
};

struct execd;

/* $SGE_EXECD_PORT, or else the service sge_execd, or else 6445. May block. */
unsigned execd_port(void);

/* TARGET->from must be Grid Engine's name for this host. SENDER is needed for execd_submit() and is
 * otherwise NULL; only with it is execd's certificate checked. It is not retained. */
struct execd *execd_open(struct loop *loop, const struct connector_target *target,
                         const struct execd_sender *sender, unsigned flags,
                         const struct execd_ops *ops, void *arg);

/* Asks for TASK, in a message that fills a packet. TASK is not retained. */
void execd_submit(struct execd *x, const struct commlib_task *task);

/* Says goodbye, with FULL_SIZE in a message that fills a packet. */
void execd_close(struct execd *x, bool full_size);

/* After ready(): the target with its address, the socket, and the answer to EXECD_ASK_NAME, which
 * is empty if execd gave none. The socket is -1 once the connection is over. */
const struct connector_target *execd_target(const struct execd *x);
int execd_fd(const struct execd *x);
const char *execd_name(const struct execd *x);

/* Accepts NULL. A request that execd has not acknowledged is not sent again afterwards. */
void execd_free(struct execd *x);
