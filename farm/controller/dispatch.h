/* Which task goes to which host, and when. It does no I/O and reads no clock. */
#pragma once

#include "farm/controller/packer.h"
#include "farm/controller/retry_policy.h"
#include "lib/wire/farm.h"

struct dispatch;

/* Tasks that only need the farm's usual slots are drawn one by one. The others are placed. */
struct dispatch_ops {
    /* The next new usual task, or NULL; and how many there are. */
    struct farm_task *(*next)(void *arg);
    uint64_t (*waiting)(void *arg);

    void (*send)(void *arg, struct dispatch_host *h, const struct farm_task *t);

    /* Whether there is a next one, and it goes before PLACED. */
    bool (*precedes)(void *arg, const struct farm_task *placed);
};

struct farm_load {
    uint64_t waiting, running;
    uint64_t placed;     /* of those that wait */
    uint64_t out;        /* on hosts, whether running or about to */
    unsigned task_slots; /* of the hosts that are ready and not set aside */
    unsigned slots, busy_slots;
    unsigned viable; /* hosts that are neither down nor set aside */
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

/* Unlike H's COUNT, it has a step only on its first host. */
unsigned dispatch_tasks_sent(const struct dispatch_host *h);

/* Takes a task that is to be placed. */
void dispatch_place(struct dispatch *d, struct farm_task *t);
uint64_t dispatch_placed_waiting(const struct dispatch *d);

/* The placed tasks that wait, as packer_demand() has it. */
size_t dispatch_demand(const struct dispatch *d, struct task_demand **list);

/* How many such tasks the hosts of JOB that are neither down nor closed have room and time for:
 * now, or WHEN_EMPTY. Memory and GPUs that a host has not told yet count as enough. */
uint64_t dispatch_room(const struct dispatch *d, const void *job, const struct task_shape *s,
                       bool when_empty, uint64_t now);

/* Each placed task that waits, and that CHECK fails for, has failed with the words of that. CHECK
 * must pass whatever is no larger than a shape that it passes. */
void dispatch_refuse(struct dispatch *d, task_shape_check *check, void *arg);

/* Dismisses the cancelled tasks that wait here, and gives END each one that is on a host. */
void dispatch_cancel(struct dispatch *d, bool (*is_cancelled)(void *arg, uint64_t id),
                     void (*end)(struct dispatch_host *h, uint64_t id), void *arg);

/* Each ignores a task that is not on this host. FAULT may be NULL. */
void dispatch_result(struct dispatch *d, struct dispatch_host *h, const qt_result *result,
                     uint64_t now);
void dispatch_returned(struct dispatch *d, struct dispatch_host *h, uint64_t id,
                       const struct report *fault, uint64_t now);

/* Before it is returned: other steps of the job hold what the task needs. */
void dispatch_was_taken(struct farm_task *t, uint64_t now);

/* Sends what can be sent to the hosts that something has happened to; with ALL, to every host. Call
 * that several times a second. */
void dispatch_assign(struct dispatch *d, bool all, uint64_t now);

/* Whether a task that started now would end before the host's block does. */
bool dispatch_has_time(const struct dispatch *d, const struct dispatch_host *h, uint64_t now);

/* Whether no task waits or is out. Unlike dispatch_load(), it does not visit the hosts. */
bool dispatch_is_empty(const struct dispatch *d);
uint64_t dispatch_out(const struct dispatch *d);

struct farm_load dispatch_load(const struct dispatch *d);

/* Each task that is on a host. One that RUNS not waits there for a slot. */
void dispatch_visit_out(const struct dispatch *d,
                        void (*visit)(void *arg, const struct farm_task *t, const char *host,
                                      bool runs),
                        void *arg);

/* Calls NOTE once for each attempt that runs, and was sent before that time. */
void dispatch_note_running(struct dispatch *d, uint64_t sent_before,
                           void (*note)(void *arg, const struct farm_task *t, const char *host),
                           void *arg);

/* When a task last started or ended. */
uint64_t dispatch_last_event(const struct dispatch *d);
