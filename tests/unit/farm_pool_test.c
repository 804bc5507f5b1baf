/* The pool of blocks, with a scheduler that takes every job, and foremen that call over loopback.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/blocks/blocks.h"
#include "farm/blocks/pool.h"
#include "lib/net/dial.h"
#include "tests/unit/unit.h"

enum {
    SLOTS = 4,
    LONG_MS = 600000
};

static struct farm_options options = {.slots_each = 1, .max_blocks = 2, .idle_timeout = LONG_MS};
static struct farm_core core;
static struct blocks *blocks;
static struct timer *pause_timer;
static struct dial_request request;
static struct error err;

static struct gateway {
    struct key *key;
    struct dial *dial;
    struct resumable *resumable; /* once it was welcomed */
} first, second;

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

static int remove_jobs(char *const *ids, struct error *error)
{
    (void)ids, (void)error;
    return 0;
}

static uint64_t waiting(void *arg)
{
    (void)arg;
    return SLOTS;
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

/* A block's worth of tasks waits, and block 1 is submitted. */
static void begin(void)
{
    static const struct scheduler_submit system = {
        .submit = submit, .look = look, .remove = remove_jobs};
    static const struct block_request wanted = {
        .system = &system, .time_ms = LONG_MS, .slots = SLOTS};
    static const struct dispatch_ops ops = {.waiting = waiting};
    static const struct recorder_ops recorder_ops = {.wrote = ignore, .for_log = ignore_event};
    static const struct resume resume;

    setenv("HOME", "/dev/null", 1); /* so keys come as the jobs' tags */
    options.taskfile = "tasks";
    core = (struct farm_core){.options = &options, .loop = loop_new()};
    core.brief = (qt_brief){.cwd = "/", .shell = ""};
    settings_defaults(&core.settings);
    core.advance = timer_new(core.loop, ignore, NULL);
    core.tick = timer_new(core.loop, ignore, NULL);
    core.recorder = recorder_new(core.loop, &options, &resume, -1, &recorder_ops, NULL);
    core.retry_policy = retry_policy_new(&options, &recorder_retry_policy_ops, core.recorder);
    core.dispatch = dispatch_new(&options, core.retry_policy, &ops, NULL);
    pause_timer = timer_new(core.loop, stop, core.loop);
    blocks = blocks_new(&core, &wanted, &err);
    ck_assert_msg(blocks, "%s", err.text);
    read_script();
    tend();
}

static void end(void)
{
    dial_cancel(first.dial);
    resumable_free(first.resumable);
    resumable_free(second.resumable);
    blocks_free(blocks);
    AWAIT(!record_writer_backlog(recorder_record_writer(core.recorder)));
    key_free(first.key);
    key_free(second.key);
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
static struct dispatch_host *start_block(struct gateway *f)
{
    qt_workers workers = {"1", 0, 0, {1, &(qt_workers_host){"n1", SLOTS, SLOTS}}};
    const struct block *k = pool_find(blocks, 1);

    f->key = key_generate(&err);
    block_listener_vouch(blocks->block_listener, key_fingerprint(f->key)->hex);
    call(f);
    AWAIT(!f->dial);
    ck_assert(f->resumable);
    resumable_send(f->resumable, &(qt_farm_msg){.content = {QT_WORKERS, {.workers = workers}}});
    AWAIT(k->farm_job->introduced);
    return &k->farm_job->hosts->host;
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

SUITE(farm_pool)
{
    tcase_add_test(tc, a_block_that_is_short_of_memory_is_kept_and_another_is_submitted);
    tcase_add_test(tc, a_block_that_was_started_again_is_not_displaced_by_its_first_gateway);
    tcase_add_test(tc, a_block_on_a_host_that_is_set_aside_is_kept_once_a_trial_is_due);
}
