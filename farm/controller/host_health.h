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

struct host_health;

/* Of a host's name, in whichever block. */
struct standing;

struct host_health_ops {
    /* FAULT is NULL unless the host itself could not start a task. */
    void (*set_aside)(void *arg, const char *host, unsigned failures, const struct report *fault);
    void (*taken_back)(void *arg, const char *host);
};

struct host_health *host_health_new(const struct host_health_ops *ops, void *arg);
void host_health_free(struct host_health *h);

/* It lasts as long as H. */
struct standing *host_health_standing(struct host_health *h, const char *host);

/* Clears the suspects that no working host is left to be compared with. */
void host_health_review(struct host_health *h);

/* Whether a suspect waits for the outcome of tasks that are yet to be sent. */
bool host_health_wants_news(const struct host_health *h);

/* Appends the names of the hosts that are set aside. */
void host_health_list_aside(const struct host_health *h, struct strv *names);

const char *standing_name(const struct standing *s);

/* A host of this name has come (1) or gone (-1). */
void standing_count(struct standing *s, int change);

bool standing_is_aside(const struct standing *s);

/* The failures in a row for which it is paused as a suspect, or 0. */
unsigned standing_suspicion(const struct standing *s);

/* Whether it is paused, or the last task here failed at once. */
bool standing_is_failing(const struct standing *s);

/* Whether the host may have one more task: a paused one gets a trial now and then. If it gets one,
 * say so. */
bool standing_admits(const struct standing *s, uint64_t now);
void standing_given(struct standing *s, const struct task *t, uint64_t now);

/* Whether T, which has failed before, should rather wait for another host. */
bool standing_shuns(const struct standing *s, const struct task *t, uint64_t now);

/* Before T counts the attempt. FAULT may be NULL. */
void standing_ended(struct standing *s, const struct task *t, const struct ending *e, uint64_t now);
void standing_returned(struct standing *s, const struct task *t, const struct report *fault,
                       uint64_t now);

/* T is still running here, on a host that can be heard. */
void standing_running(struct standing *s, const struct task *t, uint64_t now);
