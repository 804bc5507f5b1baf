#include "cmd/farm/conduct.h"

#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"

enum {
    AT_ONCE_US = 2000000,
    STREAK_OF_A_NEW_HOST = 5,
    STREAK_OF_A_GOOD_HOST = 20,
    DOUBLINGS_MAX = 7, /* of those, one for each false suspicion */
    LOSSES_MAX = 4,    /* so that a task which kills its host does not kill them all */
    AVOID_MS = 2000,   /* a retry waits this long for another host */
    SEARCH_MAX = 64,

    /* Until a paused host is tried with one task. */
    SUSPECT_TRIAL_MS = 5000,
    FAULT_TRIAL_MS = 10000,
    ASIDE_TRIAL_MS = 300000,
    TRIAL_MAX_MS = 3600000,
    TRIAL_PASSED_MS = 10000, /* well over AT_ONCE_US, since a result takes time to arrive */
};

enum state {
    GOOD,
    SUSPECT,
    ASIDE
};

struct standing {
    char *name; /* first, for compare_names() */
    LIST_ENTRY(standing) in_all, in_suspects;
    enum state state;
    int present;
    bool tried, has_succeeded, failing;
    unsigned doublings;
    uint64_t trial_at, trial_ms;
    const struct task *trial; /* the one under way */

    /* The present run of failures. */
    unsigned streak, held_count, blamed_by;
    struct tasks held;    /* those that have no retry left */
    uint64_t least, most; /* of their ids */
    uint64_t passed_over; /* the least id after LEAST that succeeded elsewhere */
};

struct conduct {
    const struct farm_options *options;
    const struct conduct_ops *ops;
    void *arg;
    void *by_name;
    LIST_HEAD(, standing) all, suspects;
    unsigned names;
    struct tasks again, alone;
    struct tally tally;
    uint64_t failures_seen, first_order;
    unsigned first_status;
};

static void blame(struct task *t, struct standing *s)
{
    if (t->blames)
        t->blames->blamed_by--;
    t->blames = s;
    if (s)
        s->blamed_by++;
}

static void retire(struct conduct *c, struct task *t)
{
    if (t->status && t->order < c->first_order) {
        c->first_order = t->order;
        c->first_status = t->status;
    }
    blame(t, NULL);
    free(t);
}

static void run_again(struct conduct *c, struct task *t)
{
    struct tasks *queue = t->alone ? &c->alone : &c->again;

    TAILQ_INSERT_TAIL(queue, t, entry);
    c->tally.again++;
    c->tally.alone += t->alone;
}

static struct task *take_held(struct conduct *c, struct standing *s)
{
    struct task *t = TAILQ_FIRST(&s->held);

    TAILQ_REMOVE(&s->held, t, entry); // NOLINT(clang-analyzer-unix.Malloc): it was unlinked first
    s->held_count--;
    c->tally.disputed -= s->state == SUSPECT;
    return t;
}

static struct task *forgive_one(struct conduct *c, struct standing *s)
{
    struct task *t = take_held(c, s);

    c->tally.ended[OUTCOME_FAILED]--;
    t->failures--;
    t->status = 0;
    return t;
}

static void change_state(struct conduct *c, struct standing *s, enum state state)
{
    if (s->state == SUSPECT) {
        LIST_REMOVE(s, in_suspects);
        c->tally.disputed -= s->held_count;
    }
    s->state = state;
    s->trial = NULL;
    if (state == SUSPECT) {
        LIST_INSERT_HEAD(&c->suspects, s, in_suspects);
        c->tally.disputed += s->held_count;
    }
}

/* The failures were the tasks' own. */
static void end_streak(struct conduct *c, struct standing *s)
{
    while (s->held_count)
        retire(c, take_held(c, s));
    if (s->state == SUSPECT)
        change_state(c, s, GOOD);
    s->streak = 0;
}

static void acquit(struct conduct *c, struct standing *suspect)
{
    suspect->doublings = MIN(suspect->doublings + 1, DOUBLINGS_MAX);
    end_streak(c, suspect);
}

static void take_back(struct conduct *c, struct standing *s)
{
    change_state(c, s, GOOD);
    c->ops->taken_back(c->arg, s->name);
}

static void set_aside(struct conduct *c, struct standing *s, const struct report *fault,
                      uint64_t now)
{
    while (s->held_count)
        run_again(c, forgive_one(c, s));
    change_state(c, s, ASIDE);
    s->trial_ms = fault ? FAULT_TRIAL_MS : ASIDE_TRIAL_MS;
    s->trial_at = now + s->trial_ms;
    c->ops->set_aside(c->arg, s->name, s->streak, fault);
    s->streak = 0;
}

static bool has_witness(const struct conduct *c)
{
    const struct standing *s;

    LIST_FOREACH (s, &c->all, in_all)
        if (s->present && s->state == GOOD && !s->failing)
            return true;
    return false;
}

/* Whether its last task shows that it works. */
static bool is_sound(const struct standing *s)
{
    return s->state == GOOD && s->tried && !s->failing;
}

static void note_success(struct conduct *c, struct standing *s, struct task *t, uint64_t now)
{
    struct standing *suspect;

    if (t->blames && t->blames != s && t->blames->state == SUSPECT &&
        (t->is_probe || t->blames->passed_over < t->blames->most))
        set_aside(c, t->blames, NULL, now);
    if (s->state == ASIDE)
        take_back(c, s);
    s->has_succeeded = true;
    LIST_FOREACH (suspect, &c->suspects, in_suspects) {
        if (t->id > suspect->least && t->id < suspect->passed_over) {
            suspect->trial_at = suspect->passed_over == NEVER ? now : suspect->trial_at;
            suspect->passed_over = t->id;
        }
    }
}

static void lengthen_streak(struct conduct *c, struct standing *s, uint64_t id, uint64_t now)
{
    unsigned patience = s->has_succeeded ? STREAK_OF_A_GOOD_HOST : STREAK_OF_A_NEW_HOST;

    s->least = s->streak ? MIN(s->least, id) : id;
    s->most = s->streak ? MAX(s->most, id) : id;
    if (++s->streak < patience << s->doublings || s->state != GOOD)
        return;
    if (!has_witness(c)) {
        end_streak(c, s);
        return;
    }
    change_state(c, s, SUSPECT);
    s->passed_over = NEVER;
    s->trial_ms = SUSPECT_TRIAL_MS;
    s->trial_at = now + s->trial_ms;
}

static void announce(struct conduct *c, struct task *t, const struct ending *e)
{
    c->ops->ended(c->arg, t, e);
    if (e->again) {
        run_again(c, t);
        return;
    }
    c->tally.ended[e->outcome]++;
    t->order = c->failures_seen++;
    t->status = e->outcome == OUTCOME_LOST        ? EXIT_QTETHER
                : e->outcome == OUTCOME_TIMED_OUT ? EXIT_SIGNAL_BASE + SIGTERM
                : e->outcome == OUTCOME_FAILED    ? e->status
                                                  : 0;
}

/* A failure on a host that may be broken too says nothing for a suspect. */
static void take_failure(struct conduct *c, struct standing *s, struct task *t, struct ending *e,
                         bool was_sound, uint64_t now)
{
    struct standing *blamed = t->blames;
    bool elsewhere = blamed && blamed != s && s->state == GOOD;
    bool refuted = elsewhere && t->is_probe;
    uint64_t id = t->id;

    if (elsewhere && blamed->state == SUSPECT && (refuted || was_sound || !s->failing))
        acquit(c, blamed);
    blame(t, s->failing ? s : NULL);
    t->failed_at = now;
    t->is_probe = false;
    e->again = (s->failing && s->state == ASIDE) || ++t->failures <= c->options->retries;
    announce(c, t, e);
    if (!e->again && s->failing && !refuted) {
        TAILQ_INSERT_TAIL(&s->held, t, entry);
        s->held_count++;
        c->tally.disputed += s->state == SUSPECT;
    } else if (!e->again) {
        retire(c, t);
    }
    if (s->failing && s->state != ASIDE)
        lengthen_streak(c, s, id, now);
}

void conduct_ended(struct conduct *c, struct standing *s, struct task *t, struct ending e,
                   uint64_t now)
{
    bool says_nothing = e.outcome == OUTCOME_LOST || e.outcome == OUTCOME_STOPPED;
    bool was_sound = is_sound(s);

    s->trial = s->trial == t ? NULL : s->trial;
    t->attempts++;
    e.host = s->name;
    if (!says_nothing) {
        s->tried = true;
        s->failing = e.outcome == OUTCOME_FAILED && e.run_us < AT_ONCE_US;
        if (!s->failing)
            end_streak(c, s);
    }
    if (e.outcome == OUTCOME_FAILED || e.outcome == OUTCOME_TIMED_OUT) {
        take_failure(c, s, t, &e, was_sound, now);
        return;
    }
    if (e.outcome == OUTCOME_SUCCEEDED)
        note_success(c, s, t, now);
    c->tally.lost_attempts += e.outcome == OUTCOME_LOST;
    e.again = e.outcome == OUTCOME_LOST && ++t->losses < LOSSES_MAX;
    t->alone = t->losses == LOSSES_MAX - 1 && !e.expired;
    announce(c, t, &e);
    if (!e.again)
        retire(c, t);
}

void conduct_returned(struct conduct *c, struct standing *s, struct task *t,
                      const struct report *fault, uint64_t now)
{
    s->trial = s->trial == t ? NULL : s->trial;
    run_again(c, t);
    if (fault && s->state != ASIDE)
        set_aside(c, s, fault, now);
}

static struct task *find_probe(struct conduct *c, const struct standing *s, bool new_ones_wait)
{
    struct standing *suspect;

    if (!is_sound(s))
        return NULL;
    LIST_FOREACH (suspect, &c->suspects, in_suspects) {
        bool none_under_way = suspect->held_count && suspect->blamed_by == suspect->held_count;

        if (none_under_way && (suspect->passed_over < suspect->most || !new_ones_wait)) {
            struct task *t = forgive_one(c, suspect);

            t->is_probe = true;
            return t;
        }
    }
    return NULL;
}

struct task *conduct_next(struct conduct *c, struct standing *s, bool is_idle, bool new_ones_wait,
                          uint64_t now)
{
    struct task *t = TAILQ_FIRST(&c->alone);

    if (t && is_idle) {
        TAILQ_REMOVE(&c->alone, t, entry);
        c->tally.again--;
        c->tally.alone--;
        return t;
    }
    t = TAILQ_FIRST(&c->again);
    for (unsigned i = 0; t && i < SEARCH_MAX; i++, t = TAILQ_NEXT(t, entry)) {
        if (t->blames != s || now >= t->failed_at + AVOID_MS || c->names == 1) {
            TAILQ_REMOVE(&c->again, t, entry);
            c->tally.again--;
            return t;
        }
    }
    return find_probe(c, s, new_ones_wait);
}

void conduct_review(struct conduct *c)
{
    bool witnessed = LIST_EMPTY(&c->suspects) || has_witness(c);

    for (struct standing *s = LIST_FIRST(&c->suspects), *next; s; s = next) {
        next = LIST_NEXT(s, in_suspects);
        if (!witnessed)
            end_streak(c, s);
    }
}

void conduct_review_trial(struct conduct *c, struct standing *s, uint64_t now)
{
    if (!s->trial || now < s->trial->sent_at + TRIAL_PASSED_MS)
        return;
    s->failing = false;
    if (s->state == ASIDE)
        take_back(c, s);
    else
        acquit(c, s);
}

bool standing_admits(const struct standing *s, uint64_t now)
{
    return s->state == GOOD || (!s->trial && now >= s->trial_at);
}

void standing_given(struct standing *s, const struct task *t, uint64_t now)
{
    if (s->state == GOOD)
        return;
    s->trial = t;
    if (s->state == ASIDE)
        s->trial_ms = MIN(s->trial_ms * 2, TRIAL_MAX_MS);
    s->trial_at = now + s->trial_ms;
}

void standing_count(struct standing *s, int change)
{
    s->present += change;
}

bool standing_is_aside(const struct standing *s)
{
    return s->state == ASIDE;
}

bool standing_is_failing(const struct standing *s)
{
    return s->failing || s->state != GOOD;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct standing *conduct_standing(struct conduct *c, const char *host)
{
    struct standing **found = tfind(&host, &c->by_name, compare_names);

    if (found)
        return *found;

    struct standing *s = xcalloc(1, sizeof *s);
    s->name = xstrdup(host);
    TAILQ_INIT(&s->held);
    LIST_INSERT_HEAD(&c->all, s, in_all);
    xcheck(tsearch(s, &c->by_name, compare_names));
    c->names++;
    return s;
}

const struct tally *conduct_tally(const struct conduct *c)
{
    return &c->tally;
}

void conduct_list_aside(const struct conduct *c, struct strv *names)
{
    const struct standing *s;

    LIST_FOREACH (s, &c->all, in_all)
        if (s->state == ASIDE)
            strv_add(names, s->name);
}

int conduct_close(struct conduct *c)
{
    struct standing *s;

    LIST_FOREACH (s, &c->all, in_all)
        end_streak(c, s);
    return (int)c->first_status;
}

struct conduct *conduct_new(const struct farm_options *o, const struct conduct_ops *ops, void *arg)
{
    struct conduct *c = xcalloc(1, sizeof *c);

    *c = (struct conduct){.options = o, .ops = ops, .arg = arg, .first_order = NEVER};
    TAILQ_INIT(&c->again);
    TAILQ_INIT(&c->alone);
    return c;
}

static void standing_free(void *arg)
{
    free(((struct standing *)arg)->name);
    free(arg);
}

void conduct_free(struct conduct *c)
{
    conduct_close(c);
    TAILQ_CONCAT(&c->again, &c->alone, entry);
    for (struct task *t = TAILQ_FIRST(&c->again), *next; t; t = next) {
        next = TAILQ_NEXT(t, entry);
        free(t);
    }
    tdestroy(c->by_name, standing_free);
    free(c);
}
