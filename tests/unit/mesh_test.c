/* Single cases for the mesh, the redial and the roster. tests/sim plays them together. */
#include <string.h>

#include "lib/tree/mesh.h"
#include "lib/tree/redial.h"
#include "lib/util/clock.h"
#include "node/leader/roster.h"
#include "tests/unit/unit.h"

enum {
    SELF = 2,
    CHILD = 3,
    OTHER = 4,
    NODES = 8,
    LIFE = 77,
    HEARTBEAT_MS = 2000
};

struct link {
    size_t queued;
    unsigned segments, with_data, resets, pings;
    qt_segment last;
};

static struct mesh *mesh;
static struct link up, down;
static size_t delivered;
static bool is_cut_off;

static void on_send(void *arg, void *link, const qt_frame *frame)
{
    struct link *l = link;

    (void)arg;
    l->pings += frame->type == QT_PING;
    if (frame->type != QT_SEGMENT)
        return;
    l->last = FRAME(frame).segment;
    l->segments++;
    l->with_data += l->last.data.qt_data_len > 0;
    l->resets += l->last.flags == QT_SEGMENT_RESET;
}

static size_t on_queued(void *arg, void *link)
{
    (void)arg;
    return ((struct link *)link)->queued;
}

static void on_deliver(void *arg, unsigned from, struct buf *in)
{
    (void)arg, (void)from;
    delivered += in->len;
    buf_drop(in, in->len);
}

static void on_reach(void *arg, unsigned node, bool reachable)
{
    (void)arg, (void)node, (void)reachable;
}

static void on_cut_off(void *arg)
{
    (void)arg;
    is_cut_off = true;
}

static bool announce(struct link *l, u_int gained, u_int lost, uint64_t now)
{
    qt_routes routes = {{gained != 0, &gained}, {lost != 0, &lost}};

    return mesh_input(mesh, l, &(qt_frame){QT_ROUTES, {.routes = routes}}, now);
}

static void begin(unsigned self)
{
    static const struct mesh_ops ops = {.send = on_send,
                                        .queued = on_queued,
                                        .deliver = on_deliver,
                                        .reach = on_reach,
                                        .cut_off = on_cut_off};
    struct mesh_config config = {self, NODES, self != QT_LEADER, LIFE, HEARTBEAT_MS, 60000, 300000};

    mesh = mesh_new(&config, &ops, NULL);
    if (self != QT_LEADER)
        mesh_set_parent(mesh, &up, 0);
    mesh_add_child(mesh, CHILD, &down, 0);
    ck_assert(announce(&down, CHILD, 0, 0));
}

static void end(void)
{
    mesh_free(mesh);
}

static void receive(struct link *l, qt_segment segment)
{
    ck_assert(mesh_input(mesh, l, &(qt_frame){QT_SEGMENT, {.segment = segment}}, 0));
    mesh_run(mesh, 0);
}

START_TEST(the_leader_keeps_to_the_first_agent_of_a_host)
{
    begin(QT_LEADER);
    buf_add(mesh_stream(mesh, CHILD), "launch", 6);
    mesh_run(mesh, 0);
    ck_assert_uint_eq(down.segments, 0);
    receive(&down, (qt_segment){.from = CHILD, .life = 1, .data = {2, "hi"}});
    ck_assert(down.with_data == 1 && down.last.life == 1);
    receive(&down, (qt_segment){.from = CHILD, .life = 2, .data = {5, "hello"}});
    ck_assert(down.resets == 1 && down.last.life == 2);
    ck_assert_uint_eq(delivered, 2);
}
END_TEST

START_TEST(an_agent_takes_nothing_that_may_be_meant_for_an_earlier_one)
{
    qt_segment launch = {.from = OTHER, .to = SELF, .data = {6, "launch"}};

    begin(SELF);
    receive(&up, (qt_segment){.to = SELF, .life = LIFE + 1, .data = {6, "launch"}});
    receive(&up, (qt_segment){.to = SELF, .life = LIFE + 1, .flags = QT_SEGMENT_RESET});
    receive(&up, launch);
    ck_assert(!delivered && !is_cut_off && !up.segments);
    receive(&up, (qt_segment){.to = SELF, .life = LIFE});
    ck_assert(up.last.to == OTHER && up.last.flags == QT_SEGMENT_RESEND);
    receive(&up, launch);
    ck_assert_uint_eq(delivered, 6);
    receive(&up, (qt_segment){.to = SELF, .life = LIFE, .flags = QT_SEGMENT_RESET});
    ck_assert(is_cut_off);
}
END_TEST

START_TEST(a_node_that_was_given_up_is_told_so_until_it_has_gone)
{
    begin(QT_LEADER);
    mesh_forget(mesh, OTHER);
    ck_assert(announce(&down, OTHER, 0, 0));
    mesh_run(mesh, 0);
    mesh_run(mesh, HEARTBEAT_MS);
    ck_assert(down.resets == 2 && down.last.to == OTHER);
    ck_assert(announce(&down, 0, OTHER, HEARTBEAT_MS));
    mesh_run(mesh, 2 * HEARTBEAT_MS);
    ck_assert_uint_eq(down.resets, 2);
}
END_TEST

START_TEST(a_link_that_others_keep_crowded_still_takes_our_messages)
{
    begin(SELF);
    up.queued = 8 << 20;
    buf_add(mesh_stream(mesh, QT_LEADER), "one", 3);
    mesh_run(mesh, 0);
    buf_add(mesh_stream(mesh, QT_LEADER), "two", 3);
    mesh_run(mesh, 0);
    ck_assert_uint_eq(up.with_data, 1);
    receive(&up, (qt_segment){.to = SELF, .life = LIFE, .ack = 3});
    ck_assert_uint_eq(up.with_data, 2);
}
END_TEST

START_TEST(a_full_link_takes_only_heartbeats)
{
    qt_segment passing = {.from = CHILD, .to = OTHER, .data = {1, "x"}};

    begin(SELF);
    receive(&down, passing);
    ck_assert_uint_eq(up.segments, 1);
    up.queued = 32 << 20;
    buf_add(mesh_stream(mesh, QT_LEADER), "one", 3);
    receive(&down, passing);
    ck_assert_uint_gt(mesh_run(mesh, HEARTBEAT_MS), HEARTBEAT_MS);
    ck_assert(up.segments == 1 && up.pings == 1);
}
END_TEST

START_TEST(frames_that_a_peer_may_not_send_are_refused)
{
    begin(SELF);
    ck_assert(!announce(&up, OTHER, 0, 0));
    ck_assert(!announce(&down, SELF, 0, 0));
    ck_assert(!announce(&down, NODES, 0, 0));
    ck_assert(!announce(&down, 0, NODES, 0));
    ck_assert(!mesh_input(mesh, &down, &(qt_frame){.type = QT_REPLAY}, 0));
    ck_assert(!mesh_input(mesh, &down, &(qt_frame){.type = QT_HELLO}, 0));
    ck_assert(!mesh_input(mesh, &down, &(qt_frame){QT_SEGMENT, {.segment.to = NODES}}, 0));
}
END_TEST

SUITE(mesh)
{
    tcase_add_checked_fixture(tc, NULL, end);
    tcase_add_test(tc, the_leader_keeps_to_the_first_agent_of_a_host);
    tcase_add_test(tc, an_agent_takes_nothing_that_may_be_meant_for_an_earlier_one);
    tcase_add_test(tc, a_node_that_was_given_up_is_told_so_until_it_has_gone);
    tcase_add_test(tc, a_link_that_others_keep_crowded_still_takes_our_messages);
    tcase_add_test(tc, a_full_link_takes_only_heartbeats);
    tcase_add_test(tc, frames_that_a_peer_may_not_send_are_refused);
}

/* Returns the time at which a call to the one ancestor that answers is made. */
static uint64_t call_until(struct redial *r, unsigned answering)
{
    for (unsigned calls = 0;; calls++) {
        uint64_t now = r->next_at;

        ck_assert(calls < 100 && now != NEVER && redial_begin(r, now));
        if (r->target == answering) {
            redial_linked(r, now);
            return now;
        }
        redial_failed(r, now);
    }
}

START_TEST(an_orphan_at_the_leader_returns_to_its_nearest_living_ancestor)
{
    struct redial r;

    redial_init(&r, 4);
    redial_lost(&r, true, 0);
    ck_assert_uint_lt(call_until(&r, 3), 1000);
    ck_assert_uint_lt(call_until(&r, 2), 10000);
    call_until(&r, 0);
    ck_assert(r.next_at == NEVER);
}
END_TEST

SUITE(redial)
{
    tcase_add_test(tc, an_orphan_at_the_leader_returns_to_its_nearest_living_ancestor);
}

static const char *name(void *arg, unsigned node)
{
    (void)arg, (void)node;
    return "host";
}

static void on_start(void *arg, unsigned parent, unsigned node, unsigned timeout_ms)
{
    (void)timeout_ms;
    ((unsigned *)arg)[node] = parent;
}

static void on_tell(void *arg, unsigned watcher, unsigned node, qt_host_state state,
                    const struct report *r)
{
    (void)arg, (void)watcher, (void)node, (void)state, (void)r;
}

static void on_happened(void *arg, enum roster_event event, unsigned node, const struct report *r)
{
    (void)arg, (void)event, (void)node, (void)r;
}

START_TEST(a_parent_that_resumes_gets_no_more_hosts_than_it_has_room_for)
{
    static const struct roster_ops ops = {name, on_start, on_tell, on_happened};
    struct roster_config config = {
        .hosts = 7, .fanout = 2, .launch_timeout_ms = 120000, .link_timeout_ms = 300000};
    unsigned starter[NODES] = {0};
    struct roster *r = roster_new(&config, &ops, starter);

    for (unsigned node = 2; node <= 7; node++)
        roster_want(r, node, QT_LEADER, 0);
    roster_run(r, 0);
    roster_reach(r, 2, true, 0);
    roster_run(r, 0);
    roster_reach(r, 2, false, 0);
    roster_run(r, 5000);
    roster_reach(r, 2, true, 5000);
    roster_run(r, 5000);
    ck_assert(starter[4] == 2 && starter[5] == 2 && !starter[6] && !starter[7]);
    roster_free(r);
}
END_TEST

START_TEST(with_a_limit_on_starts_each_outcome_makes_room_for_one_more)
{
    static const struct roster_ops ops = {name, on_start, on_tell, on_happened};
    struct roster_config config = {
        .hosts = 7, .fanout = 32, .launch_timeout_ms = 120000, .starts_most = 2};
    unsigned starter[NODES];
    struct roster *r = roster_new(&config, &ops, starter);
    struct report failure;

    memset(starter, 0xff, sizeof starter);
    for (unsigned node = 2; node <= 7; node++)
        roster_want(r, node, QT_LEADER, 0);
    roster_run(r, 0);
    ck_assert(starter[3] == QT_LEADER && starter[4] != QT_LEADER);
    roster_reach(r, 2, true, 0);
    roster_run(r, 0);
    ck_assert(starter[4] == QT_LEADER && starter[5] != QT_LEADER);
    report_init(&failure, CAUSE_AGENT_MISSING, "", "no agent");
    roster_news(r, QT_LEADER, 3, QT_HOST_FAILED, &failure, 0);
    roster_run(r, 0);
    ck_assert(starter[5] == QT_LEADER && starter[6] != QT_LEADER);
    roster_free(r);
}
END_TEST

START_TEST(the_first_launch_on_a_host_that_is_linked_ahead_has_a_timeout_of_its_own)
{
    static const struct roster_ops ops = {name, on_start, on_tell, on_happened};
    struct roster_config config = {.hosts = 3, .fanout = 32, .launch_timeout_ms = 120000};
    unsigned starter[NODES];
    struct roster *r = roster_new(&config, &ops, starter);

    roster_want_ahead(r, 2, 0);
    roster_want_ahead(r, 3, 0);
    roster_run(r, 0);
    memset(starter, 0xff, sizeof starter);
    roster_want(r, 2, QT_LEADER, 100000);
    ck_assert(starter[2] == QT_LEADER && starter[3] != QT_LEADER);
    roster_run(r, 210000);
    ck_assert(roster_state(r, 2) == QT_HOST_STARTING && roster_state(r, 3) == QT_HOST_FAILED);
    roster_want(r, 2, QT_LEADER, 210000);
    roster_run(r, 230000);
    ck_assert_int_eq(roster_state(r, 2), QT_HOST_FAILED);
    roster_free(r);
}
END_TEST

SUITE(roster)
{
    tcase_add_test(tc, the_first_launch_on_a_host_that_is_linked_ahead_has_a_timeout_of_its_own);
    tcase_add_test(tc, with_a_limit_on_starts_each_outcome_makes_room_for_one_more);
    tcase_add_test(tc, a_parent_that_resumes_gets_no_more_hosts_than_it_has_room_for);
}
