#include "diagnose/journal_usage.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "diagnose/request_advice.h"
#include "lib/job/cause.h"
#include "lib/util/text.h"

enum {
    NAMED_GROUPS_MAX = 1000,
    GROUPS_MAX = 2000,
    CPUS_KNOWN_MS = 1000 /* in a shorter attempt, starting up and rounding count for too much */
};

/* So that no sum or margin of a damaged record's numbers overflows. */
#define AMOUNT_MAX (UINT64_C(1) << 50)

struct task_group {
    char *like; /* a name with '*' for its digits, or NULL */
    size_t order;
    uint64_t attempts, ranks, gpus;
    bool varies; /* in what its tasks ask for */
    double slot_ms, run_ms, cpu_ms;
    double long_rank_ms, long_cpu_ms; /* of the attempts of at least CPUS_KNOWN_MS */
    unsigned memory_run, time_run;    /* the last in which one was ended for that */
    unsigned running_run;             /* the last that ends while one runs */
    struct group_usage usage;
};

static uint64_t amount_of(const struct journal_attempt *a, const char *key)
{
    return MIN(json_get_count(a->record, key), AMOUNT_MAX);
}

static struct task_group *find_or_add(struct journal_usage *u, struct hash_key key, bool may_add)
{
    struct task_group *g = hashmap_get(&u->groups, key);

    if (g || !may_add || u->groups.count >= GROUPS_MAX)
        return g;
    g = xcalloc(1, sizeof *g);
    g->order = u->groups.count;
    hashmap_put(&u->groups, key, g);
    return g;
}

static struct task_group *group_by_name(struct journal_usage *u, const char *name)
{
    buf_drop(&u->key, u->key.len);
    for (size_t digits; *name; name += MAX(digits, 1)) {
        digits = strspn(name, "0123456789");
        buf_add(&u->key, digits ? "*" : name, 1);
    }

    struct task_group *g =
        find_or_add(u, HASH_KEY(text_hash(buf_str(&u->key))), u->named < NAMED_GROUPS_MAX);
    if (g && !g->like) {
        g->like = xstrdup(u->key.data);
        u->named++;
    }
    return g;
}

static struct task_group *group_by_request(struct journal_usage *u, const struct journal_attempt *a)
{
    uint64_t request[] = {a->cpus, a->ranks, amount_of(a, "gpus"), amount_of(a, "memory"),
                          amount_of(a, "limit_ms")};
    uint64_t hash = text_hash_more(TEXT_HASH_START, (const char *)request, sizeof request);

    return find_or_add(u, (struct hash_key){hash, 1}, true);
}

static void take_asked(struct task_group *g, uint64_t *most, uint64_t asked)
{
    g->varies |= g->attempts && asked != *most;
    *most = MAX(*most, asked);
}

static void take_cpu(struct task_group *g, const struct journal_attempt *a, uint64_t run_ms)
{
    uint64_t cpu_ms = amount_of(a, "cpu_ms");
    double rank_ms = (double)run_ms * (double)a->ranks;

    g->run_ms += (double)run_ms;
    g->slot_ms += rank_ms * (double)a->cpus;
    g->cpu_ms += (double)cpu_ms;
    g->usage.most_cpu_ms = MAX(g->usage.most_cpu_ms, cpu_ms); /* one rank may have used it all */
    if (run_ms < CPUS_KNOWN_MS)
        return;
    g->long_rank_ms += rank_ms;
    g->long_cpu_ms += (double)cpu_ms;
    g->usage.most_cpus = MAX(g->usage.most_cpus, (double)cpu_ms / rank_ms);
}

static void take_end(struct task_group *g, const struct journal_attempt *a, uint64_t run_ms)
{
    uint64_t peak = amount_of(a, "peak_bytes");
    uint64_t memory = amount_of(a, "memory");
    bool failed = a->outcome == OUTCOME_FAILED;

    if (failed &&
        (!strcmp(json_get_text(a->record, "cause_code"), cause_name(CAUSE_OUT_OF_MEMORY)) ||
         (memory && peak > memory))) {
        g->usage.memory.ended_at = MAX(g->usage.memory.ended_at, MAX(peak, memory));
        g->memory_run = a->run;
    } else if (failed && amount_of(a, "status") == 128 + SIGKILL) {
        g->usage.memory.is_unsure = true;
    }
    if (a->outcome == OUTCOME_TIMED_OUT) {
        g->usage.time.ended_at = MAX(g->usage.time.ended_at, run_ms);
        g->time_run = a->run;
    }
    g->usage.peak_bytes = MAX(g->usage.peak_bytes, peak);
    g->usage.peak_is_partial |= !memory;
    g->usage.succeeded += a->outcome == OUTCOME_SUCCEEDED;
}

static void take_measured(struct task_group *g, const struct journal_attempt *a)
{
    uint64_t run_ms = amount_of(a, "run_ms");

    take_asked(g, &g->usage.asked.cpus, a->cpus);
    take_asked(g, &g->usage.asked.memory, amount_of(a, "memory"));
    take_asked(g, &g->usage.asked.time_ms, amount_of(a, "limit_ms"));
    take_asked(g, &g->ranks, amount_of(a, "ranks"));
    take_asked(g, &g->gpus, amount_of(a, "gpus"));
    take_cpu(g, a, run_ms);
    take_end(g, a, run_ms);
    g->usage.longest_ms = MAX(g->usage.longest_ms, run_ms);
    g->attempts++;
}

/* Its record does not say what it asked for, so without a name it may be of any group that has
 * none. */
static void take_unmeasured(struct journal_usage *u, struct task_group *g,
                            const struct journal_attempt *a)
{
    uint64_t *longest = g ? &g->usage.longest_ms : &u->nameless_ms;

    *longest = MAX(*longest, MIN(a->to_ms - a->from_ms, AMOUNT_MAX));
    if (a->outcome == OUTCOMES)
        *(g ? &g->running_run : &u->nameless_run) = a->run;
}

void journal_usage_take(struct journal_usage *u, const struct journal_attempt *a)
{
    if (!*a->host)
        return;

    struct task_group *g = *a->name ? group_by_name(u, a->name) : NULL;
    if (!json_object_get(a->record, "cpu_ms"))
        take_unmeasured(u, g, a);
    else if (g || (g = group_by_request(u, a)))
        take_measured(g, a);
    else
        u->left_out++;
}

static void conclude(const struct journal_usage *u, struct task_group *g, unsigned last_run)
{
    struct group_usage *usage = &g->usage;
    bool runs = (g->like ? g->running_run : u->nameless_run) == last_run;

    usage->cpus_known = g->long_rank_ms > 0;
    usage->mean_cpus = usage->cpus_known ? g->long_cpu_ms / g->long_rank_ms : 0;
    usage->longest_ms = MAX(usage->longest_ms, g->like ? 0 : u->nameless_ms);
    usage->memory.is_open = g->memory_run == last_run;
    usage->time.is_open = g->time_run == last_run;
    usage->memory.is_unsure |= runs;
    usage->time.is_unsure |= runs;
}

static void put_stated(json_t *json, const char *key, uint64_t amount)
{
    if (amount)
        json_put_count(json, key, amount);
}

static json_t *asked_json(const struct task_group *g)
{
    json_t *asked = xcheck(json_object());

    put_stated(asked, "cpus", g->usage.asked.cpus);
    put_stated(asked, "gpus", g->gpus);
    put_stated(asked, "ranks", g->ranks);
    put_stated(asked, "memory", g->usage.asked.memory);
    put_stated(asked, "limit_ms", g->usage.asked.time_ms);
    if (g->varies)
        json_object_set_new(asked, "varies", json_true());
    return asked;
}

static uint64_t whole(double sum)
{
    return (uint64_t)MIN(sum, (double)AMOUNT_MAX);
}

static json_t *group_json(const struct task_group *g)
{
    json_t *json = xcheck(json_object());
    json_t *advice = request_advice(&g->usage);

    json_put_text(json, "like", g->like);
    json_put_count(json, "attempts", g->attempts);
    json_object_set_new(json, "asked", asked_json(g));
    json_put_count(json, "run_ms", whole(g->run_ms));
    json_put_count(json, "slot_ms", whole(g->slot_ms));
    json_put_count(json, "cpu_ms", whole(g->cpu_ms));
    json_put_count(json, "longest_ms", g->usage.longest_ms);
    json_put_count(json, "peak_bytes", g->usage.peak_bytes);
    if (g->usage.peak_is_partial)
        json_object_set_new(json, "peak_is_partial", json_true());
    if (advice)
        json_object_set_new(json, "suggested", advice);
    return json;
}

static int by_slot_time(const void *a, const void *b)
{
    const struct task_group *x = *(struct task_group *const *)a;
    const struct task_group *y = *(struct task_group *const *)b;

    if (x->slot_ms != y->slot_ms)
        return x->slot_ms > y->slot_ms ? -1 : 1;
    return x->order < y->order ? -1 : x->order > y->order;
}

void journal_usage_finish(struct journal_usage *u, unsigned last_run, json_t *farm)
{
    struct task_group **groups = xcalloc(u->groups.count + 1, sizeof(struct task_group *));
    json_t *list = xcheck(json_array());
    size_t count = 0;

    HASHMAP_FOREACH (groups[count], &u->groups)
        count++;
    qsort(groups, count, sizeof(struct task_group *), by_slot_time);
    for (size_t i = 0; i < count; i++) {
        conclude(u, groups[i], last_run);
        if (groups[i]->attempts)
            json_array_append_new(list, group_json(groups[i]));
        free(groups[i]->like);
        free(groups[i]);
    }
    if (json_array_size(list))
        json_object_set(farm, "usage", list);
    put_stated(farm, "usage_left_out", u->left_out);
    json_decref(list);
    free(groups);
    hashmap_free(&u->groups);
    buf_free(&u->key);
}
