/* Which task goes to which host, and when. It does no I/O and reads no clock. */
#pragma once

#include "farm/controller/retry_policy.h"
#include "lib/wire/farm.h"

struct dispatch;

enum host_state {
    HOST_STARTING,
    HOST_READY,
    HOST_RESTING, /* under memory pressure */
    HOST_DOWN
};

/* The owner allocates it, sets the first group, and may read the second. */
struct dispatch_host {
    const char *name;
    unsigned task_slots;      /* the tasks that it runs at once; at least 1 */
    uint64_t ends_at;         /* when its block's time is up, or NEVER */
    uint64_t new_until;       /* a task that starts by then has all of that time */
    bool closed, unreachable; /* either keeps new tasks away, and may change at any time */

    enum host_state state;
    struct host_health *health;
    unsigned count;      /* of its tasks: those beyond TASK_SLOTS wait there */
    bool has_ended_task; /* a task has ended on it */

    /* The rest is private. */
    struct farm_task_list tasks;
    uint64_t usual_us;
    TAILQ_ENTRY(dispatch_host) in_all, in_to_fill;
    bool to_fill;
};

struct dispatch_ops {
    /* The next new task, or NULL; and how many there are. */
    struct farm_task *(*next)(void *arg);
    uint64_t (*waiting)(void *arg);

    void (*send)(void *arg, struct dispatch_host *h, const struct farm_task *t);
};

struct farm_load {
    uint64_t waiting, running;
    uint64_t out;        /* on hosts, whether running or about to */
    unsigned task_slots; /* of the hosts that are ready and not set aside */
    unsigned viable;     /* hosts that are neither down nor set aside */
};

struct dispatch *dispatch_new(const struct farm_options *o, struct retry_policy *policy,
                              const struct dispatch_ops *ops, void *arg);

/* After all hosts were removed. */
void dispatch_free(struct dispatch *d);

/* A host is added as starting. Its tasks are lost when it is removed, starts again or is down. */
void dispatch_add(struct dispatch *d, struct dispatch_host *h);
void dispatch_remove(struct dispatch *d, struct dispatch_host *h, uint64_t now);
void dispatch_change(struct dispatch *d, struct dispatch_host *h, enum host_state state,
                     uint64_t now);

/* The tasks on H are lost, since their block was ended at LIMIT. Unless it is on time, SHARED says
 * that tasks on other hosts counted against it too. */
void dispatch_cut_off(struct dispatch *d, struct dispatch_host *h, const struct block_limit *limit,
                      bool shared, uint64_t now);

/* The task ID on this host, or NULL. */
struct farm_task *dispatch_find(const struct dispatch_host *h, uint64_t id);

/* Each ignores a task that is not on this host. FAULT may be NULL. */
void dispatch_result(struct dispatch *d, struct dispatch_host *h, const qt_result *result,
                     uint64_t now);
void dispatch_returned(struct dispatch *d, struct dispatch_host *h, uint64_t id,
                       const struct report *fault, uint64_t now);

/* Sends what can be sent to the hosts that something has happened to; with ALL, to every host. Call
 * that several times a second. */
void dispatch_assign(struct dispatch *d, bool all, uint64_t now);

/* Whether a task that started now would end before the host's block does. */
bool dispatch_has_time(const struct dispatch *d, const struct dispatch_host *h, uint64_t now);

/* Whether no task waits or is out. Unlike dispatch_load(), it does not visit the hosts. */
bool dispatch_is_empty(const struct dispatch *d);
uint64_t dispatch_out(const struct dispatch *d);

struct farm_load dispatch_load(const struct dispatch *d);

/* Calls NOTE once for each attempt that runs, and was sent before that time. */
void dispatch_note_running(struct dispatch *d, uint64_t sent_before,
                           void (*note)(void *arg, const struct farm_task *t, const char *host),
                           void *arg);

/* When a task last started or ended. */
uint64_t dispatch_last_event(const struct dispatch *d);
