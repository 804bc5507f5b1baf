/* Graphs of tasks with resources, from their file to their ends, played from seeds on a fake clock.
 * The books here are kept apart from the packer's, and checked at each start. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "farm/controller/dispatch.h"
#include "farm/controller/task_table.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "tests/unit/unit.h"

enum {
    TASKS_MAX = 4000,
    HOSTS = 6,
    HOSTS_A_JOB = 3,
    SLOTS = 8,
    PARENTS = 3,
    STEP_MS = 20,
    TICK_MS = 200,
    GIB = 1 << 30,
    SEEDS = 25
};

struct played_task {
    struct task_shape shape;
    int priority;
    unsigned parents[PARENTS]; /* or 0 */
    uint64_t length_ms;
    bool bad;

    struct dispatch_host *on;
    unsigned ranks_on[HOSTS];
    uint64_t started_at, ended_at;
    unsigned ends;
    enum task_outcome outcome;
};

static struct played_farm {
    unsigned seed, first_seed, count;
    uint64_t now;
    struct farm_options options;
    struct resume past;
    struct dispatch_host hosts[HOSTS];
    struct host_amounts used[HOSTS];
    struct task_table *table;
    struct retry_policy *retry_policy;
    struct dispatch *dispatch;
    struct played_task tasks[TASKS_MAX + 1];
} w;

/* Check's own assertions each write to a pipe. */
#define REQUIRE(condition, id)                                                                     \
    if (!(condition))                                                                              \
    ck_abort_msg("seed %u, task %u at %u ms: not " #condition, w.first_seed, (unsigned)(id),       \
                 (unsigned)w.now)

static unsigned draw(unsigned below)
{
    return (unsigned)rand_r(&w.seed) % below;
}

static void book(const struct played_task *p, int sign)
{
    for (unsigned i = 0; i < HOSTS; i++) {
        int64_t ranks = (int64_t)sign * p->ranks_on[i];

        w.used[i].slots += ranks * p->shape.cpus;
        w.used[i].gpus += ranks * p->shape.gpus;
        w.used[i].memory += ranks * p->shape.memory;
    }
}

static void check_hosts_of(const struct played_task *p, uint64_t id)
{
    unsigned ranks = 0;

    for (unsigned i = 0; i < HOSTS; i++) {
        const struct dispatch_host *h = &w.hosts[i];

        ranks += p->ranks_on[i];
        REQUIRE(!p->ranks_on[i] || (h->state == HOST_READY && h->job == p->on->job), id);
        REQUIRE(w.used[i].slots <= h->slots && w.used[i].gpus <= h->gpus, id);
        REQUIRE(w.used[i].memory <= h->memory, id);
    }
    REQUIRE(ranks == task_shape_ranks(&p->shape), id);
}

static void start(void *arg, struct dispatch_host *h, const struct farm_task *t)
{
    struct played_task *p = &w.tasks[t->id];

    (void)arg;
    REQUIRE(!p->on && !p->ends, t->id);
    for (const unsigned *parent = p->parents; parent < p->parents + PARENTS; parent++)
        REQUIRE(!*parent || (w.tasks[*parent].ends && !w.tasks[*parent].outcome), t->id);
    memset(p->ranks_on, 0, sizeof p->ranks_on);
    p->ranks_on[h - w.hosts] = 1;
    for (unsigned i = 0; t->placement && i < t->placement->count; i++)
        p->ranks_on[t->placement->on[i].host - w.hosts] = t->placement->on[i].ranks;
    p->on = h;
    p->started_at = w.now;
    book(p, 1);
    check_hosts_of(p, t->id);
}

static void vacate(struct played_task *p)
{
    if (p->on)
        book(p, -1);
    p->on = NULL;
}

static void ended(void *arg, const struct farm_task *t, const struct attempt_end *e)
{
    struct played_task *p = &w.tasks[t->id];

    (void)arg;
    vacate(p);
    if (e->again)
        return;
    p->ends++;
    p->ended_at = w.now;
    p->outcome = e->outcome;
    task_table_ended(w.table, t->id, e->outcome);
}

static void set_aside(void *arg, const char *host, unsigned failures, const struct report *fault)
{
    (void)arg, (void)host, (void)failures, (void)fault;
}

static void taken_back(void *arg, const char *host)
{
    (void)arg, (void)host;
}

static struct farm_task *next(void *arg)
{
    (void)arg;
    return task_table_next(w.table);
}

static uint64_t waiting(void *arg)
{
    (void)arg;
    return task_table_counts(w.table).ready;
}

static bool precedes(void *arg, const struct farm_task *placed)
{
    (void)arg;
    return task_table_precedes(w.table, placed);
}

static void begin(unsigned seed)
{
    static const char *const names[HOSTS] = {"a", "b", "c", "d", "e", "f"};

    memset(&w, 0, sizeof w);
    w.seed = w.first_seed = seed;
    w.options = (struct farm_options){.is_graph = true, .defaults.cpus = 1, .slots_each = 1};
    for (unsigned i = 0; i < HOSTS; i++)
        w.hosts[i] = (struct dispatch_host){.name = names[i],
                                            .job = &w.hosts[i - i % HOSTS_A_JOB],
                                            .task_slots = SLOTS,
                                            .slots = SLOTS,
                                            .gpus = i % HOSTS_A_JOB ? 0 : 2,
                                            .memory = 16ULL * GIB,
                                            .ends_at = NEVER,
                                            .new_until = NEVER};
}

static struct played_task *add(struct task_shape shape, uint64_t length_ms)
{
    w.tasks[++w.count] = (struct played_task){.shape = shape, .length_ms = length_ms};
    return &w.tasks[w.count];
}

static void write_task(unsigned id, struct buf *out)
{
    const struct played_task *p = &w.tasks[id];

    buf_printf(out, "{\"command\":\"x\",\"name\":\"t%u\",\"priority\":%d,\"gpus\":%u", id,
               p->priority, p->shape.gpus);
    if (p->shape.cpus > 1 || id % 2)
        buf_printf(out, ",\"cpus\":%u", p->shape.cpus);
    if (p->shape.ranks)
        buf_printf(out, ",\"ranks\":%u", p->shape.ranks);
    if (p->shape.memory)
        buf_printf(out, ",\"memory\":\"%uG\"", (unsigned)(p->shape.memory / GIB));
    buf_printf(out, ",\"after\":[");
    for (unsigned i = 0; i < PARENTS && p->parents[i]; i++)
        buf_printf(out, "%s\"t%u\"", i ? "," : "", p->parents[i]);
    buf_printf(out, "]}\n");
}

static void open_farm(void)
{
    static const struct retry_policy_ops retry_policy_ops = {ended, {set_aside, taken_back}};
    static const struct dispatch_ops dispatch_ops = {next, waiting, start, precedes};
    static char path[32];
    int fd = memfd_create("tasks", MFD_CLOEXEC);
    struct buf text = {0};
    struct error err;

    for (unsigned id = 1; id <= w.count; id++)
        write_task(id, &text);
    ck_assert_int_eq(io_write_all(fd, text.data, text.len), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    w.options.taskfile = path;
    w.table = task_table_open(&w.options, &w.past, &err);
    ck_assert_msg(w.table, "%s", err.text);
    w.retry_policy = retry_policy_new(&w.options, &retry_policy_ops, NULL);
    w.dispatch = dispatch_new(&w.options, w.retry_policy, &dispatch_ops, NULL);
    for (unsigned i = 0; i < HOSTS; i++) {
        dispatch_add(w.dispatch, &w.hosts[i]);
        dispatch_change(w.dispatch, &w.hosts[i], HOST_READY, 0);
    }
    buf_free(&text);
    close(fd);
}

static void close_farm(void)
{
    for (unsigned i = 0; i < HOSTS; i++)
        dispatch_remove(w.dispatch, &w.hosts[i], w.now);
    dispatch_free(w.dispatch);
    retry_policy_free(w.retry_policy);
    task_table_free(w.table);
}

/* A cancelled task ends at the next look. */
static void finish_tasks(struct dispatch_host *h)
{
    for (struct farm_task *t = TAILQ_FIRST(&h->tasks), *after; t; t = after) {
        const struct played_task *p = &w.tasks[t->id];
        qt_result result = {t->id, t->is_cancelled ? QT_BY_STOP : QT_BY_ITSELF, p->bad,
                            .run_us = p->length_ms * 1000};

        after = TAILQ_NEXT(t, entry);
        if (t->is_cancelled || w.now >= p->started_at + p->length_ms)
            dispatch_result(w.dispatch, h, &result, w.now);
    }
}

/* Returns false at the farm's end. */
static bool step(void)
{
    enum task_outcome outcome;
    struct farm_task *t;

    for (unsigned i = 0; i < HOSTS; i++)
        finish_tasks(&w.hosts[i]);
    while ((t = task_table_next_dropped(w.table, &outcome)))
        retry_policy_dismiss(w.retry_policy, t, outcome, NULL);
    while ((t = task_table_next_placed(w.table, 0)))
        dispatch_place(w.dispatch, t);
    dispatch_assign(w.dispatch, w.now % TICK_MS == 0, w.now);
    w.now += STEP_MS;
    REQUIRE(w.now < 3600000, 0);
    return task_table_has_more(w.table) || !dispatch_is_empty(w.dispatch);
}

static bool is_cancelled(void *arg, uint64_t id)
{
    (void)arg;
    return task_table_is_cancelled(w.table, id);
}

static void end_on_host(struct dispatch_host *h, uint64_t id)
{
    REQUIRE(w.tasks[id].on == h, id);
}

/* A job starts again, a task is cancelled, or another step of the job is in a task's way. */
static void disturb(void)
{
    uint64_t id = 1 + draw(w.count);
    struct dispatch_host *h = w.tasks[id].on;

    if (h && !draw(3)) {
        dispatch_was_taken(dispatch_find(h, id), w.now);
        vacate(&w.tasks[id]);
        dispatch_returned(w.dispatch, h, id, NULL, w.now);
    } else if (h && !draw(20)) {
        for (struct dispatch_host *other = w.hosts; other < w.hosts + HOSTS; other++) {
            if (other->job == h->job) {
                dispatch_change(w.dispatch, other, HOST_STARTING, w.now);
                dispatch_change(w.dispatch, other, HOST_READY, w.now);
            }
        }
    } else if (!draw(200)) {
        task_table_cancel(w.table, &id, 1);
        dispatch_cancel(w.dispatch, is_cancelled, end_on_host, NULL);
    }
}

static void add_any_task(unsigned count)
{
    static const struct task_shape shapes[] = {{.cpus = 1},
                                               {.cpus = 1},
                                               {.cpus = 1},
                                               {.cpus = 2},
                                               {.cpus = 8},
                                               {.cpus = 1, .gpus = 1},
                                               {.cpus = 3, .gpus = 2},
                                               {.cpus = 1, .ranks = 24},
                                               {.cpus = 3, .ranks = 4},
                                               {.cpus = 1, .ranks = 2, .gpus = 1}};
    struct played_task *p = add(shapes[draw(COUNT_OF(shapes))], 200 + draw(2000));

    p->shape.memory = draw(4) || p->shape.ranks ? 0 : (1ULL + draw(16)) * GIB;
    p->priority = draw(5) ? 0 : (int)draw(5) - 2;
    p->bad = !draw(40);

    /* A parent may stand before or after its child in the file. */
    for (unsigned i = 0, made = 0; i < PARENTS; i++) {
        unsigned other = 1 + draw(count);

        if (draw(2) && other * 7919 % count < w.count * 7919 % count)
            p->parents[made++] = other;
    }
}

static void check_end(unsigned id)
{
    const struct played_task *p = &w.tasks[id];
    bool could_run = true;

    for (const unsigned *parent = p->parents; parent < p->parents + PARENTS; parent++)
        could_run &= !*parent || w.tasks[*parent].outcome == OUTCOME_SUCCEEDED;

    enum task_outcome due = !could_run ? OUTCOME_SKIPPED
                            : p->bad   ? OUTCOME_FAILED
                                       : OUTCOME_SUCCEEDED;
    REQUIRE(p->ends == 1, id);
    REQUIRE(p->outcome == due || p->outcome == OUTCOME_CANCELLED, id);
}

START_TEST(any_graph_keeps_its_order_and_its_hosts_limits_and_each_task_ends_once)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        begin(seed);
        while (w.count < 300)
            add_any_task(300);
        open_farm();
        while (step())
            if (_i)
                disturb();
        for (unsigned id = 1; id <= w.count; id++)
            check_end(id);
        REQUIRE(_i || !retry_policy_counts(w.retry_policy)->ended[OUTCOME_CANCELLED], 0);
        close_farm();
    }
}
END_TEST

/* It becomes ready after a gate, when small tasks that would last a minute have all slots. */
static struct played_task *add_latecomer(struct task_shape shape)
{
    add((struct task_shape){.cpus = 1}, 3000)->priority = 1;

    struct played_task *large = add(shape, 1000);
    large->parents[0] = w.count - 1;
    return large;
}

static void add_small_tasks(void)
{
    while (w.count < TASKS_MAX)
        add((struct task_shape){.cpus = 1 + !draw(4)}, 200 + draw(800));
}

START_TEST(a_large_task_waits_for_two_generations_of_small_ones_at_most)
{
    static const struct task_shape shapes[] = {
        {.cpus = 8}, {.cpus = 1, .ranks = 24}, {.cpus = 4, .gpus = 2}, {.cpus = 4, .ranks = 5}};

    for (unsigned seed = 0; seed < 5; seed++) {
        begin(seed);

        const struct played_task *large = add_latecomer(shapes[_i]);
        add_small_tasks();
        open_farm();
        while (!large->on)
            step();
        REQUIRE(large->started_at - w.tasks[1].ended_at <= 2 * 1000 + 2 * TICK_MS, 2);
        close_farm();
    }
}
END_TEST

/* The long tasks are the first to overtake it. */
START_TEST(a_long_task_in_the_way_of_a_large_one_costs_neither_its_turn_nor_the_gap)
{
    for (unsigned seed = 0; seed < 10; seed++) {
        begin(seed);

        const struct played_task *large = add_latecomer((struct task_shape){.cpus = 8});
        for (unsigned i = 0; i < HOSTS - 1; i++) {
            struct played_task *lasting = add((struct task_shape){.cpus = 1}, 3000000);

            lasting->priority = 1;
            lasting->parents[0] = 1;
        }
        add_small_tasks();
        open_farm();
        while (!large->ends)
            step();
        REQUIRE(large->started_at - w.tasks[1].ended_at <= 15000, 2);
        step();
        REQUIRE(dispatch_load(w.dispatch).busy_slots >= HOSTS * SLOTS - HOSTS, 0);
        close_farm();
    }
}
END_TEST

START_TEST(small_tasks_fill_the_gaps_beside_large_ones_that_keep_another_waiting)
{
    begin(0);
    for (unsigned i = 0; i < HOSTS + 1; i++)
        add((struct task_shape){.cpus = 5}, 600000);
    while (w.count < TASKS_MAX)
        add((struct task_shape){.cpus = 1}, 200 + draw(800));
    open_farm();
    while (w.now < 60000) {
        step();
        REQUIRE(dispatch_load(w.dispatch).busy_slots == HOSTS * SLOTS, 0);
    }
    close_farm();
}
END_TEST

START_TEST(tasks_of_one_size_start_by_priority_and_then_in_order)
{
    begin(1);
    for (unsigned i = 0; i < 400; i++)
        add((struct task_shape){.cpus = 1}, 500)->priority = (int)draw(7) - 3;
    open_farm();
    while (step())
        continue;
    for (unsigned a = 1; a <= w.count; a++)
        for (unsigned b = 1; b <= w.count; b++)
            REQUIRE(w.tasks[a].priority < w.tasks[b].priority + (a > b) ||
                        w.tasks[a].started_at <= w.tasks[b].started_at,
                    a);
    close_farm();
}
END_TEST

START_TEST(bad_gpu_tasks_do_not_keep_good_ones_from_the_only_hosts_with_gpus)
{
    begin(2);
    for (unsigned i = 0; i < HOSTS; i += HOSTS_A_JOB)
        w.hosts[i].slots = w.hosts[i].task_slots = w.hosts[i].gpus;
    for (unsigned i = 0; i < 104; i++)
        add((struct task_shape){.cpus = 1, .gpus = 1}, 150)->bad = i < 100;
    while (w.count < 1000)
        add((struct task_shape){.cpus = 1}, 200);
    open_farm();
    while (step())
        continue;
    for (unsigned id = 1; id <= w.count; id++)
        check_end(id);
    ck_assert_uint_lt(w.now, 20000);
    close_farm();
}
END_TEST

SUITE(farm_packing)
{
    tcase_add_loop_test(tc, any_graph_keeps_its_order_and_its_hosts_limits_and_each_task_ends_once,
                        0, 2);
    tcase_add_loop_test(tc, a_large_task_waits_for_two_generations_of_small_ones_at_most, 0, 4);
    tcase_add_test(tc, a_long_task_in_the_way_of_a_large_one_costs_neither_its_turn_nor_the_gap);
    tcase_add_test(tc, small_tasks_fill_the_gaps_beside_large_ones_that_keep_another_waiting);
    tcase_add_test(tc, tasks_of_one_size_start_by_priority_and_then_in_order);
    tcase_add_test(tc, bad_gpu_tasks_do_not_keep_good_ones_from_the_only_hosts_with_gpus);
}
