/* The probe against servers on loopback that misbehave on execd's port. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "plugin/common/connect_limit.h"
#include "plugin/gridengine/start/execd_probe.h"
#include "tests/unit/unit.h"

#define CONNECTED "<gmsh><dl>31</dl></gmsh><crm ><cs condition=\"connected\""
#define CLOSED "<gmsh><dl>28</dl></gmsh><mih <dl>0</dl><df>ccrm</df>"
#define CHATTER "<gmsh><dl>26</dl></gmsh><mih <dl>0</dl><df>am</df>"
#define FOUR(text) text text text text
#define DENIED(length, why) "<gmsh><dl>" length "</dl></gmsh><crm <cs condition=\"no\">" why

struct scene {
    const char *answer; /* to the greeting; NULL closes the connection */
    enum probe_depth depth;
    bool ok, may_pass;
    enum cause cause;
    const char *observed;
};

static const struct scene scenes[] = {
    {"", PROBE_TCP, .ok = true},
    {CONNECTED CLOSED, PROBE_FULL_SIZE, .ok = true},
    {"", PROBE_HANDSHAKE, false, true, CAUSE_DAEMON_STALLED, "accepted the connection"},
    {"<gmsh><dl>3999</dl></gmsh><crm", PROBE_HANDSHAKE, false, true, CAUSE_DAEMON_STALLED,
     "did not"},
    {NULL, PROBE_HANDSHAKE, false, true, CAUSE_CONNECTION_RESET, "ended"},
    {"SSH-2.0-x\r\n\33[2J", PROBE_HANDSHAKE, false, false, CAUSE_UNKNOWN,
     "got \"SSH-2.0-x???[2J\""},
    {"<gmsh><dl>999999999</dl></gmsh>", PROBE_HANDSHAKE, false, false, CAUSE_UNKNOWN, "header"},
    {CLOSED, PROBE_HANDSHAKE, false, false, CAUSE_UNKNOWN, "the answer to our message"},
    {CONNECTED FOUR(FOUR(CHATTER CHATTER)), PROBE_HANDSHAKE, false, false, CAUSE_UNKNOWN, "answer"},
    {DENIED("38", "cannot resolve"), PROBE_HANDSHAKE, false, false, CAUSE_NAME_MISMATCH,
     "me is 127.0.0.1 and n7 is 127.0.0.1; execd says: cannot resolve"},
    {DENIED("31", "go away"), PROBE_HANDSHAKE, false, false, CAUSE_UNKNOWN, "go away"},
    {DENIED("52", "destination host \"1\" as \"n8\""), PROBE_NAME, false, false,
     CAUSE_NAME_MISMATCH, "the address of n8"},
    {DENIED("54", "destination host \"1\" as \"N7.x\""), PROBE_NAME, .ok = true},
};

static struct loop *loop;
static int listener = -1;
static int accepted = -1;
static struct probe_result result;

static void serve(void *arg, unsigned events)
{
    const struct scene *scene = arg;
    struct endpoint peer;

    (void)events;
    accepted = net_accept(listener, &peer);
    if (scene->answer)
        io_write_all(accepted, scene->answer, strlen(scene->answer));
    else
        io_close(&accepted);
}

static void done(void *arg, const struct probe_result *r)
{
    (void)arg;
    result = *r;
    loop_stop(loop);
}

static struct probe_request listen_on_loopback(enum probe_depth depth)
{
    struct probe_request request = {.depth = depth, .done = done};
    struct endpoints own;
    struct error err;
    unsigned port;

    loop = loop_new();
    listener = net_listen(&(struct settings){0}, true, &port, &err);
    ck_assert_int_ge(listener, 0);
    ck_assert_int_eq(net_resolve(&own, "127.0.0.1", port, &err), 0);
    connector_target_init(&request.target, "me", "n7", "execd", port);
    request.target.address = own.at[0];
    return request;
}

static void run_probe(const struct probe_request *request)
{
    struct probe *p = execd_probe_start(loop, request);

    loop_run(loop);
    probe_free(p);
}

static void clean_up(void)
{
    io_close(&accepted);
    io_close(&listener);
    loop_free(loop);
}

START_TEST(each_answer_gets_its_cause)
{
    const struct scene *scene = &scenes[_i];
    struct probe_request request = listen_on_loopback(scene->depth);
    struct watch *w = watch_new(loop, listener, serve, (void *)scene);

    if (scene->cause == CAUSE_DAEMON_STALLED)
        request.target.patience_ms = 500;
    watch_set(w, WATCH_READ);
    run_probe(&request);
    watch_free(w);
    clean_up();
    ck_assert_msg(result.ok == scene->ok, "%s", result.report.observed);
    ck_assert_str_eq(result.report.host, "n7");
    if (!scene->ok) {
        ck_assert_str_eq(cause_name(result.report.cause), cause_name(scene->cause));
        ck_assert_msg(strstr(result.report.observed, scene->observed), "%s",
                      result.report.observed);
        ck_assert_int_eq(result.may_pass, scene->may_pass);
        ck_assert_int_eq(result.report.task, TASK_NOT_STARTED);
    }
}
END_TEST

START_TEST(a_port_that_nobody_listens_on_is_refused)
{
    struct probe_request request = listen_on_loopback(PROBE_HANDSHAKE);

    shutdown(listener, SHUT_RDWR);
    run_probe(&request);
    clean_up();
    ck_assert_int_eq(result.report.cause, CAUSE_CONNECT_REFUSED);
    ck_assert_str_eq(result.report.step, "TCP connect");
    ck_assert_int_eq(result.report.step_code, STEP_CONNECT_EXECD);
    ck_assert(result.may_pass);
}
END_TEST

static void count_and_stop(void *arg)
{
    ++*(unsigned *)arg;
    loop_stop(loop);
}

START_TEST(the_connect_limit_holds_back_the_fifth_connection)
{
    struct connect_limit *places[CONNECT_LIMIT_PLACES + 1];
    char *host = xasprintf("test-%d", getpid());
    unsigned passed = 0;

    loop = loop_new();
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = connect_limit_enter(loop, host, 1, count_and_stop, &passed);
    loop_run(loop);
    ck_assert_uint_eq(passed, CONNECT_LIMIT_PLACES);
    connect_limit_leave(places[0]);
    loop_run(loop);
    ck_assert_uint_eq(passed, CONNECT_LIMIT_PLACES + 1);
    for (size_t i = 1; i < COUNT_OF(places); i++)
        connect_limit_leave(places[i]);
    loop_free(loop);
    free(host);
}
END_TEST

SUITE(probe)
{
    tcase_add_loop_test(tc, each_answer_gets_its_cause, 0, COUNT_OF(scenes));
    tcase_add_test(tc, a_port_that_nobody_listens_on_is_refused);
    tcase_add_test(tc, the_connect_limit_holds_back_the_fifth_connection);
}
