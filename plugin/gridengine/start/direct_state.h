/* The direct starter's decisions: which shepherd's call to follow, how long to wait for one, and
 * what its absence means. It does no I/O and reads no clock.
 *
 *   CONNECTING -> ASKED -> ACCEPTED -> FOLLOWING    a call may overtake execd's answer
 *
 * Each but ACCEPTED can end in failed(); that one only through a call from the wrong host. An
 * accepted task is waited for to the end, since another request would only add another shepherd. */
#pragma once

#include "plugin/common/starter.h"
#include "plugin/gridengine/start/commlib.h"

enum {
    DIRECT_LOST_ANSWER_MS = 2500, /* for the call of a task that may have started all the same */
    DIRECT_SILENCE_MS = 15000,    /* an execd that is just starting drops requests unanswered */
    DIRECT_BUSY_MS =
        100, /* for a handshake, which takes an execd with a core to itself about 2 ms */
    DIRECT_BUSY_ANSWER_MS = 500, /* for the answer to a task request */
    DIRECT_LOOK_AGAIN_MS = 2000
};

struct direct_state_ops {
    /* Replaces the time for direct_state_wake(). NEVER cancels. */
    void (*wake_in)(void *arg, uint64_t delay_ms);

    /* Greets execd on a new connection, for direct_state_probed(). */
    void (*probe)(void *arg);

    /* A shepherd that waits gets one of these two, or Grid Engine would kill the job. */
    void (*follow)(void *arg, const struct commlib_call *call);
    void (*dismiss)(void *arg, unsigned port);

    /* Adds to R the STEP, and what is known of the connection to execd. */
    void (*describe)(void *arg, struct report *r, const char *step);

    /* As in struct start_events. These two may free the state. */
    void (*trouble)(void *arg, const struct report *r);
    void (*failed)(void *arg, const struct report *r, bool may_pass);
};

/* The owner sets the first four, and zeroes the rest. */
struct direct_state {
    const struct direct_state_ops *ops;
    void *arg;
    const struct start_request *request;
    const struct connector_target *execd;

    enum {
        DIRECT_CONNECTING,
        DIRECT_ASKED,
        DIRECT_ACCEPTED,
        DIRECT_FOLLOWING
    } phase;
    uint64_t asked_at;
    char callback[128];
    char task[COMMLIB_NAME_MAX];
    struct report lost; /* why the answer did not come; else its host is empty */
    bool probing, probed;
    uint64_t slowest_ms; /* of execd's answers that took too long; else 0 */
    bool may_call;       /* our request is out, and was not refused */
    bool other_calls; /* the call that we follow was not the only one, so it may be a stranger's */
};

/* The request is out, and names CALLBACK, an ADDRESS:PORT. */
void direct_state_asked(struct direct_state *s, const char *callback, uint64_t now_ms);

/* As in struct execd_ops. */
void direct_state_answered(struct direct_state *s, const char *task, uint64_t now_ms);
void direct_state_execd_slow(struct direct_state *s, const struct report *r);
void direct_state_execd_failed(struct direct_state *s, const struct report *r, bool may_pass);

/* CALL is READY, FAILED or BUILTIN, and may be anyone's. */
void direct_state_called(struct direct_state *s, const struct commlib_call *call);

void direct_state_wake(struct direct_state *s, uint64_t now_ms);
void direct_state_probed(struct direct_state *s, const struct probe_result *result);

/* Following the call has failed. */
void direct_state_session_failed(struct direct_state *s, const struct report *r, bool may_pass);
