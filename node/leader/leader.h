/* The root of a job's tree. It owns the allocation, the steps and the event log, and runs no task.
 */
#pragma once

#include "lib/job/eventlog.h"
#include "node/common/node.h"
#include "node/leader/roster.h"
#include "plugin/common/starter.h"

struct leader {
    /* Set before leader_start(): the node's loop, job, settings and key, and the grant. */
    struct node node;
    struct grant grant;

    struct eventlog *log;
    struct job_recorder *recorder;
    struct memory_watch *memory_watch;
    struct roster *roster;
    struct timer *roster_timer;
    struct master_attempt *master_attempt; /* while one is under way */
    struct resolver *resolver;
    struct script *script;
    struct prelink *ahead;
    struct status_collector *status_collector;
    struct step_table *steps;
    struct buf devices; /* as in qt_hosts */
    struct followers *followers;
    struct guests *guests;
    struct job_hold *hold;
    uint64_t suspended_at, suspended_ms; /* since when, and for how long before that */
    struct second_probe *second_probe;
};

/* SCRIPT is the process whose end is the job's, or 0 for the scheduler's job script. */
void leader_start(struct leader *l, int listener, pid_t script);

/* Also frees the node and the grant. */
void leader_free(struct leader *l);

/* The clock of the roster and the steps. It stands while the job is suspended. */
uint64_t leader_now(const struct leader *l);

/* Sets "command", "ranks" and, once it runs, "hosts" in OBJECT. */
struct step_record;
void leader_describe_step(const struct leader *l, const struct step_record *step, json_t *object);

const char *leader_host_name(const struct leader *l, unsigned node);

/* Whether NODE has several slots, and its agent the memory of only one. */
bool leader_has_one_slot(const struct leader *l, unsigned node);

/* Starts NODE unless it is up or gone, and keeps WATCHER told about it. */
void leader_want(struct leader *l, unsigned node, unsigned watcher);
