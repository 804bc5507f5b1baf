/* The command's side of the rsh pair: reaches a shepherd that waits for its one connection, and has
 * the daemon start the task. Both qtether-rsh-command and the direct starter are built on it. */
#pragma once

#include "plugin/common/connector.h"
#include "plugin/gridengine/rsh/rsh_message.h"

enum {
    SHEPHERD_WAIT_MS = 60000 /* then it gives up, and Grid Engine kills the job */
};

struct rsh_request {
    struct connector_target target;
    const char *task; /* its spool directory */
    bool shell, wants_input;
    bool unattended; /* the task does not need us: if we are cut off, its status stays its own */
    unsigned refusal_ms; /* for how long to try again a port that refuses or resets */

    /* For a task that gets a terminal. TERM must outlive the client, and may be NULL. */
    const char *term;
    rsh_window window;
};

/* None is called from inside a call below. Any may free the client. */
struct rsh_ops {
    void (*output)(void *arg, unsigned stream, const char *data, size_t len);

    /* Optional: the task runs, and rsh_send_input() may send BYTES more. */
    void (*credit)(void *arg, size_t bytes);

    /* The daemon is not reached yet, and the client goes on trying. */
    void (*trouble)(void *arg, const struct report *r);

    /* The task has ended with STATUS, as in a shell. Call rsh_finish() once its output is safe. */
    void (*exited)(void *arg, int status);

    /* The last event after rsh_finish(). */
    void (*finished)(void *arg);

    /* The last event otherwise. */
    void (*failed)(void *arg, const struct report *r, bool may_pass);

    /* Optional, and without it no task gets one: the task has a terminal. */
    void (*terminal)(void *arg);
};

struct rsh_client;

/* REQUEST is not retained. */
struct rsh_client *rsh_start(struct loop *loop, const struct rsh_request *request,
                             const struct rsh_ops *ops, void *arg);

/* LEN is at most RSH_DATA_MAX, and 0 for end of file. */
void rsh_send_input(struct rsh_client *c, const char *data, size_t len);

/* Before the daemon is reached, a signal cancels the task instead. The client still goes on until
 * it has used up the shepherd's connection, or Grid Engine would kill the job. */
void rsh_send_signal(struct rsh_client *c, int sig);

/* Only for a task that has a terminal. */
void rsh_send_window(struct rsh_client *c, rsh_window window);

/* Nobody reads STREAM any more: the task gets SIGPIPE if it writes there. */
void rsh_close_stream(struct rsh_client *c, unsigned stream);

void rsh_pause_output(struct rsh_client *c, bool paused);

/* Without DELIVERED, a task that exited 0 is accounted as having failed. */
void rsh_finish(struct rsh_client *c, bool delivered);

/* Whether the shepherd is known to have taken its connection, and so waits for no other. */
bool rsh_reached(const struct rsh_client *c);

/* Accepts NULL. A task that has started runs on. */
void rsh_free(struct rsh_client *c);
