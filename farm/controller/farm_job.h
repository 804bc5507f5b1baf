/* One job that works for the farm, the one around it or a block: its gateway and its hosts. */
#pragma once

#include "farm/controller/dispatch.h"
#include "farm/controller/recorder.h"
#include "farm/controller/task_table.h"
#include "lib/tree/resumable.h"

/* What the parts of a running farm share. */
struct farm_core {
    const struct farm_options *options;
    struct settings settings;
    struct loop *loop;
    struct task_table *tasks;
    struct recorder *recorder;
    struct retry_policy *retry_policy;
    struct dispatch *dispatch;
    qt_brief brief;
    LIST_HEAD(, farm_job) farm_jobs;
    uint64_t lingerers;    /* tasks that have long waited for what they left behind */
    uint64_t held_up;      /* ... or for other steps */
    bool needs_gpus;       /* some task does */
    bool paused;           /* output waits, so the jobs are not read */
    struct timer *advance; /* fire it after anything that may let a task start or the farm end */
    struct timer *tick;    /* looks at everything, several times a second */
};

/* What a host last said of its tasks. */
struct host_activity {
    bool asked, answered;
    unsigned running, blocked, stopped;
    uint64_t oldest, oldest_ms;
    uint64_t stuck, stuck_ms; /* one that is blocked, or else stopped */
    char waits_for[160];
};

struct farm_host {
    struct dispatch_host host; /* first, for the dispatcher's callbacks */
    struct farm_job *farm_job;
    unsigned node, life, slots;
    uint64_t died_at;  /* NEVER, unless its tasks wait for word on whether the block lives */
    char trouble[200]; /* why it is resting, down or silent, or empty */
    struct host_activity activity;
};

/* Raises the slots, GPUs and memory of MOST to at least H's. */
static inline void farm_host_raise_most(const struct farm_host *h, struct host_amounts *most)
{
    most->slots = MAX(most->slots, h->slots);
    most->gpus = MAX(most->gpus, h->host.gpus);
    most->memory = MAX(most->memory, h->host.memory);
}

/* For reading only, but that a block's owner sets the second group before it attaches it. */
struct farm_job {
    LIST_ENTRY(farm_job) entry;
    struct farm_core *core;
    struct resumable *resumable;
    uint64_t time_ms; /* its job's limit, or NEVER */

    uint64_t granted_a_slot; /* the memory that was asked for its tasks, or 0 */
    bool is_for_gpus;

    bool introduced; /* its gateway has told what follows */
    char job[64];
    uint64_t memory_a_slot;  /* the scheduler's limit in bytes, or 0 */
    struct farm_host *hosts; /* the hosts that can hold a task */
    unsigned count;
    bool asked_for_gpus, told_gpus;
    char why_no_gpus[400]; /* or empty */

    uint64_t broken_at; /* NEVER while it is connected */
    char why_broken[64];
    bool left, failed;
};

/* The caller attaches a connection. A block has a TIME_MS other than NEVER. */
struct farm_job *farm_job_new(struct farm_core *core, uint64_t time_ms);

/* Its tasks are lost. Accepts NULL. */
void farm_job_free(struct farm_job *j);

void farm_job_attach(struct farm_job *j, struct conn *c);
void farm_job_attach_socket(struct farm_job *j, int fd);

/* Whether its time was up when we last heard of it. */
bool farm_job_has_expired(const struct farm_job *j);

/* Loses the tasks on HOST, or for NULL on all hosts, to a limit other than that on time. */
void farm_job_cut_off(struct farm_job *j, const struct farm_host *host,
                      const struct block_limit *limit);

/* Several times a second. */
void farm_job_tend(struct farm_job *j);

/* Gives it no more tasks. */
void farm_job_close(struct farm_job *j);

/* Sends RECALL, STOP or INQUIRE to each host that has tasks. */
void farm_job_tell(struct farm_job *j, qt_farm_msg_type type);

/* Has it find its GPUs, if a task needs any. */
void farm_job_ask_for_gpus(struct farm_job *j);
