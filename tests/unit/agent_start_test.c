#include <string.h>

#include "node/common/agent_start.h"
#include "tests/unit/unit.h"

#define KEY_LINE                                                                                   \
    "qtether-agent 2 key 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\n"

static const struct start_events *events;
static void *attempt;
static unsigned ends_reported;

static void *start(const struct start_request *request, const struct start_events *e, void *arg)
{
    (void)request;
    events = e;
    return attempt = arg;
}

static void let_go(void *arg)
{
    (void)arg;
}

static const struct starter *starter_for(struct node *n, unsigned node, unsigned number)
{
    static const struct starter scripted = {.start = start, .free = let_go};

    (void)n, (void)node, (void)number;
    return &scripted;
}

static void on_message(struct node *n, qt_msg *msg)
{
    if (msg->body.type == QT_DONE)
        loop_stop(n->loop);
    else
        ends_reported += msg->body.type == QT_CHILD_NEWS && BODY(msg).news.state == QT_HOST_IDLE;
}

static const struct {
    const char *before, *after; /* the attempt's output, around the host's coming up */
    unsigned reported;
} cases[] = {
    {KEY_LINE, "", 1},
    {"", "no free slot\n", 0},
    {KEY_LINE, "qtether-agent 2 failed unknown another agent runs on that host\n", 0},
};

/* The leader takes that end, with a broken link, for the agent's death. */
START_TEST(the_end_of_a_task_is_reported_only_if_its_agent_is_the_one_that_linked)
{
    static const struct node_role role = {.message = on_message, .starter_for = starter_for};
    struct error err;
    struct node n = {.loop = loop_new(), .role = &role, .hosts = 2, .key = key_generate(&err)};

    settings_defaults(&n.settings);
    node_start(&n, -1);
    agent_start_begin(n.agent_start,
                      &(qt_start_host){.about = 2, .host = "n2", .timeout_ms = 60000});
    events->output(attempt, cases[_i].before, strlen(cases[_i].before));
    agent_start_linked(n.agent_start, 2);
    events->output(attempt, cases[_i].after, strlen(cases[_i].after));
    events->ended(attempt, 0);
    node_tell(&n, QT_LEADER, (qt_body){.type = QT_DONE});
    loop_run(n.loop);
    ck_assert_uint_eq(ends_reported, cases[_i].reported);
    node_free(&n);
    loop_free(n.loop);
}
END_TEST

SUITE(agent_start)
{
    tcase_add_loop_test(tc, the_end_of_a_task_is_reported_only_if_its_agent_is_the_one_that_linked,
                        0, COUNT_OF(cases));
}
