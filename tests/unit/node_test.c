/* A leader's node that sends to itself, as a peer of another release or build would. */
#include "node/common/node.h"

#include <arpa/inet.h>

#include "tests/unit/unit.h"

enum {
    TAG = 7,
    NEW_NOTICE = 998,
    NEW_REQUEST = QT_NEW_REQUESTS + 998
};

static struct node node;
static qt_msg_type heard[4];
static unsigned count;
static struct report failure;

static void on_message(struct node *n, qt_msg *msg)
{
    ck_assert_uint_lt(count, COUNT_OF(heard));
    heard[count++] = msg->body.type;
    if (msg->body.type == QT_FAILED) {
        ck_assert(msg->answer && msg->tag == TAG);
        wire_to_report(&BODY(msg).report, &failure);
        loop_stop(n->loop);
    }
}

static void send_raw(uint32_t type, uint32_t field)
{
    const uint32_t words[] = {6 * 4, QT_LEADER, 0, false, TAG, type, field};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        buf_add(tree_stream(node.tree, QT_LEADER), &(uint32_t){htonl(words[i])}, 4);
}

START_TEST(unknown_types_leave_the_channel_open_and_a_request_is_answered)
{
    static const struct node_role role = {.message = on_message};
    struct error err;

    node = (struct node){.loop = loop_new(), .role = &role, .hosts = 2, .key = key_generate(&err)};
    settings_defaults(&node.settings);
    node_start(&node, -1);
    send_raw(NEW_NOTICE, 1);
    send_raw(NEW_REQUEST, 1);
    send_raw(QT_DONE, 1);
    loop_run(node.loop);
    ck_assert(count == 2 && heard[0] == QT_DONE && heard[1] == QT_FAILED);
    ck_assert_int_eq(failure.cause, CAUSE_VERSION_MISMATCH);
    node_free(&node);
    loop_free(node.loop);
}
END_TEST

static void count_message(void *arg, qt_msg *msg)
{
    (void)arg;
    heard[count++ % COUNT_OF(heard)] = msg->body.type;
}

static void on_garbled(void *arg, unsigned from)
{
    ck_assert_uint_eq(from, QT_LEADER);
    loop_stop(arg);
}

START_TEST(a_message_that_does_not_decode_is_reported_and_none_after_it_is_taken)
{
    static const struct tree_ops ops = {.message = count_message, .garbled = on_garbled};
    struct tree_config config = {.nodes = 3, .settings = &node.settings};
    struct loop *loop = loop_new();

    settings_defaults(&node.settings);
    node.tree = tree_new(loop, &config, &ops, loop);
    send_raw(QT_DONE, 0);
    send_raw(QT_RESOLVE, 100); /* a name that is cut short */
    send_raw(QT_END_JOB, 0);
    loop_run(loop);
    ck_assert(count == 1 && heard[0] == QT_DONE);
    tree_free(node.tree);
    loop_free(loop);
}
END_TEST

SUITE(node)
{
    tcase_add_test(tc, unknown_types_leave_the_channel_open_and_a_request_is_answered);
    tcase_add_test(tc, a_message_that_does_not_decode_is_reported_and_none_after_it_is_taken);
}
