/* Records as an earlier or a later release would write them. */
#include <arpa/inet.h>

#include "lib/wire/wire.h"
#include "tests/unit/unit.h"

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, COUNT_OF(((const uint32_t[]){__VA_ARGS__}))
#define LATER 4711, 4712 /* two fields that this release does not know */
#define ENVELOPE 1, 2, 0, 3
#define NAME(digit) 2, ('n' << 24 | (digit) << 16)

enum {
    NEW_NOTICE = 998,
    NEW_REQUEST = QT_NEW_REQUESTS + 998
};

static struct buf bytes;

static void add_record(const uint32_t *words, size_t count)
{
    buf_add(&bytes, &(uint32_t){htonl(4 * (uint32_t)count)}, 4);
    for (size_t i = 0; i < count; i++)
        buf_add(&bytes, &(uint32_t){htonl(words[i])}, 4);
}

static qt_msg take_msg(void)
{
    qt_msg msg;

    ck_assert_int_eq(wire_take_msg(&bytes, &msg), WIRE_OK);
    return msg;
}

static void all_was_taken(void)
{
    ck_assert_uint_eq(bytes.len, 0);
    buf_free(&bytes);
}

START_TEST(later_fields_are_skipped_at_every_depth)
{
    /* Each struct has room for the fields that it may gain: zeros, and then a last word. */
    add_record(WORDS(ENVELOPE, QT_HOSTS, [5] = 4 * 30, 1, NAME('7'), 2, 0, 0, 1, [35] = 9, /* job */
                     0, 2,                                                   /* rule, count */
                     [38] = 4 * 30, NAME('1'), 8, QT_HOST_UP, 0, [68] = 9,   /* a host */
                     [69] = 4 * 30, NAME('2'), 4, QT_HOST_GONE, 1, [99] = 9, /* another */
                     [129] = 9));

    qt_msg msg = take_msg();
    const qt_hosts *hosts = &BODY(&msg).hosts;

    ck_assert_str_eq(hosts->job.id, "n7");
    ck_assert(hosts->job.hosts == 2 && hosts->job.ends_abruptly && hosts->list.list_len == 2);
    ck_assert_str_eq(hosts->list.list_val[0].name, "n1");
    ck_assert_str_eq(hosts->list.list_val[1].name, "n2");
    ck_assert(hosts->list.list_val[1].slots == 4 && hosts->list.list_val[1].parent == 1);
    wire_free_msg(&msg);
}
END_TEST

START_TEST(absent_fields_are_zero_and_take_nothing_from_what_follows)
{
    add_record(WORDS(ENVELOPE, QT_HOSTS, 4, 1, NAME('r'), 2, 0, 4 * 3, NAME('2'), 4));
    add_record(WORDS(ENVELOPE, QT_EXITED, 3));

    qt_msg msg = take_msg();
    const qt_hosts *hosts = &BODY(&msg).hosts;

    ck_assert_str_eq(hosts->job.id, "");
    ck_assert(hosts->job.scheduler == 1 && !hosts->job.hosts && !hosts->job.settings.qt_words_len);
    ck_assert_str_eq(hosts->rule, "nr");
    ck_assert_str_eq(hosts->list.list_val[0].name, "");
    ck_assert(hosts->list.list_val[1].slots == 4 && hosts->list.list_val[1].state == QT_HOST_IDLE);
    wire_free_msg(&msg);
    msg = take_msg();
    ck_assert(BODY(&msg).exited.status == 3 && !BODY(&msg).exited.report);
}
END_TEST

/* Rule 1 lets a void arm become any of them. */
START_TEST(every_arm_may_be_absent_altogether)
{
    for (uint32_t type = 0; type < NEW_NOTICE; type++) {
        qt_msg msg;

        add_record(WORDS(ENVELOPE, type));

        enum wire_result result = wire_take_msg(&bytes, &msg);
        if (result != WIRE_OK) {
            ck_assert(result == WIRE_MORE && !wire_put_msg(&bytes, &(qt_msg){.body.type = type}));
            continue;
        }
        ck_assert(wire_put_msg(&bytes, &msg));
        wire_free_msg(&msg);
        msg = take_msg();
        ck_assert_uint_eq(msg.body.type, type);
        wire_free_msg(&msg);
    }
}
END_TEST

START_TEST(output_with_later_fields_is_read_whole_and_in_place)
{
    add_record(WORDS(ENVELOPE, QT_OUTPUT, 1, NAME('x'), LATER));

    struct buf head = {0};
    const char *data = bytes.data + WIRE_OUTPUT_HEAD;

    buf_add(&head, bytes.data, WIRE_OUTPUT_HEAD);
    ck_assert_uint_eq(wire_take_stdout_head(&head, 0), 0);
    buf_free(&head);

    qt_msg msg = take_msg();
    ck_assert_uint_eq(BODY(&msg).output.data.qt_data_len, 2);
    ck_assert_ptr_eq(BODY(&msg).output.data.qt_data_val, data);
}
END_TEST

START_TEST(an_unknown_notice_is_skipped_and_an_unknown_request_is_named)
{
    qt_step_msg step_msg;
    qt_farm_msg farm_msg;

    add_record(WORDS(ENVELOPE, NEW_NOTICE, LATER));
    add_record(WORDS(ENVELOPE, NEW_REQUEST, LATER));

    qt_msg msg = take_msg();
    ck_assert(msg.body.type == QT_UNKNOWN_MSG && BODY(&msg).unknown == NEW_REQUEST);
    ck_assert(msg.node == 1 && msg.client == 2 && msg.tag == 3);

    add_record(WORDS(5, NEW_NOTICE, LATER));
    add_record(WORDS(5, 2000, LATER));
    ck_assert_int_eq(wire_take_step_msg(&bytes, &step_msg), WIRE_OK);
    ck_assert(step_msg.content.type == QT_UNKNOWN_STEP_MSG && CONTENT(&step_msg).unknown == 2000);

    add_record(WORDS(5, 6, NEW_NOTICE, LATER));
    add_record(WORDS(5, 6, 3000, LATER));
    add_record(WORDS(5, 6, NEW_NOTICE));
    ck_assert_int_eq(wire_take_farm_msg(&bytes, &farm_msg), WIRE_OK);
    ck_assert(farm_msg.content.type == QT_UNKNOWN_FARM_MSG && FARM_MSG(&farm_msg).unknown == 3000);
    ck_assert_int_eq(wire_take_farm_msg(&bytes, &farm_msg), WIRE_MORE);
}
END_TEST

START_TEST(an_unknown_frame_is_a_sign_of_life)
{
    qt_frame frame;

    add_record(WORDS(77, LATER));
    ck_assert_int_eq(wire_take_frame(&bytes, &frame), WIRE_OK);
    ck_assert_int_eq(frame.type, QT_PING);
}
END_TEST

/* Protocol 1 takes exactly these, and then compares the number. */
START_TEST(greetings_have_the_bytes_of_every_protocol)
{
    struct buf ours = {0};

    add_record(WORDS(1, QT_PROTOCOL, 5, 0));
    add_record(WORDS(3, 5));
    add_record(WORDS(0, 0, 0, 0, 1, QT_PROTOCOL, 2));
    add_record(WORDS(0, 0, 0, 0, 2, QT_PROTOCOL, 1, NAME('1')));
    wire_put_frame(&ours, &(qt_frame){QT_HELLO, {.hello = {QT_PROTOCOL, 5, NULL}}});
    wire_put_frame(&ours, &(qt_frame){QT_BYE, {.bye = QT_BYE_MISMATCH}});
    wire_put_msg(&ours, &(qt_msg){.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, QT_ROLE_OUTSIDE}}}});
    wire_put_msg(&ours, &(qt_msg){.body = {QT_ATTACHED, {.attached = {QT_PROTOCOL, 1, "n1"}}}});
    ck_assert_uint_eq(ours.len, bytes.len);
    ck_assert_mem_eq(ours.data, bytes.data, ours.len);
    buf_drop(&bytes, bytes.len);
    buf_free(&ours);
}
END_TEST

SUITE(growth)
{
    tcase_add_checked_fixture(tc, NULL, all_was_taken);
    tcase_add_test(tc, later_fields_are_skipped_at_every_depth);
    tcase_add_test(tc, absent_fields_are_zero_and_take_nothing_from_what_follows);
    tcase_add_test(tc, every_arm_may_be_absent_altogether);
    tcase_add_test(tc, output_with_later_fields_is_read_whole_and_in_place);
    tcase_add_test(tc, an_unknown_notice_is_skipped_and_an_unknown_request_is_named);
    tcase_add_test(tc, an_unknown_frame_is_a_sign_of_life);
    tcase_add_test(tc, greetings_have_the_bytes_of_every_protocol);
}
