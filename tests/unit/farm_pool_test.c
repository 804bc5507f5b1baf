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
static struct yard yard;
static struct blocks *blocks;
static struct timer *pause_timer;
static struct dial_request request;
static struct error err;

static struct foreman {
    struct key *key;
    struct dial *dial;
    struct tether *tether; /* once it was welcomed */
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

static void ignore(void *arg)
{
    (void)arg;
}

static void ignore_slip(void *arg, qt_slip *slip)
{
    (void)arg, (void)slip;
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
    loop_run(yard.loop);
}

/* The suite's time limit is the deadline. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    turn()

static void tend(void)
{
    blocks_tend(blocks, true);
    AWAIT(!blocks->errand);
}

static void read_script(void)
{
    char *script = reception_script(blocks->reception, 1);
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
    static const struct batch_system system = {
        .submit = submit, .look = look, .remove = remove_jobs};
    static const struct order order = {.system = &system, .time_ms = LONG_MS, .slots = SLOTS};
    static const struct dispatch_ops ops = {.waiting = waiting};
    static const struct ledger_ops ledger_ops = {ignore, ignore};
    static const struct past past;

    setenv("HOME", "/dev/null", 1); /* so keys come as the jobs' tags */
    options.taskfile = "tasks";
    yard = (struct yard){.options = &options, .loop = loop_new()};
    yard.brief = (qt_brief){.cwd = "/", .shell = ""};
    settings_defaults(&yard.settings);
    yard.advance = timer_new(yard.loop, ignore, NULL);
    yard.tick = timer_new(yard.loop, ignore, NULL);
    yard.ledger = ledger_new(yard.loop, &options, &past, -1, &ledger_ops, NULL);
    yard.conduct = conduct_new(&options, &ledger_conduct_ops, yard.ledger);
    yard.dispatch = dispatch_new(&options, yard.conduct, &ops, NULL);
    pause_timer = timer_new(yard.loop, stop, yard.loop);
    blocks = blocks_new(&yard, &order, &err);
    ck_assert_msg(blocks, "%s", err.text);
    read_script();
    tend();
}

static void end(void)
{
    dial_cancel(first.dial);
    tether_free(first.tether);
    tether_free(second.tether);
    blocks_free(blocks);
    AWAIT(!scribe_backlog(ledger_scribe(yard.ledger)));
    key_free(first.key);
    key_free(second.key);
    dispatch_free(yard.dispatch);
    conduct_free(yard.conduct);
    ledger_free(yard.ledger);
    timer_free(yard.advance);
    timer_free(yard.tick);
    timer_free(pause_timer);
    loop_free(yard.loop);
}

static void on_answer(void *arg, const struct dial_result *result)
{
    static const struct tether_ops ops = {ignore_slip, ignore_break, NULL};
    struct foreman *f = arg;

    f->dial = NULL;
    if (!result->conn || result->answer->type != QT_WELCOME) {
        conn_free(result->conn);
        return;
    }
    f->tether = tether_new(yard.loop, NULL, &ops, NULL);
    tether_attach(f->tether, result->conn);
}

static void call(struct foreman *f)
{
    tether_free(f->tether);
    f->tether = NULL;
    request.key = f->key;
    f->dial = dial_start(yard.loop, &request, on_answer, f);
}

/* Returns the block's one host. */
static struct host *start_block(struct foreman *f)
{
    qt_crew crew = {"1", 0, 0, {1, &(qt_crew_host){"n1", SLOTS}}};
    const struct block *k = pool_find(blocks, 1);

    f->key = key_generate(&err);
    reception_vouch(blocks->reception, key_fingerprint(f->key)->hex);
    call(f);
    AWAIT(!f->dial);
    ck_assert(f->tether);
    tether_send(f->tether, &(qt_slip){.errand = {QT_CREW, {.crew = crew}}});
    AWAIT(k->depot->introduced);
    return &k->depot->posts->host;
}

START_TEST(a_block_that_is_short_of_memory_is_kept_and_another_is_submitted)
{
    begin();

    struct host *h = start_block(&first);
    dispatch_change(yard.dispatch, h, HOST_READY, pool_now(blocks));
    tend();
    ck_assert_uint_eq(blocks->count, 1);

    dispatch_change(yard.dispatch, h, HOST_RESTING, pool_now(blocks));
    tend();
    ck_assert_uint_eq(blocks->count, 2);
    ck_assert_int_eq(pool_find(blocks, 1)->phase, BLOCK_LINKED);
    end();
}
END_TEST

START_TEST(a_block_that_was_started_again_is_not_displaced_by_its_first_foreman)
{
    begin();
    start_block(&first);
    start_block(&second);
    blocks->wants_tags = false;
    call(&first);
    AWAIT(blocks->wants_tags || !first.dial); /* it is a stranger, or has an answer */
    ck_assert(!first.tether);
    ck_assert(fingerprint_equal(&pool_find(blocks, 1)->key, key_fingerprint(second.key)));
    end();
}
END_TEST

START_TEST(a_block_on_a_host_that_is_set_aside_is_kept_once_a_trial_is_due)
{
    struct report fault;

    begin();

    struct host *h = start_block(&first);
    const struct block *k = pool_find(blocks, 1);
    uint64_t now = pool_now(blocks);
    report_init(&fault, CAUSE_CWD_MISSING, h->name, "cannot enter /");
    conduct_returned(yard.conduct, h->standing, xcalloc(1, sizeof(struct task) + 1), &fault, now);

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
    tcase_add_test(tc, a_block_that_was_started_again_is_not_displaced_by_its_first_foreman);
    tcase_add_test(tc, a_block_on_a_host_that_is_set_aside_is_kept_once_a_trial_is_due);
}
