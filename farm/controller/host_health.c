#include "farm/controller/host_health.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    AT_ONCE_US = 2000000,
    LASTED_MS = 10000, /* well over AT_ONCE_US, since a result takes time to arrive */
    STREAK_OF_A_NEW_HOST = 5,
    STREAK_OF_A_GOOD_HOST = 20,
    TRIALS_TO_FAIL = 4, /* after 2, 4, 8 and 16 successes elsewhere */
    RARE = 10,          /* successes for each failure at once */
    AVOID_MS = 2000,    /* a retry waits this long for another host */

    /* Until a paused host is tried anyway. A trial may cost a task, so each doubles the wait. */
    SUSPECT_TRIAL_MS = 5000,
    FAULT_TRIAL_MS = 10000,
    ASIDE_TRIAL_MS = 300000,
    TRIAL_MAX_MS = 3600000,
};

enum health_state {
    GOOD,
    SUSPECT,
    ASIDE, /* for its failures */
    FAULTY /* set aside, since it could not start a task */
};

struct host_health {
    char *name; /* first, for compare_names() */
    struct health_table *health;
    LIST_ENTRY(host_health) in_all, in_suspects;
    enum health_state state;
    int present;
    bool has_succeeded;
    uint64_t trial_at, trial_ms;
    const struct farm_task *trial; /* the one under way */
    bool trial_counts;

    /* The present run of failures at once. */
    unsigned streak;
    uint64_t since;   /* a task that was sent before then says nothing of the host as it is now */
    uint64_t last_id; /* the highest */

    /* Of a suspect. */
    unsigned trials_failed;
    uint64_t passed, passed_id; /* successes elsewhere of tasks after LAST_ID, and the first's id */
    uint64_t successes_before, excused_before;
};

struct health_table {
    const struct health_table_ops *ops;
    void *arg;
    void *by_name;
    LIST_HEAD(, host_health) all, suspects;
    unsigned names;
    uint64_t successes;
    uint64_t excused; /* failures at once on hosts that then proved to work */
};

static void change_state(struct host_health *s, enum health_state state, uint64_t trial_ms,
                         uint64_t now)
{
    if (s->state == SUSPECT)
        LIST_REMOVE(s, in_suspects);
    if (state == SUSPECT)
        LIST_INSERT_HEAD(&s->health->suspects, s, in_suspects);
    s->state = state;
    s->trial = NULL;
    s->trial_ms = trial_ms;
    s->trial_at = now + trial_ms;
}

static void clear(struct host_health *s)
{
    bool was_aside = host_health_is_aside(s);

    s->health->excused += was_aside ? 0 : s->streak;
    s->streak = 0;
    change_state(s, GOOD, 0, 0);
    if (was_aside)
        s->health->ops->taken_back(s->health->arg, s->name);
}

static void set_aside(struct host_health *s, const struct report *fault, uint64_t now)
{
    change_state(s, fault ? FAULTY : ASIDE, fault ? FAULT_TRIAL_MS : ASIDE_TRIAL_MS, now);
    s->health->ops->set_aside(s->health->arg, s->name, s->streak, fault);
}

static bool has_working_host(const struct health_table *h)
{
    const struct host_health *s;

    LIST_FOREACH (s, &h->all, in_all)
        if (s->present && !host_health_is_failing(s))
            return true;
    return false;
}

static void suspect(struct host_health *s, uint64_t now)
{
    change_state(s, SUSPECT, SUSPECT_TRIAL_MS, now);
    s->trials_failed = 0;
    s->successes_before = s->health->successes;
    s->excused_before = s->health->excused;
}

static bool is_trial_earned(const struct host_health *s)
{
    return s->state == SUSPECT && s->passed >> s->trials_failed >= 2;
}

static bool are_failures_rare_elsewhere(const struct host_health *s)
{
    const struct health_table *h = s->health;

    return (h->excused - s->excused_before) * RARE <= h->successes - s->successes_before;
}

static void take_failure(struct host_health *s, const struct farm_task *t, bool counts,
                         uint64_t now)
{
    unsigned patience = s->has_succeeded ? STREAK_OF_A_GOOD_HOST : STREAK_OF_A_NEW_HOST;

    s->since = s->streak || s->state != GOOD ? s->since : t->sent_at;
    s->last_id = s->streak ? MAX(s->last_id, t->id) : t->id;
    s->streak++;
    s->passed = 0;
    if (s->state == GOOD && s->streak >= patience) {
        if (has_working_host(s->health))
            suspect(s, now);
        else
            clear(s);
    } else if (counts && ++s->trials_failed >= TRIALS_TO_FAIL && are_failures_rare_elsewhere(s)) {
        set_aside(s, NULL, now);
    }
}

static void take_success(struct health_table *h, const struct farm_task *t)
{
    struct host_health *s;

    h->successes++;
    LIST_FOREACH (s, &h->suspects, in_suspects)
        if (t->id > s->last_id && !s->passed++)
            s->passed_id = t->id;
}

void host_health_ended(struct host_health *s, const struct farm_task *t,
                       const struct attempt_end *e, uint64_t now)
{
    bool was_trial = s->trial == t;

    s->trial = was_trial ? NULL : s->trial;
    if (e->outcome == OUTCOME_LOST || e->outcome == OUTCOME_STOPPED)
        return;
    if (s->state == FAULTY && (was_trial || e->outcome == OUTCOME_SUCCEEDED))
        clear(s);
    if (e->outcome == OUTCOME_FAILED && e->run_us < AT_ONCE_US)
        take_failure(s, t, was_trial && s->trial_counts, now);
    else if (t->sent_at >= s->since && s->state != FAULTY)
        clear(s);
    s->has_succeeded |= e->outcome == OUTCOME_SUCCEEDED;
    if (e->outcome == OUTCOME_SUCCEEDED && !t->attempts)
        take_success(s->health, t);
}

void host_health_returned(struct host_health *s, const struct farm_task *t,
                          const struct report *fault, uint64_t now)
{
    s->trial = s->trial == t ? NULL : s->trial;
    if (fault && !host_health_is_aside(s))
        set_aside(s, fault, now);
}

void host_health_running(struct host_health *s, const struct farm_task *t, uint64_t now)
{
    if (now >= t->sent_at + LASTED_MS &&
        (s->state == FAULTY ? t == s->trial : t->sent_at >= s->since))
        clear(s);
}

bool host_health_admits(const struct host_health *s, uint64_t now)
{
    return s->state == GOOD || (!s->trial && (now >= s->trial_at || is_trial_earned(s)));
}

void host_health_given(struct host_health *s, const struct farm_task *t, uint64_t now)
{
    if (s->state == GOOD)
        return;
    s->trial = t;
    s->trial_counts = is_trial_earned(s) && !t->attempts && t->id > s->passed_id;
    if (now >= s->trial_at)
        s->trial_ms = MIN(s->trial_ms * 2, TRIAL_MAX_MS);
    s->trial_at = now + s->trial_ms;
}

bool host_health_shuns(const struct host_health *s, const struct farm_task *t, uint64_t now)
{
    if (s->state != GOOD)
        return has_working_host(s->health);
    return (t->failed_on == s || s->streak) && now < t->failed_at + AVOID_MS &&
           s->health->names > 1;
}

void health_table_review(struct health_table *h)
{
    if (!LIST_EMPTY(&h->suspects) && !has_working_host(h))
        while (!LIST_EMPTY(&h->suspects))
            clear(LIST_FIRST(&h->suspects));
}

bool health_table_wants_news(const struct health_table *h)
{
    const struct host_health *s;

    LIST_FOREACH (s, &h->suspects, in_suspects)
        if (s->present && s->trials_failed < TRIALS_TO_FAIL)
            return true;
    return false;
}

const char *host_health_name(const struct host_health *s)
{
    return s->name;
}

void host_health_count(struct host_health *s, int change)
{
    s->present += change;
}

bool host_health_is_aside(const struct host_health *s)
{
    return s->state == ASIDE || s->state == FAULTY;
}

bool host_health_is_faulty(const struct host_health *s)
{
    return s->state == FAULTY;
}

unsigned host_health_suspicion(const struct host_health *s)
{
    return s->state == SUSPECT ? s->streak : 0;
}

bool host_health_is_failing(const struct host_health *s)
{
    return s->streak || s->state != GOOD;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct host_health *health_table_host(struct health_table *h, const char *host)
{
    struct host_health **found = tfind(&host, &h->by_name, compare_names);

    if (found)
        return *found;

    struct host_health *s = xcalloc(1, sizeof *s);
    *s = (struct host_health){.name = xstrdup(host), .health = h};
    LIST_INSERT_HEAD(&h->all, s, in_all);
    xcheck(tsearch(s, &h->by_name, compare_names));
    h->names++;
    return s;
}

void health_table_list_aside(const struct health_table *h, struct strv *names)
{
    const struct host_health *s;

    LIST_FOREACH (s, &h->all, in_all)
        if (host_health_is_aside(s))
            strv_add(names, s->name);
}

struct health_table *health_table_new(const struct health_table_ops *ops, void *arg)
{
    struct health_table *h = xcalloc(1, sizeof *h);

    *h = (struct health_table){.ops = ops, .arg = arg};
    return h;
}

static void host_health_free(void *arg)
{
    free(((struct host_health *)arg)->name);
    free(arg);
}

void health_table_free(struct health_table *h)
{
    tdestroy(h->by_name, host_health_free);
    free(h);
}
