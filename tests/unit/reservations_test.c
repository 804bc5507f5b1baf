/* A gateway's reservations, between a played farm, leader and worker. */
#include "farm/gateway/reservations.h"

#include <inttypes.h>
#include <string.h>

#include "lib/util/paths.h"
#include "plugin/scheduler.h"
#include "tests/unit/fake_job.h"
#include "tests/unit/unit.h"

static const struct job job = {.scheduler = SCHEDULER_LOCAL, .id = "42"};
static qt_placed_ranks on_second[] = {{2, 1}};
static qt_placed_ranks on_both[] = {{2, 1}, {1, 2}};

static struct loop *loop;
static struct reservations *all;
static struct strv devices;
static struct buf heard;
static qt_farm_msg passed; /* the last for a worker */

#define ASSERT_HEARD(text)                                                                         \
    do {                                                                                           \
        ck_assert_str_eq(buf_str(&heard), text);                                                   \
        heard.len = 0;                                                                             \
    } while (0)

static void to_worker(void *arg, const qt_farm_msg *m)
{
    (void)arg;
    wire_free_farm_msg(&passed);
    wire_copy_farm_msg(m, &passed);
    buf_printf(&heard, m->content.type == QT_RUN ? "run;" : "other;");
}

static void to_farm(void *arg, const qt_farm_msg *m)
{
    const qt_result *result = &FARM_MSG(m).result;
    const qt_returned *returned = &FARM_MSG(m).returned;

    (void)arg;
    ck_assert(m->node == 2 && m->life == 3);
    if (m->content.type == QT_RETURNED)
        buf_printf(&heard, "returned %" PRIu64 "%s%s;", (uint64_t)returned->id,
                   returned->is_taken ? " taken" : "", returned->fault ? " fault" : "");
    else
        buf_printf(&heard, "result by %u, %" PRIu64 " us, %" PRIu64 " bytes%s;", result->ending,
                   (uint64_t)result->cpu_us, (uint64_t)result->max_rss_bytes,
                   result->post_mortem && result->post_mortem->cause
                       ? result->post_mortem->cause->observed
                       : "");
    loop_stop(loop);
}

static void set_up(void)
{
    static const struct reservations_ops ops = {to_worker, to_farm};

    passed = (qt_farm_msg){.content.type = QT_RECALL};
    strv_split(&devices, "0,1 7,8,9", " ");
    loop = loop_new();
    all = reservations_new(loop, fake_job_open(QT_MASTER), &job, 2, &devices, &ops, NULL);
    reservations_brief(all, &(qt_brief){.shell = "/bin/zsh", .slots_each = 2});
}

static void tear_down(void)
{
    ASSERT_HEARD("");
    reservations_free(all);
    fake_job_close();
    loop_free(loop);
    wire_free_farm_msg(&passed);
    strv_free(&devices);
    buf_free(&heard);
}

static void tell(qt_farm_content content)
{
    reservations_from_farm(all, &(qt_farm_msg){2, 3, content});
}

static void send_run(uint64_t id, qt_placement placement)
{
    qt_run run = {
        id, 1, "-x", "", "", .name = "", .cwd = "", .memory = 99, .placement = &placement};

    tell((qt_farm_content){QT_RUN, {.run = run}});
}

static struct fake_task expect_request(qt_msg_type type)
{
    const qt_msg *m = fake_job_expect(type);

    return (struct fake_task){m->node, m->tag};
}

static struct fake_task place(uint64_t id)
{
    send_run(id, (qt_placement){.devices_each = 1, .hosts = {1, on_second}});
    return expect_request(QT_TAKE_SLOTS);
}

static void grant(struct fake_task request)
{
    qt_slots slots = {{2, (u_int[]){0, 1}}, {2, (u_int[]){4, 5}}, {1, (u_int[]){2}}, .step = 6};

    fake_task_say(request, (qt_body){QT_SLOTS, {.slots = slots}});
}

static struct fake_task start_step(void)
{
    qt_slots slots = {{2, (u_int[]){2, 1}}, {6, (u_int[]){0, 1, 2, 3, 6, 7}}, .step = 6};

    send_run(1, (qt_placement){.is_step = true, .hosts = {2, on_both}});

    struct fake_task request = expect_request(QT_TAKE_SLOTS);
    fake_task_say(request, (qt_body){QT_SLOTS, {.slots = slots}});
    ASSERT_HEARD("run;");
    return request;
}

static void end_task(unsigned status)
{
    qt_result result = {1, .status = status, .cpu_us = 5, .max_rss_bytes = 6,
                        .post_mortem = status ? &(qt_post_mortem){.last_words = ""} : NULL};

    reservations_from_worker(all, &(qt_farm_msg){2, 3, {QT_RESULT, {.result = result}}});
}

static bool has_words(qt_words words, const char *wanted, size_t len)
{
    return memmem(words.qt_words_val, words.qt_words_len, wanted, len);
}

#define HAS_WORDS(words, text) has_words(words, text, sizeof(text))

START_TEST(a_task_has_what_the_leader_grants_until_its_result)
{
    send_run(1, (qt_placement){.devices_each = 1, .hosts = {1, on_second}});

    const qt_msg *m = fake_job_expect(QT_TAKE_SLOTS);
    const qt_take_slots *take = &BODY(m).take;
    const qt_run *run = &FARM_MSG(&passed).run;
    struct fake_task request = {m->node, m->tag};

    ck_assert(take->for_farm && take->ranks == 1 && take->slots_each == 2 && !take->overlaps);
    ck_assert(take->limits.limits_val[0] == 0 && take->limits.limits_val[1] == 1);
    ASSERT_HEARD("");
    grant(request);
    ASSERT_HEARD("run;");
    ck_assert(run->placement->slots.slots_len == 2 && run->placement->slots.slots_val[0] == 4);
    ck_assert(HAS_WORDS(run->variables, "CUDA_VISIBLE_DEVICES=9"));
    ck_assert(HAS_WORDS(run->variables, "QTETHER_PARENT=42/6/2/0/0/2/1"));
    ck_assert(fake_job_is_quiet() && run->memory == 99);
    end_task(0);
    fake_task_expect(request, QT_GIVE_SLOTS);
    ASSERT_HEARD("result by 0, 5 us, 6 bytes;");
}
END_TEST

START_TEST(a_task_that_waits_is_returned_once_and_a_late_grant_is_void)
{
    static const char *const answers[] = {"returned 1 taken;", "returned 1 taken;", "returned 1;",
                                          "returned 1;other;", "returned 1;other;", ""};
    struct fake_task request = place(1);

    if (_i == 1)
        fake_task_trouble(request, QT_FAILED, "refused");
    if (_i < 2)
        loop_run(loop);
    else if (_i == 2)
        tell((qt_farm_content){QT_CANCEL, {.id = 1}});
    else if (_i < 5)
        tell((qt_farm_content){.type = _i == 3 ? QT_RECALL : QT_STOP});
    else
        reservations_lose_worker(all, 2);
    fake_task_expect(request, QT_GIVE_SLOTS);
    grant(request);
    ASSERT_HEARD(answers[_i]);
}
END_TEST

START_TEST(a_task_that_runs_is_cancelled_by_its_worker_and_freed_with_it)
{
    struct fake_task request = place(1);

    grant(request);
    tell((qt_farm_content){QT_CANCEL, {.id = 1}});
    tell((qt_farm_content){.type = QT_RECALL});
    reservations_lose_worker(all, 1);
    ASSERT_HEARD("run;other;other;");
    ck_assert(fake_job_is_quiet());
    reservations_lose_worker(all, 2);
    fake_task_expect(request, QT_GIVE_SLOTS);
}
END_TEST

START_TEST(a_task_that_shares_slots_waits_for_none)
{
    send_run(1, (qt_placement){.shares_slots = true, .hosts = {1, on_second}});
    ASSERT_HEARD("run;");
    send_run(2, (qt_placement){.shares_slots = true, .is_step = true, .hosts = {2, on_both}});
    ck_assert(BODY(fake_job_expect(QT_TAKE_SLOTS)).take.overlaps);
}
END_TEST

START_TEST(a_placement_outside_the_job_is_a_fault)
{
    send_run(1, (qt_placement){.is_step = true, .hosts = {2, (qt_placed_ranks[]){{2, 1}, {3, 1}}}});
    ASSERT_HEARD("returned 1 fault;");
}
END_TEST

START_TEST(a_steps_result_has_the_usage_of_its_ranks)
{
    struct fake_task request = start_step();
    const qt_run *run = &FARM_MSG(&passed).run;

    ck_assert(HAS_WORDS(run->argv, PATH_QTETHER "\0run"));
    ck_assert(HAS_WORDS(run->argv, "--ranks=3\0--cpus-per-task=2\0--\0/bin/zsh\0-c\0 -x"));
    ck_assert(!run->memory && run->placement->slots.slots_val[0] == 6);
    end_task(0);
    fake_task_say(expect_request(QT_ASK_STEP_END),
                  (qt_body){QT_EVENT, {.json = "{\"cpu_ms\":7,\"max_rss_bytes\":800}"}});
    fake_task_expect(request, QT_GIVE_SLOTS);
    ASSERT_HEARD("result by 0, 7000 us, 800 bytes;");
}
END_TEST

START_TEST(a_failed_step_keeps_its_slots_until_each_host_has_ended_its_ranks_or_is_lost)
{
    static const char *const answers[] = {"result by 0, 0 us, 0 bytes;",
                                          "result by 3, 0 us, 0 bytes: gone;", ""};
    struct fake_task request = start_step();

    end_task(137);
    fake_task_say(expect_request(QT_ASK_STEP_END), (qt_body){QT_EVENT, {.json = ""}});
    fake_task_exit(expect_request(QT_END_MARKED), 0, 0);

    struct fake_task last = expect_request(QT_END_MARKED);
    if (_i == 2)
        reservations_lose_worker(all, 2);
    ck_assert(last.node == 1 && fake_job_is_quiet() && !heard.len);
    if (_i == 1)
        fake_task_trouble(last, QT_FAILED, ": gone");
    else
        fake_task_exit(last, 0, 0);
    fake_task_expect(request, QT_GIVE_SLOTS);
    ASSERT_HEARD(answers[_i]);
}
END_TEST

SUITE(reservations)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, a_task_has_what_the_leader_grants_until_its_result);
    tcase_add_loop_test(tc, a_task_that_waits_is_returned_once_and_a_late_grant_is_void, 0, 6);
    tcase_add_test(tc, a_task_that_runs_is_cancelled_by_its_worker_and_freed_with_it);
    tcase_add_test(tc, a_task_that_shares_slots_waits_for_none);
    tcase_add_test(tc, a_placement_outside_the_job_is_a_fault);
    tcase_add_test(tc, a_steps_result_has_the_usage_of_its_ranks);
    tcase_add_loop_test(
        tc, a_failed_step_keeps_its_slots_until_each_host_has_ended_its_ranks_or_is_lost, 0, 3);
}
