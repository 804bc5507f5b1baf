/* What follows from the end of each attempt: for the task, which may be run again, and for the
 * host, which may be set aside. It does no I/O and reads no clock.
 *
 * A host that fails task after task at once is broken, or has met a run of bad tasks. It becomes a
 * suspect and is paused. If another host succeeds with a task from the midst of that run, one of
 * the failed tasks is run there as a probe. Should that succeed too, the suspect is set aside and
 * its failures are run again. Anything else clears it. */
#pragma once

#include "cmd/farm/options.h"
#include "cmd/farm/task.h"
#include "lib/base/report.h"
#include "lib/base/strv.h"

struct conduct;

/* Of a host's name, in whichever block. */
struct standing;

struct conduct_ops {
    void (*ended)(void *arg, const struct task *t, const struct ending *e);

    /* FAULT is NULL unless the host itself could not start a task. */
    void (*set_aside)(void *arg, const char *host, unsigned failures, const struct report *fault);
    void (*taken_back)(void *arg, const char *host);
};

struct tally {
    uint64_t ended[OUTCOMES]; /* tasks, by their last attempt */
    uint64_t again;           /* tasks that wait for another attempt */
    uint64_t alone;           /* ... of those, for a host to themselves */
    uint64_t lost_attempts;
    uint64_t disputed; /* of the failed: those on suspects */
};

struct conduct *conduct_new(const struct farm_options *o, const struct conduct_ops *ops, void *arg);
void conduct_free(struct conduct *c);

/* It lasts as long as C. */
struct standing *conduct_standing(struct conduct *c, const char *host);

/* A host of this name has come (1) or gone (-1). */
void standing_count(struct standing *s, int change);

bool standing_is_aside(const struct standing *s);

/* Whether the last task here failed at once. */
bool standing_is_failing(const struct standing *s);

/* Whether the host may have one more task: a paused one gets a trial now and then. If it gets one,
 * say so. */
bool standing_admits(const struct standing *s, uint64_t now);
void standing_given(struct standing *s, const struct task *t, uint64_t now);

/* These take the task. E's AGAIN is ignored. FAULT may be NULL. */
void conduct_ended(struct conduct *c, struct standing *s, struct task *t, struct ending e,
                   uint64_t now);
void conduct_returned(struct conduct *c, struct standing *s, struct task *t,
                      const struct report *fault, uint64_t now);

/* A task for this host that goes before any new one, or NULL. */
struct task *conduct_next(struct conduct *c, struct standing *s, bool is_idle, bool new_ones_wait,
                          uint64_t now);

/* Clears the suspects that nobody is left to testify against. */
void conduct_review(struct conduct *c);

/* Ends the pause of a host whose trial has lasted, and so has not failed at once. Only for a host
 * that can be heard. */
void conduct_review_trial(struct conduct *c, struct standing *s, uint64_t now);

const struct tally *conduct_tally(const struct conduct *c);

/* Makes every failure final, and returns the status of the first, or 0. */
int conduct_close(struct conduct *c);

/* Appends the names of the hosts that are set aside. */
void conduct_list_aside(const struct conduct *c, struct strv *names);
