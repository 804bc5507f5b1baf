/* The pool of blocks, with a scheduler that takes every job, and foremen that call over loopback.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/blocks/blocks.h"
#include "farm/blocks/need_check.h"
#include "farm/blocks/pool.h"
#include "lib/net/dial.h"
#include "tests/unit/unit.h"

enum {
    SLOTS = 4,
    LONG_MS = 600000
};

static struct farm_options options = {.slots_each = 1, .idle_timeout = LONG_MS};
static struct farm_core core;
static struct blocks *blocks;
static struct timer *pause_timer;
static struct dial_request request;
static struct error err;
static uint64_t usual_waiting;
static unsigned questions;

static struct gateway {
    struct key *key;
    struct dial *dial;
    struct resumable *resumable; /* once it was welcomed */
} first, second, third;

static int submit(char *const *args, struct batch_job *job, struct error *error)
{
    (void)args, (void)error;
    strcpy(job->id, "1");
    return 0;
}

static int look(struct batch_job *jobs, size_t count, struct error *error)
{
    (void)error;
    for (size_t i = 0; i < count; i++)
        jobs[i].state = BATCH_RUNNING;
    return 0;
}

/* Its hosts have SLOTS slots, and 1 TiB. */
static enum block_answer shape(struct block_request *r, const struct block_wish *wish,
                               const struct block_need *need, unsigned tasks, struct error *error)
{
    (void)wish;
    questions++;
    r->parts = *need;
    r->parts.ranks *= tasks;
    r->slots = r->parts.ranks * need->cpus;
    r->holds_gpus = need->gpus;
    error_set(error, "too large");
    return need->cpus > SLOTS || need->memory > 1ULL << 40 ? BLOCK_REFUSED : BLOCK_GRANTED;
}

static int remove_jobs(char *const *ids, struct error *error)
{
    (void)ids, (void)error;
    return 0;
}

static const struct scheduler_submit scheduler = {
    .submit = submit, .look = look, .remove = remove_jobs, .shape_block = shape};
static const struct block_wish wish = {
    .system = &scheduler, .slots = SLOTS, .slots_each = 1, .time_ms = LONG_MS};

static uint64_t waiting(void *arg)
{
    (void)arg;
    return usual_waiting;
}

static bool precedes(void *arg, const struct farm_task *placed)
{
    (void)arg, (void)placed;
    return false;
}

static void ignore_event(void *arg, json_t *event)
{
    (void)arg;
    json_decref(event);
}

static void ignore(void *arg)
{
    (void)arg;
}

static void ignore_farm_msg(void *arg, qt_farm_msg *farm_msg)
{
    (void)arg, (void)farm_msg;
}

static void ignore_break(void *arg, const char *why)
{
    (void)arg, (void)why;
}

static void stop(void *arg)
{
    loop_stop(arg);
}

static void turn(void)
{
    timer_in(pause_timer, 1);
    loop_run(core.loop);
}

/* The suite's time limit is the deadline. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    turn()

static void tend(void)
{
    blocks_tend(blocks, true);
    AWAIT(!blocks->call);
}

static void read_script(void)
{
    char *script = block_listener_script(blocks->block_listener, 1);
    struct strv words = {0};
    char loopback[32];

    strv_split(&words, strstr(script, " block 1 "), " ");
    snprintf(loopback, sizeof loopback, "%.*s,127.0.0.1", (int)strcspn(words.v[2], ","),
             words.v[2]);
    request =
        (struct dial_request){.hello = {.protocol = QT_PROTOCOL, .node = 1}, .timeout_ms = LONG_MS};
    ck_assert(net_endpoints_parse(&request.to, loopback));
    ck_assert(fingerprint_parse(&request.expected, words.v[3]));
    strv_free(&words);
    free(script);
}

static void open_pool(const struct block_request *usual, unsigned max_blocks)
{
    static const struct dispatch_ops ops = {.waiting = waiting, .precedes = precedes};
    static const struct recorder_ops recorder_ops = {.wrote = ignore, .for_log = ignore_event};
    static const struct resume resume;

    setenv("HOME", "/dev/null", 1); /* so keys come as the jobs' tags */
    options.taskfile = "tasks";
    options.max_blocks = max_blocks;
    core = (struct farm_core){.options = &options, .loop = loop_new()};
    core.brief = (qt_brief){.cwd = "/", .shell = ""};
    settings_defaults(&core.settings);
    core.advance = timer_new(core.loop, ignore, NULL);
    core.tick = timer_new(core.loop, ignore, NULL);
    core.recorder = recorder_new(core.loop, &options, &resume, -1, &recorder_ops, NULL);
    core.retry_policy = retry_policy_new(&options, &recorder_retry_policy_ops, core.recorder);
    core.dispatch = dispatch_new(&options, core.retry_policy, &ops, NULL);
    pause_timer = timer_new(core.loop, stop, core.loop);
    blocks = blocks_new(&core, &wish, usual, &err);
    ck_assert_msg(blocks, "%s", err.text);
    read_script();
}

/* A block's worth of tasks waits, and block 1 is submitted. */
static void begin(void)
{
    static const struct block_request usual = {
        .system = &scheduler, .time_ms = LONG_MS, .slots = SLOTS, .parts = {SLOTS, 1, 0, 0, 0}};

    usual_waiting = SLOTS;
    open_pool(&usual, 2);
    tend();
}

static void end(void)
{
    dial_cancel(first.dial);
    resumable_free(first.resumable);
    resumable_free(second.resumable);
    resumable_free(third.resumable);
    blocks_free(blocks);
    AWAIT(!record_writer_backlog(recorder_record_writer(core.recorder)));
    key_free(first.key);
    key_free(second.key);
    key_free(third.key);
    dispatch_free(core.dispatch);
    retry_policy_free(core.retry_policy);
    recorder_free(core.recorder);
    timer_free(core.advance);
    timer_free(core.tick);
    timer_free(pause_timer);
    loop_free(core.loop);
}

static void on_answer(void *arg, const struct dial_result *result)
{
    static const struct resumable_ops ops = {ignore_farm_msg, ignore_break, NULL, NULL};
    struct gateway *f = arg;

    f->dial = NULL;
    if (!result->conn || result->answer->type != QT_WELCOME) {
        conn_free(result->conn);
        return;
    }
    f->resumable = resumable_new(core.loop, NULL, &ops, NULL);
    resumable_attach(f->resumable, result->conn);
}

static void call(struct gateway *f)
{
    resumable_free(f->resumable);
    f->resumable = NULL;
    request.key = f->key;
    f->dial = dial_start(core.loop, &request, on_answer, f);
}

/* Returns the block's one host. */
static struct dispatch_host *start_numbered(struct gateway *f, unsigned number, unsigned slots)
{
    qt_workers workers = {"1", 0, 0, {1, &(qt_workers_host){"n1", slots, slots}}};
    const struct block *k = pool_find(blocks, number);

    request.hello.node = number;
    f->key = key_generate(&err);
    block_listener_vouch(blocks->block_listener, key_fingerprint(f->key)->hex);
    call(f);
    AWAIT(!f->dial);
    ck_assert(f->resumable);
    resumable_send(f->resumable, &(qt_farm_msg){.content = {QT_WORKERS, {.workers = workers}}});
    AWAIT(k->farm_job->introduced);
    return &k->farm_job->hosts->host;
}

static struct dispatch_host *start_block(struct gateway *f)
{
    return start_numbered(f, 1, SLOTS);
}

static void make_ready(struct dispatch_host *h)
{
    dispatch_change(core.dispatch, h, HOST_READY, pool_now(blocks));
}

static void add_tasks(unsigned count, struct task_shape s)
{
    static uint64_t id;

    while (count--) {
        struct farm_task *t = xcalloc(1, sizeof *t + 1);

        t->id = ++id;
        t->shape = s;
        t->is_placed = true;
        dispatch_place(core.dispatch, t);
    }
}

static uint64_t failed(void)
{
    return retry_policy_counts(core.retry_policy)->ended[OUTCOME_FAILED];
}

START_TEST(a_block_that_is_short_of_memory_is_kept_and_another_is_submitted)
{
    begin();

    struct dispatch_host *h = start_block(&first);
    dispatch_change(core.dispatch, h, HOST_READY, pool_now(blocks));
    tend();
    ck_assert_uint_eq(blocks->count, 1);

    dispatch_change(core.dispatch, h, HOST_RESTING, pool_now(blocks));
    tend();
    ck_assert_uint_eq(blocks->count, 2);
    ck_assert_int_eq(pool_find(blocks, 1)->phase, BLOCK_LINKED);
    end();
}
END_TEST

START_TEST(a_block_that_was_started_again_is_not_displaced_by_its_first_gateway)
{
    begin();
    start_block(&first);
    start_block(&second);
    blocks->wants_tags = false;
    call(&first);
    AWAIT(blocks->wants_tags || !first.dial); /* it is a stranger, or has an answer */
    ck_assert(!first.resumable);
    ck_assert(fingerprint_equal(&pool_find(blocks, 1)->key, key_fingerprint(second.key)));
    end();
}
END_TEST

START_TEST(a_block_on_a_host_that_is_set_aside_is_kept_once_a_trial_is_due)
{
    struct report fault;

    begin();

    struct dispatch_host *h = start_block(&first);
    const struct block *k = pool_find(blocks, 1);
    uint64_t now = pool_now(blocks);
    report_init(&fault, CAUSE_CWD_MISSING, h->name, "cannot enter /");
    retry_policy_returned(core.retry_policy, h->health, xcalloc(1, sizeof(struct farm_task) + 1),
                          &fault, now);

    struct block_facts facts = block_facts(k, now);
    ck_assert_int_eq(block_judge(k, &facts, now), BLOCK_USELESS);
    facts = block_facts(k, now + 10000);
    ck_assert_int_eq(block_judge(k, &facts, now + 10000), BLOCK_KEEP);
    end();
}
END_TEST

START_TEST(each_need_gets_a_block_before_any_gets_two_and_gpus_only_as_many_as_wait)
{
    open_pool(NULL, 4);
    usual_waiting = 2;
    add_tasks(3, (struct task_shape){.cpus = 1, .gpus = 1});
    add_tasks(2, (struct task_shape){.cpus = 2, .ranks = 5, .time_ms = 2 * LONG_MS});
    add_tasks(1, (struct task_shape){.cpus = 3});
    for (int i = 0; i < 4; i++)
        tend();
    ck_assert(pool_find(blocks, 1)->request.holds_gpus);
    ck_assert_uint_eq(pool_find(blocks, 1)->request.slots, 3);
    ck_assert_uint_eq(pool_find(blocks, 2)->request.slots, 10);
    ck_assert_uint_gt(pool_find(blocks, 2)->request.time_ms, 2 * LONG_MS);
    ck_assert_uint_eq(pool_find(blocks, 3)->need.cpus, 3);
    ck_assert_uint_eq(pool_find(blocks, 4)->need.ranks, 5);
    end();
}
END_TEST

START_TEST(a_block_with_gpus_takes_no_other_task_and_makes_way_for_one_that_does)
{
    open_pool(NULL, 1);
    add_tasks(1, (struct task_shape){.cpus = 1, .gpus = 1});
    tend();
    make_ready(start_block(&first));
    usual_waiting = 1;
    tend();
    ck_assert(!pool_find(blocks, 1)->retired);

    refusals_add(&blocks->refusals, &pool_find(blocks, 1)->need, "", pool_now(blocks));
    dispatch_assign(core.dispatch, true, pool_now(blocks));
    ck_assert_uint_eq(dispatch_out(core.dispatch), 0);
    tend();
    tend();
    ck_assert_int_eq(pool_find(blocks, 1)->phase, BLOCK_LEAVING);
    ck_assert_uint_eq(blocks->failures, 0);
    end();
}
END_TEST

START_TEST(at_the_most_blocks_one_makes_way_for_a_large_task_but_none_for_an_impossible_one)
{
    begin();
    usual_waiting = 100;
    tend();
    make_ready(start_block(&first));
    add_tasks(2, (struct task_shape){.cpus = SLOTS + 1});
    tend();
    tend();
    ck_assert_uint_eq(failed(), 2);
    ck_assert_uint_eq(blocks->count, 2);

    add_tasks(1, (struct task_shape){.cpus = 1, .ranks = 2 * SLOTS});
    while (blocks->last_number < 3)
        tend();
    ck_assert(!pool_find(blocks, 1)->retired);
    ck_assert(!pool_find(blocks, 2));
    ck_assert_uint_eq(pool_find(blocks, 3)->request.slots, 2 * SLOTS);
    end();
}
END_TEST

START_TEST(the_only_block_of_small_tasks_makes_way_once_it_has_had_its_turn)
{
    struct backlog l = {0};

    begin();
    make_ready(start_block(&first));
    add_tasks(1, (struct task_shape){.cpus = 1, .ranks = 2 * SLOTS});

    struct block *k = pool_find(blocks, 1);
    uint64_t now = k->submitted_at = k->since;
    backlog_read(&l, &core, &blocks->refusals, now);
    backlog_offer(&l, k, now);
    ck_assert_ptr_eq(backlog_next(&l), l.rows);
    ck_assert(!backlog_victim(&l, l.rows, &blocks->all, &wish, 1000, now + 999));
    ck_assert_ptr_eq(backlog_victim(&l, l.rows, &blocks->all, &wish, 1000, now + 1000), k);
    end();
}
END_TEST

START_TEST(a_block_that_was_made_for_one_task_makes_way_when_many_wait)
{
    const struct task_shape large = {.cpus = 1, .memory = 8ULL << 30};

    open_pool(NULL, 1);
    add_tasks(1, large);
    tend();
    make_ready(start_numbered(&first, 1, 1));

    struct block *k = pool_find(blocks, 1);
    uint64_t now = k->submitted_at = k->since;
    for (unsigned many = 0; many < 2; many++) {
        struct backlog l = {0};

        add_tasks(many ? 20 : 1, large);
        backlog_read(&l, &core, &blocks->refusals, now);
        backlog_offer(&l, k, now);
        ck_assert_ptr_eq(backlog_victim(&l, l.rows, &blocks->all, &wish, 0, now), many ? k : NULL);
    }
    end();
}
END_TEST

START_TEST(after_three_blocks_that_do_not_fit_their_tasks_fail_and_smaller_ones_do_not)
{
    struct gateway *gateways[] = {&first, &second, &third};

    open_pool(NULL, 8);
    add_tasks(1, (struct task_shape){.cpus = SLOTS});
    for (unsigned i = 0; i < MISFITS_MAX; i++) {
        tend();
        ck_assert_uint_eq(failed(), 0);
        start_numbered(gateways[i], i + 1, SLOTS - 1);
    }
    blocks->submit_at = NEVER;
    tend();
    add_tasks(1, (struct task_shape){.cpus = SLOTS - 1});
    tend();
    ck_assert_uint_eq(failed(), 1);
    ck_assert_uint_eq(dispatch_placed_waiting(core.dispatch), 1);
    ck_assert(!blocks_failure(blocks));
    end();
}
END_TEST

START_TEST(many_needs_take_one_question_and_one_that_is_refused_is_found_in_a_few)
{
    static struct block_need needs[10000];
    struct block_need refused;

    for (unsigned i = 0; i < COUNT_OF(needs); i++)
        needs[i] = (struct block_need){1 + i % 7, 1 + i % SLOTS, 0, (uint64_t)i << 20, i};
    ck_assert_int_eq(need_check(needs, COUNT_OF(needs), &wish, &refused, &err), BLOCK_GRANTED);
    ck_assert_uint_eq(questions, 1);

    needs[4321].memory = 1ULL << 41;
    ck_assert_int_eq(need_check(needs, COUNT_OF(needs), &wish, &refused, &err), BLOCK_REFUSED);
    ck_assert_uint_eq(refused.memory, 1ULL << 41);
    ck_assert_uint_le(questions, 32);
}
END_TEST

SUITE(farm_pool)
{
    tcase_add_test(tc, a_block_that_is_short_of_memory_is_kept_and_another_is_submitted);
    tcase_add_test(tc, a_block_that_was_started_again_is_not_displaced_by_its_first_gateway);
    tcase_add_test(tc, a_block_on_a_host_that_is_set_aside_is_kept_once_a_trial_is_due);
    tcase_add_test(tc, each_need_gets_a_block_before_any_gets_two_and_gpus_only_as_many_as_wait);
    tcase_add_test(tc, a_block_with_gpus_takes_no_other_task_and_makes_way_for_one_that_does);
    tcase_add_test(
        tc, at_the_most_blocks_one_makes_way_for_a_large_task_but_none_for_an_impossible_one);
    tcase_add_test(tc, the_only_block_of_small_tasks_makes_way_once_it_has_had_its_turn);
    tcase_add_test(tc, a_block_that_was_made_for_one_task_makes_way_when_many_wait);
    tcase_add_test(tc, after_three_blocks_that_do_not_fit_their_tasks_fail_and_smaller_ones_do_not);
    tcase_add_test(tc, many_needs_take_one_question_and_one_that_is_refused_is_found_in_a_few);
}
