/* Which hosts get tasks, judged from how tasks end on them. It does no I/O and reads no clock.
 *
 * A host that fails task after task at once is broken, or has met a run of bad tasks. Running one
 * of those again would not tell which, since a first attempt can change what a second does. So the
 * host is paused as a suspect, and gets a new task as a trial each time that more of the later
 * tasks have succeeded elsewhere. It is set aside if it fails several while such failures are rare
 * elsewhere. Any task of its own that does not fail at once clears it. */
#pragma once

#include "farm/controller/farm_task.h"
#include "lib/job/report.h"
#include "lib/util/strv.h"

struct health_table;

/* Of a host's name, in whichever block. */
struct host_health;

struct health_table_ops {
    /* FAULT is NULL unless the host itself could not start a task. */
    void (*set_aside)(void *arg, const char *host, unsigned failures, const struct report *fault);
    void (*taken_back)(void *arg, const char *host);
};

struct health_table *health_table_new(const struct health_table_ops *ops, void *arg);
void health_table_free(struct health_table *h);

/* It lasts as long as H. */
struct host_health *health_table_host(struct health_table *h, const char *host);

/* Clears the suspects that no working host is left to be compared with. */
void health_table_review(struct health_table *h);

/* Whether a suspect waits for the outcome of tasks that are yet to be sent. */
bool health_table_wants_news(const struct health_table *h);

/* Appends the names of the hosts that are set aside. */
void health_table_list_aside(const struct health_table *h, struct strv *names);

const char *host_health_name(const struct host_health *s);

/* A host of this name has come (1) or gone (-1). */
void host_health_count(struct host_health *s, int change);

bool host_health_is_aside(const struct host_health *s);

/* ... because it could not start a task. */
bool host_health_is_faulty(const struct host_health *s);

/* The failures in a row for which it is paused as a suspect, or 0. */
unsigned host_health_suspicion(const struct host_health *s);

/* Whether it is paused, or the last task here failed at once. */
bool host_health_is_failing(const struct host_health *s);

/* Whether the host may have one more task: a paused one gets a trial now and then. If it gets one,
 * say so. */
bool host_health_admits(const struct host_health *s, uint64_t now);
void host_health_given(struct host_health *s, const struct farm_task *t, uint64_t now);

/* Whether T, which has failed before, should rather wait for another host. */
bool host_health_shuns(const struct host_health *s, const struct farm_task *t, uint64_t now);

/* Before T counts the attempt. FAULT may be NULL. */
void host_health_ended(struct host_health *s, const struct farm_task *t,
                       const struct attempt_end *e, uint64_t now);
void host_health_returned(struct host_health *s, const struct farm_task *t,
                          const struct report *fault, uint64_t now);

/* T is still running here, on a host that can be heard. */
void host_health_running(struct host_health *s, const struct farm_task *t, uint64_t now);
