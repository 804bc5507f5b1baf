/* The leader's steps: who gets which slots and devices, and what is remembered. */
#include "node/leader/step_table.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

enum {
    HOSTS_MAX = 9,
    UNITS_MAX = 7,
    CLIENTS = 12,
};

/* A job as its clients see it. All of them are on node 1. */
struct played_job {
    struct step_table *table;
    unsigned hosts, total[RESOURCE_KINDS][HOSTS_MAX];
    unsigned holder[RESOURCE_KINDS][HOSTS_MAX][UNITS_MAX];
    qt_take_slots asked[CLIENTS + 1]; /* no ranks for a client that is not there */
    unsigned id[CLIENTS + 1];         /* once it is granted */
    bool refused[CLIENTS + 1];
    unsigned left; /* the last step that lost its client */
    uint64_t now;
};

static void hold(struct played_job *j, enum resource_kind kind, unsigned client,
                 const qt_slots *slots, const unsigned *number, unsigned count)
{
    const qt_take_slots *asked = &j->asked[client];
    unsigned each = asked->overlaps ? 0 : kind == RESOURCE_SLOTS ? 1 : asked->devices_each;

    ck_assert(count == asked->ranks * each);
    for (unsigned host = 0; host < j->hosts; host++) {
        for (unsigned i = 0; i < slots->ranks.ranks_val[host] * each; i++, number++) {
            ck_assert(*number < j->total[kind][host] && !j->holder[kind][host][*number]);
            j->holder[kind][host][*number] = client;
        }
    }
}

static void on_grant(void *arg, const struct asker *to, const struct step_record *step,
                     const qt_slots *slots)
{
    struct played_job *j = arg;

    ck_assert_uint_eq(step->id, slots->step);
    ck_assert(!j->id[to->client] && !j->refused[to->client]);
    j->id[to->client] = slots->step;
    hold(j, RESOURCE_SLOTS, to->client, slots, slots->numbers.numbers_val,
         slots->numbers.numbers_len);
    hold(j, RESOURCE_DEVICES, to->client, slots, slots->devices.devices_val,
         slots->devices.devices_len);
}

static void on_refuse(void *arg, const struct asker *to, bool waits_for_itself)
{
    struct played_job *j = arg;

    ck_assert(!j->id[to->client] && !j->refused[to->client] && !waits_for_itself);
    j->refused[to->client] = true;
}

static void on_left(void *arg, const struct step_record *step)
{
    ((struct played_job *)arg)->left = step->id;
}

static void begin(struct played_job *j)
{
    static const struct step_table_ops ops = {on_grant, on_refuse, on_left};
    struct resources *r = resources_create(j->hosts);

    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        for (unsigned host = 0; host < j->hosts; host++)
            resources_add(r, kind, host, j->total[kind][host]);
    j->table = step_table_create(r, &ops, j);
}

static void ask(struct played_job *j, unsigned client, qt_take_slots take)
{
    take.command = "solve --fast";
    take.slots_each = 1;
    take.limits.limits_len = j->hosts;
    if (!take.limits.limits_val)
        take.limits.limits_val = j->total[RESOURCE_SLOTS];
    j->asked[client] = take;
    step_table_ask(j->table, (struct asker){1, client, 0}, &take, j->now);
}

static void leave(struct played_job *j, unsigned client)
{
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        for (unsigned host = 0; host < j->hosts; host++)
            for (unsigned unit = 0; unit < UNITS_MAX; unit++)
                if (j->holder[kind][host][unit] == client)
                    j->holder[kind][host][unit] = 0;
    j->asked[client].ranks = j->id[client] = j->refused[client] = 0;
    step_table_client_gone(j->table, 1, client, j->now);
}

/* For ranks of one slot and so many devices: now, or if NOW is false, in an empty job. */
static unsigned room(const struct played_job *j, unsigned devices_each, bool now)
{
    unsigned ranks = 0;

    for (unsigned host = 0; host < j->hosts; host++) {
        unsigned idle[RESOURCE_KINDS] = {0};

        for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
            for (unsigned unit = 0; unit < j->total[kind][host]; unit++)
                idle[kind] += !now || !j->holder[kind][host][unit];
        ranks += MIN(idle[RESOURCE_SLOTS],
                     devices_each ? idle[RESOURCE_DEVICES] / devices_each : UNITS_MAX);
    }
    return ranks;
}

static unsigned below(unsigned *seed, unsigned limit)
{
    return (unsigned)rand_r(seed) % limit;
}

START_TEST(steps_never_share_a_slot_or_device_and_wait_only_when_they_must)
{
    unsigned seed = (unsigned)_i;
    struct played_job j = {.hosts = 1 + below(&seed, HOSTS_MAX)};

    for (unsigned host = 0; host < j.hosts; host++) {
        j.total[RESOURCE_SLOTS][host] = 1 + below(&seed, UNITS_MAX);
        j.total[RESOURCE_DEVICES][host] = below(&seed, UNITS_MAX);
    }
    begin(&j);
    for (unsigned turn = 0; turn < 300; turn++) {
        unsigned client = 1 + below(&seed, CLIENTS);
        qt_take_slots take = {.rule = below(&seed, 2)};

        take.ranks = 1 + below(&seed, room(&j, 0, false) / 2 + 2);
        take.devices_each = below(&seed, 3);
        if (j.asked[client].ranks) {
            leave(&j, client);
        } else {
            ask(&j, client, take);
            ck_assert(j.refused[client] == (take.ranks > room(&j, take.devices_each, false)));
        }
        for (client = 1; client <= CLIENTS; client++)
            ck_assert(!j.asked[client].ranks || j.id[client] ||
                      j.asked[client].ranks > room(&j, j.asked[client].devices_each, true));
    }
    step_table_destroy(j.table);
}
END_TEST

START_TEST(a_step_is_listed_with_its_hosts_until_its_client_leaves)
{
    struct played_job j = {.hosts = 3, .total = {{2, 2, 2}}, .now = 10};

    begin(&j);
    ask(&j, 1, (qt_take_slots){.ranks = 3});
    ask(&j, 2, (qt_take_slots){.ranks = 6});
    ask(&j, 3, (qt_take_slots){.ranks = 5, .overlaps = true, .limits = {3, (u_int[]){0, 0, 5}}});
    step_table_note_wait(j.table, (struct asker){1, 3, 0}, "rank 4");
    ck_assert(j.id[1] == 1 && !j.id[2] && j.id[3] == 3);
    j.now = 50;
    leave(&j, 1);

    const struct step_record *r = step_table_next(j.table, NULL);
    ck_assert_uint_eq(j.left, 1);
    ck_assert(r->id == 2 && r->state == STEP_RUNNING && r->since == 50 && !r->waits_for);
    ck_assert_str_eq(r->command, "solve --fast");
    ck_assert_uint_eq(r->share.units[RESOURCE_SLOTS].count, 6);
    r = step_table_next(j.table, r);
    ck_assert(r->id == 3 && r->host_count == 1 && r->hosts[0].node == 3 && r->hosts[0].ranks == 5);
    ck_assert_str_eq(r->waits_for, "rank 4");
    ck_assert(!step_table_next(j.table, r));
    step_table_destroy(j.table);
}
END_TEST

START_TEST(doubtful_hosts_come_last_and_lost_ones_never)
{
    struct played_job j = {.hosts = 2, .total = {{1, 1}}};

    begin(&j);
    step_table_note_host(j.table, 1, QT_HOST_SILENT, 0);
    ask(&j, 1, (qt_take_slots){.ranks = 1});
    ask(&j, 2, (qt_take_slots){.ranks = 1});
    ask(&j, 3, (qt_take_slots){.ranks = 2});
    ck_assert(j.holder[RESOURCE_SLOTS][1][0] == 1 && !j.id[2] && !j.refused[3]);
    step_table_note_host(j.table, 1, QT_HOST_UP, 0);
    ck_assert_uint_eq(j.holder[RESOURCE_SLOTS][0][0], 2);
    step_table_note_host(j.table, 2, QT_HOST_GONE, 0);
    ck_assert(j.refused[3]);
    step_table_destroy(j.table);
}
END_TEST

static void note_grant(void *arg, const struct asker *to, const struct step_record *step,
                       const qt_slots *slots)
{
    buf_printf(arg, "%u has step %u with device %u;", to->client, step->id,
               slots->devices.devices_val[0]);
}

static void note_refusal(void *arg, const struct asker *to, bool waits_for_itself)
{
    (void)waits_for_itself;
    buf_printf(arg, "%u is refused;", to->client);
}

static void note_left(void *arg, const struct step_record *step)
{
    buf_printf(arg, "step %u is over;", step->id);
}

START_TEST(a_farms_step_is_adopted_once_and_lasts_until_both_have_let_go)
{
    static const struct step_table_ops ops = {note_grant, note_refusal, note_left};
    const struct asker gateway = {1, 1, 77};
    struct resources *r = resources_create(1);
    struct buf heard = {0};
    qt_take_slots own = {
        .ranks = 1, .slots_each = 1, .devices_each = 1, .limits = {1, (u_int[]){1}}, .command = ""};
    qt_take_slots task = own;
    qt_take_slots adoption = own;

    resources_add(r, RESOURCE_SLOTS, 0, 4);
    resources_add(r, RESOURCE_DEVICES, 0, 2);
    task.for_farm = true;

    struct step_table *t = step_table_create(r, &ops, &heard);
    step_table_ask(t, (struct asker){1, 5, 1}, &own, 0);
    step_table_ask(t, gateway, &task, 0);
    step_table_ask(t, (struct asker){1, 6, 1}, &own, 0);
    for (unsigned client = 2; client <= 4; client++) {
        adoption.adopts = client == 2 ? 1 : 2;
        step_table_ask(t, (struct asker){1, client, 1}, &adoption, 0);
    }
    ck_assert(!step_table_note_end(t, 1, "{}") && step_table_note_end(t, 2, "{}"));
    for (int turn = 0; turn < 2; turn++) {
        if (turn == _i)
            step_table_give_back(t, gateway, 0);
        else
            step_table_client_gone(t, 1, 3, 0);
        buf_printf(&heard, "|");
    }
    ck_assert_str_eq(buf_str(&heard),
                     "5 has step 1 with device 0;1 has step 2 with device 1;2 is refused;"
                     "3 has step 2 with device 1;4 is refused;|"
                     "step 2 is over;6 has step 3 with device 1;|");
    step_table_destroy(t);
    buf_free(&heard);
}
END_TEST

SUITE(step_table)
{
    tcase_add_loop_test(tc, a_farms_step_is_adopted_once_and_lasts_until_both_have_let_go, 0, 2);
    tcase_add_loop_test(tc, steps_never_share_a_slot_or_device_and_wait_only_when_they_must, 0, 20);
    tcase_add_test(tc, a_step_is_listed_with_its_hosts_until_its_client_leaves);
    tcase_add_test(tc, doubtful_hosts_come_last_and_lost_ones_never);
}
