#include "lib/util/task_life.h"

#include <signal.h>
#include <sys/wait.h>

#include "lib/util/clock.h"
#include "lib/util/mem.h"

enum {
    LOOK_MS = 50,
    STUCK_LOOK_MS = 2000,
    HOLD_LEAST_MS = 3 /* anything shorter is what output ordinarily costs */
};

void task_life_begin(struct task_life *l, uint64_t now)
{
    l->began_at = now;
    l->held_ms = 0;
    l->held_since = NEVER;
}

enum task_wait task_life_wait(const struct task_life *l)
{
    if (!l->reaped || l->over)
        return TASK_WAITS_FOR_NOTHING;
    if (!l->output_closed && l->ops->has_writer(l->arg))
        return TASK_WAITS_FOR_WRITER;
    return l->ops->has_work && l->ops->has_work(l->arg) ? TASK_WAITS_FOR_WORK
                                                        : TASK_WAITS_FOR_NOTHING;
}

static void note_cut(struct task_life *l, int sig)
{
    if (!l->cut_by && task_life_wait(l))
        l->cut_by = sig;
}

static void warn(struct task_life *l)
{
    if (!l->started || !l->warning)
        return;
    if (l->ops->signal_all(l->arg, l->warning))
        l->ops->signal_all(l->arg, SIGCONT);
    l->warning = 0;
}

void task_life_started(struct task_life *l)
{
    l->started = true;
    warn(l);
}

/* SIG may be 0, for processes that have had their warning. */
bool task_life_end(struct task_life *l, int sig, uint64_t now)
{
    if (l->course != TASK_LEFT_ALONE || l->over)
        return false;
    l->course = TASK_ENDING;
    l->kill_at = now + (sig == SIGKILL ? 0 : TASK_GRACE_MS);
    l->killed |= sig == SIGKILL && !l->reaped;
    l->warning = sig;
    note_cut(l, sig);
    warn(l);
    return true;
}

bool task_life_kill(struct task_life *l, uint64_t now)
{
    if (l->course == TASK_ENDING)
        l->kill_at = MIN(l->kill_at, now);
    return task_life_end(l, SIGKILL, now);
}

void task_life_reaped(struct task_life *l, int status, uint64_t now)
{
    l->reaped = true;
    l->reaped_at = now;
    l->status = status;
    if (status && l->all_or_nothing)
        task_life_end(l, SIGKILL, now);
    else if (status && l->told_to_end && task_life_wait(l))
        task_life_end(l, 0, now);
}

void task_life_output_closed(struct task_life *l)
{
    l->output_closed = true;
}

void task_life_hold(struct task_life *l, uint64_t now)
{
    l->held_since = now;
}

void task_life_release(struct task_life *l, uint64_t now)
{
    if (now - l->held_since >= HOLD_LEAST_MS)
        l->held_ms += now - l->held_since;
    l->held_since = NEVER;
}

bool task_life_signal(struct task_life *l, int sig, uint64_t now)
{
    bool ends =
        sig == SIGHUP || sig == SIGINT || sig == SIGQUIT || sig == SIGTERM || sig == SIGKILL;

    l->killed |= sig == SIGKILL;
    l->told_to_end |= ends;
    return !(ends && task_life_wait(l) && task_life_end(l, sig, now));
}

static void continue_ending(struct task_life *l, uint64_t now)
{
    bool due = now >= l->kill_at;
    bool stuck = now >= l->kill_at + TASK_KILL_PATIENCE_MS;

    if (now < l->look_at)
        return;
    if (due) {
        note_cut(l, SIGKILL);
        l->killed |= !l->reaped;
    }
    l->none_left = !l->started || !l->ops->signal_all(l->arg, due ? SIGKILL : 0);
    if ((l->none_left && l->reaped) || (stuck && l->started && !l->outwaits_stuck)) {
        l->course = TASK_ENDED;
        if (!l->cut_by && task_life_wait(l) == TASK_WAITS_FOR_WRITER)
            l->cut_by = SIGKILL;
        l->ops->stop_output(l->arg);
    } else if (stuck) {
        l->look_at = now + STUCK_LOOK_MS;
    }
}

static uint64_t timeout_at(const struct task_life *l)
{
    return l->timeout_ms ? l->began_at + l->held_ms + l->timeout_ms : NEVER;
}

static uint64_t notice_at(const struct task_life *l)
{
    if (!l->reaped || !l->ops->waiting || l->notices > 1)
        return NEVER;
    return l->reaped_at + (l->notices ? TASK_LONG_WAIT_MS : TASK_SHORT_WAIT_MS);
}

/* The time up to which the task has not been held up by us. */
static uint64_t unheld_until(const struct task_life *l, uint64_t now)
{
    return MIN(now, l->held_since);
}

void task_life_tick(struct task_life *l, uint64_t now)
{
    if (l->over || l->course == TASK_ENDED)
        return;
    if (l->course == TASK_ENDING) {
        continue_ending(l, now);
    } else if (unheld_until(l, now) >= timeout_at(l)) {
        l->timed_out = task_life_end(l, SIGTERM, now);
    } else if (unheld_until(l, now) >= notice_at(l)) {
        enum task_wait what = task_life_wait(l);
        bool is_long = l->notices++;

        if (what)
            l->ops->waiting(l->arg, what, is_long);
    }
}

uint64_t task_life_due(const struct task_life *l, uint64_t now)
{
    /* Tasks that end together look at the same moments, and so can share a table of processes. */
    uint64_t next_look = (now / LOOK_MS + 1) * LOOK_MS;

    if (l->over || l->course == TASK_ENDED)
        return NEVER;
    if (l->course == TASK_ENDING)
        return MAX(next_look, l->look_at);

    uint64_t due = l->held_since == NEVER ? MIN(timeout_at(l), notice_at(l)) : NEVER;
    if (l->reaped && l->output_closed) /* nothing tells us when work ends, and most ends soon */
        due = MIN(due, MIN(next_look, now + 1 + (now - l->reaped_at)));
    return due;
}

bool task_life_is_over(struct task_life *l)
{
    if (!l->over && l->reaped && l->output_closed && l->course != TASK_ENDING)
        l->over = l->course == TASK_ENDED || !task_life_wait(l);
    return l->over;
}

int task_life_status(const struct task_life *l)
{
    return l->status ? l->status : W_EXITCODE(0, l->cut_by);
}
