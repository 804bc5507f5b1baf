/* The dispatcher and its verdicts on hosts, played from seeds on a fake clock; the spool; and the
 * source of tasks. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "farm/controller/dispatch.h"
#include "farm/controller/journal_lock.h"
#include "farm/controller/spool.h"
#include "farm/controller/task_source.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "tests/unit/unit.h"

enum {
    TASKS = 600,
    HOSTS = 5,
    SEEDS = 150,
    STEP_MS = 20,
    STEPS_MAX = 200000
};

struct world {
    unsigned seed;
    uint64_t now, next_id;
    struct farm_options options;
    struct dispatch_host hosts[HOSTS];
    struct retry_policy *retry_policy;
    struct dispatch *dispatch;
    bool broken[HOSTS]; /* it fails every task at once */
    bool faulty;        /* hosts say that they cannot start tasks */
    unsigned set_aside, taken_back;

    struct fate {
        bool bad;
        uint64_t length_ms, ends_at;
        const struct dispatch_host *on;
        unsigned runs, successes;
    } tasks[TASKS + 1];
};

static unsigned draw(struct world *w, unsigned below)
{
    return (unsigned)rand_r(&w->seed) % below;
}

static bool is_broken(const struct world *w, const struct dispatch_host *h)
{
    return w->broken[h - w->hosts];
}

static struct farm_task *next(void *arg)
{
    struct world *w = arg;
    struct farm_task *t = w->next_id < TASKS ? xcalloc(1, sizeof *t + 1) : NULL;

    if (t)
        t->id = ++w->next_id;
    return t;
}

static uint64_t waiting(void *arg)
{
    return TASKS - ((struct world *)arg)->next_id;
}

static void give(void *arg, struct dispatch_host *h, const struct farm_task *t)
{
    struct world *w = arg;
    struct fate *f = &w->tasks[t->id];

    if (f->on || f->successes || h->state != HOST_READY)
        ck_abort_msg("task %u is sent twice, or to a host that is not ready", (unsigned)t->id);
    if (h->count > h->task_slots && (w->options.halt || h->usual_us > 100000))
        ck_abort_msg("task %u is sent ahead", (unsigned)t->id);
    if (w->now + w->options.task_time > h->ends_at)
        ck_abort_msg("task %u is started too late", (unsigned)t->id);
    f->on = h;
    f->ends_at = w->now + (is_broken(w, h) ? 1 : f->length_ms);
    f->runs++;
}

static void ended(void *arg, const struct farm_task *t, const struct attempt_end *e)
{
    struct fate *f = &((struct world *)arg)->tasks[t->id];

    f->on = NULL;
    f->successes += e->outcome == OUTCOME_SUCCEEDED;
}

static void set_aside(void *arg, const char *host, unsigned failures, const struct report *fault)
{
    struct world *w = arg;

    (void)failures, (void)fault;
    ck_assert_msg(w->faulty || w->broken[*host - 'a'], "%s is set aside", host);
    w->set_aside++;
}

static void taken_back(void *arg, const char *host)
{
    struct world *w = arg;

    ck_assert_msg(w->faulty, "%s is taken back", host);
    w->taken_back++;
}

static struct world *world_new(unsigned seed)
{
    static const struct retry_policy_ops retry_policy_ops = {ended, {set_aside, taken_back}};
    static const struct dispatch_ops dispatch_ops = {next, waiting, give, NULL};
    static const char *const names[HOSTS] = {"a", "b", "c", "d", "e"};
    struct world *w = xcalloc(1, sizeof *w);
    unsigned longest = seed % 2 ? 50 : 5000;

    w->seed = seed;
    w->options.halt = draw(w, 2) ? TASKS : 0;
    w->retry_policy = retry_policy_new(&w->options, &retry_policy_ops, w);
    w->dispatch = dispatch_new(&w->options, w->retry_policy, &dispatch_ops, w);
    for (unsigned i = 1; i <= TASKS; i++)
        w->tasks[i].length_ms = 1 + draw(w, longest);
    for (unsigned i = 0; i < HOSTS; i++) {
        w->hosts[i] = (struct dispatch_host){
            .name = names[i], .task_slots = 1 + draw(w, 8), .ends_at = NEVER, .new_until = NEVER};
        dispatch_add(w->dispatch, &w->hosts[i]);
    }
    return w;
}

static void world_free(struct world *w)
{
    for (unsigned i = 0; i < HOSTS; i++)
        dispatch_remove(w->dispatch, &w->hosts[i], w->now);
    dispatch_free(w->dispatch);
    retry_policy_free(w->retry_policy);
    free(w);
}

static void finish_tasks(struct world *w, struct dispatch_host *h)
{
    for (struct farm_task *t = TAILQ_FIRST(&h->tasks), *after; t; t = after) {
        const struct fate *f = &w->tasks[t->id];
        qt_result result = {.id = t->id, .status = f->bad || is_broken(w, h)};

        after = TAILQ_NEXT(t, entry);
        result.run_us = is_broken(w, h) ? 1000 : f->length_ms * 1000;
        if (w->now >= f->ends_at)
            dispatch_result(w->dispatch, h, &result, w->now);
    }
}

/* Hosts come up at different times. LOSSES times, one starts again or hands back a task. */
static void play(struct world *w, unsigned losses)
{
    for (unsigned step = 0; step == 0 || !dispatch_is_empty(w->dispatch); step++) {
        struct dispatch_host *h = &w->hosts[draw(w, HOSTS)];

        if (step == STEPS_MAX)
            ck_abort_msg("the farm does not end");
        w->now += STEP_MS;
        if (h->state == HOST_STARTING) {
            dispatch_change(w->dispatch, h, HOST_READY, w->now);
        } else if (losses && h->count && !draw(w, 10)) {
            losses--;
            dispatch_change(w->dispatch, h, HOST_STARTING, w->now);
        } else if (losses && h->count && !draw(w, 10)) {
            uint64_t id = TAILQ_LAST(&h->tasks, farm_task_list)->id;

            w->tasks[id].on = NULL;
            dispatch_returned(w->dispatch, h, id, NULL, w->now);
        }
        for (unsigned i = 0; i < HOSTS; i++)
            finish_tasks(w, &w->hosts[i]);
        dispatch_assign(w->dispatch, true, w->now);
    }
}

static unsigned count_successes(const struct world *w)
{
    unsigned count = 0;

    for (unsigned i = 1; i <= TASKS; i++)
        count += w->tasks[i].successes == 1;
    return count;
}

START_TEST(each_task_succeeds_once_when_hosts_are_lost)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct world *w = world_new(seed);

        play(w, 3);
        ck_assert_msg(count_successes(w) == TASKS &&
                          !retry_policy_counts(w->retry_policy)->status &&
                          retry_policy_counts(w->retry_policy)->ended[OUTCOME_SUCCEEDED] == TASKS,
                      "seed %u", seed);
        world_free(w);
    }
}
END_TEST

static unsigned count_runs(const struct world *w)
{
    unsigned count = 0;

    for (unsigned i = 1; i <= TASKS; i++)
        count += w->tasks[i].runs;
    return count;
}

/* One host is broken (_i = 0), or two are. Each has at most 8 task_slots. */
START_TEST(a_broken_host_is_set_aside_after_few_tasks_whose_failures_stand)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct world *w = world_new(seed);
        const struct task_counts *tally = retry_policy_counts(w->retry_policy);
        unsigned broken = 1 + (unsigned)_i;

        w->broken[seed % HOSTS] = w->broken[(seed + (unsigned)_i) % HOSTS] = true;
        for (unsigned i = 0; i < HOSTS; i++) /* one that comes late may see too few tasks */
            dispatch_change(w->dispatch, &w->hosts[i], HOST_READY, w->now);
        play(w, 0);

        unsigned failed = TASKS - count_successes(w);
        ck_assert_msg(w->set_aside == broken && failed <= 25 * broken,
                      "seed %u: %u set aside, %u failed", seed, w->set_aside, failed);
        ck_assert_msg(count_runs(w) == TASKS && tally->ended[OUTCOME_FAILED] == failed &&
                          tally->status == 1,
                      "seed %u", seed);
        world_free(w);
    }
}
END_TEST

START_TEST(with_a_retry_for_each_broken_hosts_cost_no_task)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct world *w = world_new(seed);

        w->broken[seed % HOSTS] = w->broken[(seed + (unsigned)_i) % HOSTS] = true;
        w->options.retries = 1 + (unsigned)_i;
        play(w, 0);
        ck_assert_msg(count_successes(w) == TASKS && !retry_policy_counts(w->retry_policy)->status,
                      "seed %u: %u succeeded", seed, count_successes(w));
        world_free(w);
    }
}
END_TEST

/* Tasks of an hour, on hosts of 32 task_slots that are ready. */
static struct world *world_of_long_tasks(unsigned seed)
{
    struct world *w = world_new(seed);

    for (unsigned i = 1; i <= TASKS; i++)
        w->tasks[i].length_ms = 3600000;
    for (unsigned i = 0; i < HOSTS; i++) {
        w->hosts[i].task_slots = 32;
        dispatch_change(w->dispatch, &w->hosts[i], HOST_READY, w->now);
    }
    return w;
}

static void pass_time(struct world *w, uint64_t ms)
{
    for (uint64_t end = w->now + ms; w->now < end; w->now += 10ULL * STEP_MS) {
        for (unsigned i = 0; i < HOSTS; i++)
            finish_tasks(w, &w->hosts[i]);
        dispatch_assign(w->dispatch, true, w->now);
    }
}

START_TEST(bad_tasks_among_long_ones_leave_no_slot_idle_for_long)
{
    for (unsigned seed = 0; seed < 20; seed++) {
        struct world *w = world_of_long_tasks(seed);

        w->hosts[0].task_slots = 1; /* a witness, which is busy with task 1 */
        for (unsigned i = HOSTS + 1; i <= TASKS; i++) {
            w->tasks[i].bad = draw(w, 2);
            w->tasks[i].length_ms = w->tasks[i].bad ? 1 : w->tasks[i].length_ms;
        }
        pass_time(w, 180000);
        ck_assert_uint_eq(dispatch_load(w->dispatch).running, 1 + 32 * (HOSTS - 1));
        world_free(w);
    }
}
END_TEST

START_TEST(a_host_whose_fault_has_passed_does_not_wait_for_a_long_task_to_end)
{
    struct world *w = world_of_long_tasks(0);
    struct dispatch_host *h = &w->hosts[0];
    struct report fault = {0};

    w->faulty = true;
    pass_time(w, 1000);
    while (h->count > (unsigned)_i) {
        uint64_t id = TAILQ_FIRST(&h->tasks)->id;

        w->tasks[id].on = NULL;
        dispatch_returned(w->dispatch, h, id, &fault, w->now);
    }
    pass_time(w, 9000);
    ck_assert_uint_eq(h->count, _i);
    pass_time(w, 9000);
    ck_assert_uint_eq(h->count, _i + 1);
    pass_time(w, 9000);
    ck_assert_uint_eq(h->count, h->task_slots);
    ck_assert(w->set_aside == 1 && w->taken_back == 1);
    world_free(w);
}
END_TEST

/* They come in one run, at random, or in runs at a fixed distance. */
START_TEST(bad_tasks_cost_no_host_and_none_is_run_twice)
{
    for (unsigned seed = 0; seed < 3 * SEEDS; seed++) {
        struct world *w = world_new(seed);
        const struct task_counts *tally = retry_policy_counts(w->retry_policy);
        unsigned first = draw(w, TASKS);
        unsigned last = first + draw(w, TASKS);
        unsigned period = 2 + draw(w, 60);
        unsigned bad = 0;

        for (unsigned i = 1; i <= TASKS; i++) {
            w->tasks[i].bad = seed % 3 == 0   ? i >= first && i <= last
                              : seed % 3 == 1 ? draw(w, TASKS) < first
                                              : i % period <= first % period;
            w->tasks[i].length_ms = w->tasks[i].bad ? 1 : w->tasks[i].length_ms;
            bad += w->tasks[i].bad;
        }
        play(w, 0);
        ck_assert_msg(count_runs(w) == TASKS && count_successes(w) == TASKS - bad &&
                          tally->status == (bad > 0) && tally->ended[OUTCOME_FAILED] == bad,
                      "seed %u", seed);
        world_free(w);
    }
}
END_TEST

/* Host a alone is ready, with TASK_SLOTS, and has its tasks. */
static struct world *world_of_one_block(unsigned task_slots)
{
    struct world *w = world_new(0);

    w->next_id = TASKS - task_slots;
    for (unsigned i = 0; i < HOSTS; i++)
        w->hosts[i].task_slots = task_slots;
    w->options.retries = 3;
    dispatch_change(w->dispatch, &w->hosts[0], HOST_READY, w->now);
    w->now = 5000;
    dispatch_assign(w->dispatch, true, w->now);
    ck_assert_uint_eq(w->hosts[0].count, task_slots);
    return w;
}

static void replace_block(struct world *w, unsigned host, const struct block_limit *limit)
{
    dispatch_cut_off(w->dispatch, &w->hosts[host], limit, false, w->now);
    dispatch_change(w->dispatch, &w->hosts[host], HOST_DOWN, w->now);
    dispatch_change(w->dispatch, &w->hosts[host + 1], HOST_READY, w->now);
    dispatch_assign(w->dispatch, true, w->now);
}

START_TEST(a_task_that_began_late_in_its_block_gets_a_new_one_and_no_third)
{
    static const struct block_limit limit = {.is_time = true};
    struct world *w = world_of_one_block(1);

    w->hosts[0].new_until = w->hosts[4].new_until = 1000;
    dispatch_change(w->dispatch, &w->hosts[4], HOST_READY, w->now);
    dispatch_cut_off(w->dispatch, &w->hosts[0], &limit, false, w->now);
    dispatch_assign(w->dispatch, true, w->now);
    ck_assert_uint_eq(dispatch_out(w->dispatch), 0);
    replace_block(w, 0, &limit);
    ck_assert_uint_eq(w->hosts[1].count, 1);
    replace_block(w, 1, &limit);
    ck_assert(dispatch_is_empty(w->dispatch) && count_runs(w) == 2);
    ck_assert_uint_eq(retry_policy_counts(w->retry_policy)->ended[OUTCOME_TIMED_OUT], 1);
    world_free(w);
}
END_TEST

START_TEST(of_the_tasks_on_a_host_over_its_memory_each_gets_one_to_itself_and_no_third)
{
    static const struct block_limit limit;
    struct world *w = world_of_one_block(2);

    replace_block(w, 0, &limit);
    ck_assert_uint_eq(w->hosts[1].count, 1);
    replace_block(w, 1, &limit);
    pass_time(w, 6000);
    ck_assert(dispatch_is_empty(w->dispatch) && count_runs(w) == 4 && count_successes(w) == 1);
    ck_assert_int_eq(retry_policy_counts(w->retry_policy)->status, 137);
    world_free(w);
}
END_TEST

START_TEST(no_task_starts_in_a_block_that_would_end_first)
{
    struct world *w = world_new(2);

    w->options.task_time = 5000;
    for (unsigned i = 1; i < HOSTS; i++)
        w->hosts[i].ends_at = 10000ULL * i;
    play(w, 0);
    ck_assert_uint_eq(count_successes(w), TASKS);
    world_free(w);
}
END_TEST

START_TEST(without_a_task_time_it_is_learnt_and_not_taken_from_the_timeout)
{
    struct world *w = world_new(2);
    struct dispatch_host *h = &w->hosts[0];

    w->options.timeout = 3600000;
    play(w, 0);
    h->ends_at = w->now + 1000;
    ck_assert(!dispatch_has_time(w->dispatch, h, w->now));
    h->ends_at = w->now + 5000;
    ck_assert(dispatch_has_time(w->dispatch, h, w->now));
    world_free(w);
}
END_TEST

static int collect(void *arg, unsigned stream, const char *data, size_t len)
{
    buf_add(&((struct buf *)arg)[stream - 1], data, len);
    return 0;
}

START_TEST(the_spool_gives_back_what_it_got_and_bounds_its_memory)
{
    enum {
        HELD = 40
    };
    struct buf sent[HELD][2] = {0};
    struct spool spool = {0};
    static char piece[65536];
    unsigned seed = 1;
    struct error err;

    for (unsigned i = 0; i < 1500; i++) {
        unsigned task = (unsigned)rand_r(&seed) % HELD;
        unsigned stream = (unsigned)rand_r(&seed) % 8 == 0;
        size_t len = 1 + (size_t)rand_r(&seed) % sizeof piece;

        memset(piece, (int)i, len);
        buf_add(&sent[task][stream], piece, len);
        ck_assert_uint_eq(spool_add(&spool, task + 1, stream + 1, piece, len, &err), 0);
        ck_assert_uint_le(spool.in_memory, 16 << 20);
    }
    for (unsigned task = 0; task < HELD; task++) {
        struct buf got[2] = {0};

        ck_assert_int_eq(spool_take(&spool, task + 1, collect, got, &err), SPOOL_WHOLE);
        for (unsigned i = 0; i < 2; i++) {
            ck_assert_uint_eq(got[i].len, sent[task][i].len);
            ck_assert(!memcmp(buf_str(&got[i]), buf_str(&sent[task][i]), got[i].len));
            buf_free(&got[i]);
            buf_free(&sent[task][i]);
        }
    }
    ck_assert(!spool.file && !spool.in_memory);
    spool_free(&spool);
}
END_TEST

struct spoiler {
    struct loop *loop;
    int copy, unreadable;
};

/* After the first piece, long before the source has read as far ahead as it may. */
static void spoil_copy(void *arg)
{
    const struct spoiler *s = arg;

    dup2(s->unreadable, s->copy);
    loop_stop(s->loop);
}

/* Tasks that were counted but cannot be read would keep the farm waiting for ever. */
START_TEST(after_a_read_error_on_the_copy_only_the_tasks_that_were_read_wait)
{
    enum {
        LINES = 20000
    };
    static const struct resume resume;
    struct loop *loop = loop_new();
    int file = memfd_create("tasks", MFD_CLOEXEC);
    int next_fds[] = {dup(file), dup(file)}; /* for the source's file, and its copy */
    struct spoiler spoiler = {loop, next_fds[1], open("/", O_RDONLY | O_CLOEXEC)};
    char *command = xasprintf("%0200d", 0);
    struct buf text = {0};
    struct error err;
    char path[32];

    for (unsigned i = 0; i < LINES; i++)
        buf_printf(&text, "%s\n", command);
    ck_assert_int_eq(io_write_all(file, text.data, text.len), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    close(next_fds[0]);
    close(next_fds[1]);

    struct farm_options options = {.taskfile = path};
    struct task_register reg = {.options = &options, .past = &resume};
    struct task_source *s = task_source_open(&options, &reg, &err);
    const struct task_source_state *state = task_source_state(s);
    ck_assert_uint_eq(state->waiting, LINES);
    task_source_start(s, loop, spoil_copy, &spoiler);
    while (!state->failure)
        loop_run(loop);
    ck_assert_int_eq(state->failure->errnum, EISDIR);
    ck_assert(state->waiting > 0 && state->waiting < LINES);
    for (struct farm_task *t; (t = task_source_next(s)); free(t))
        if (strcmp(t->command, command) != 0)
            ck_abort_msg("a part of a line is a task: %s", t->command);
    ck_assert_uint_eq(state->waiting, 0);
    task_source_free(s);
    loop_free(loop);
    free(command);
    buf_free(&text);
}
END_TEST

START_TEST(mounts_whose_locks_no_other_host_sees_are_known)
{
    static const char mountinfo[] =
        "30 1 0:41 / /a rw shared:1 - nfs s:/a rw,vers=3,nolock,local_lock=all\n"
        "31 1 0:4 / /nolock rw - nfs4 s:/b rw,vers=4.2,local_lock=none\n"
        "32 1 507:2 / /c rw - lustre 10.0.0.1@tcp:/c rw,localflock,lazystatfs\n"
        "33 1 507:3 / /d rw - lustre 10.0.0.1@tcp:/d rw,flock\n";

    ck_assert(journal_locks_are_local(mountinfo, makedev(0, 41)));
    ck_assert(!journal_locks_are_local(mountinfo, makedev(0, 4)));
    ck_assert(journal_locks_are_local(mountinfo, makedev(507, 2)));
    ck_assert(!journal_locks_are_local(mountinfo, makedev(507, 3)));
}
END_TEST

SUITE(farm)
{
    tcase_add_test(tc, mounts_whose_locks_no_other_host_sees_are_known);
    tcase_add_test(tc, each_task_succeeds_once_when_hosts_are_lost);
    tcase_add_loop_test(tc, a_broken_host_is_set_aside_after_few_tasks_whose_failures_stand, 0, 2);
    tcase_add_loop_test(tc, with_a_retry_for_each_broken_hosts_cost_no_task, 0, 2);
    tcase_add_test(tc, bad_tasks_among_long_ones_leave_no_slot_idle_for_long);
    tcase_add_loop_test(tc, a_host_whose_fault_has_passed_does_not_wait_for_a_long_task_to_end, 0,
                        2);
    tcase_add_test(tc, bad_tasks_cost_no_host_and_none_is_run_twice);
    tcase_add_test(tc, a_task_that_began_late_in_its_block_gets_a_new_one_and_no_third);
    tcase_add_test(tc, of_the_tasks_on_a_host_over_its_memory_each_gets_one_to_itself_and_no_third);
    tcase_add_test(tc, no_task_starts_in_a_block_that_would_end_first);
    tcase_add_test(tc, without_a_task_time_it_is_learnt_and_not_taken_from_the_timeout);
    tcase_add_test(tc, the_spool_gives_back_what_it_got_and_bounds_its_memory);
    tcase_add_test(tc, after_a_read_error_on_the_copy_only_the_tasks_that_were_read_wait);
}
