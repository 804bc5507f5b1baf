#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/wire/wire.h"
#include "tests/unit/unit.h"

struct record {
    unsigned count;
    uint32_t words[10]; /* the first is its length */
};

static struct buf bytes_of(const struct record *r)
{
    struct buf b = {0};

    for (unsigned i = 0; i < r->count; i++)
        buf_add(&b, &(uint32_t){htonl(r->words[i])}, sizeof(uint32_t));
    return b;
}

static const struct record bad_frames[] = {
    {1, {QT_FRAME_MAX + 1}}, /* refused on its length alone */
    {1, {UINT32_MAX}},
    {1, {0}},
    {3, {6, QT_HELLO, 1}},                     /* a field that is cut short */
    {5, {16, QT_HELLO, 1, 2, 1}},              /* a pointer to nothing */
    {6, {20, QT_HELLO, 1, 2, 1, 4}},           /* a struct that runs past its record */
    {9, {32, QT_HELLO, 1, 2, 1, 12, 0, 0, 4}}, /* a string that runs past its struct */
    {6, {20, QT_HELLO, 1, 2, 1, UINT32_MAX}},
    {4, {12, QT_ROUTES, QT_NODES_MAX + 1, 0}},
    {4, {12, QT_ROUTES, QT_NODES_MAX, 0}},
};

static const struct record bad_messages[] = {
    {1, {QT_MSG_MAX + 1}},
    {5, {16, 0, 0, 0, 0}},                        /* no type */
    {10, {36, 0, 0, 0, 0, QT_HOSTS, 0, 0, 2, 0}}, /* one element of two */
    {7, {24, 0, 0, 0, 0, QT_INPUT, QT_DATA_MAX + 1}},
    {8, {28, 0, 0, 0, 0, QT_INPUT, 5, 0}}, /* data that runs past its record */
    {7, {24, 0, 0, 0, 0, QT_INPUT, UINT32_MAX}},
    {7, {24, 0, 0, 0, 0, QT_RESOLVE, UINT32_MAX}},
};

START_TEST(a_malformed_frame_is_refused)
{
    struct buf in = bytes_of(&bad_frames[_i]);
    qt_frame frame;

    ck_assert_int_eq(wire_take_frame(&in, &frame), WIRE_BAD);
    buf_free(&in);
}
END_TEST

START_TEST(a_malformed_message_is_refused)
{
    struct buf in = bytes_of(&bad_messages[_i]);
    qt_msg msg;

    ck_assert_int_eq(wire_take_msg(&in, &msg), WIRE_BAD);
    buf_free(&in);
}
END_TEST

START_TEST(a_record_is_taken_only_once_it_is_whole)
{
    qt_msg msg = {7, 8, true, 9, {QT_INPUT, {.input = {5, "a\0b\0c"}}}};
    struct buf whole = {0};
    struct buf in = {0};

    ck_assert(wire_put_msg(&whole, &msg));
    for (size_t i = 0; i < whole.len; i++) {
        ck_assert_int_eq(wire_take_msg(&in, &msg), WIRE_MORE);
        buf_add(&in, whole.data + i, 1);
    }
    buf_add(&in, "next", 3);
    ck_assert_int_eq(wire_take_msg(&in, &msg), WIRE_OK);
    ck_assert(msg.node == 7 && msg.client == 8 && msg.answer && msg.tag == 9);
    ck_assert_uint_eq(BODY(&msg).input.qt_data_len, 5);
    ck_assert_mem_eq(BODY(&msg).input.qt_data_val, "a\0b\0c", 5);
    ck_assert_uint_eq(in.len, 3);
    wire_free_msg(&msg);
    buf_free(&whole);
    buf_free(&in);
}
END_TEST

/* Only the first is the head of a well-formed OUTPUT on stdout that is large enough. */
static const struct record heads[] = {
    {8, {28 + 104, 0, 0, 0, 0, QT_OUTPUT, 1, 101}},
    {8, {28 + 104, 0, 0, 0, 0, QT_OUTPUT, 2, 101}},
    {8, {28 + 108, 0, 0, 0, 0, QT_OUTPUT, 1, 101}},
    {8, {28 + 8, 0, 0, 0, 0, QT_OUTPUT, 1, 8}},
    {8, {28 + QT_DATA_MAX + 4, 0, 0, 0, 0, QT_OUTPUT, 1, QT_DATA_MAX + 4}},
    {8, {28 + 104, 0, 0, 0, 0, QT_RESOLVED, 1, 101}},
};

START_TEST(only_the_head_of_large_output_is_taken_alone)
{
    struct buf in = bytes_of(&heads[_i]);

    ck_assert_uint_eq(wire_until_next_head(&in), 4 + heads[_i].words[0]);
    ck_assert_uint_eq(wire_take_stdout_head(&in, 100), _i ? 0 : 101);
    ck_assert_uint_eq(in.len, _i ? WIRE_OUTPUT_HEAD : 0);
    buf_free(&in);
}
END_TEST

static void assert_same_and_free(struct buf *a, struct buf *b)
{
    ck_assert_uint_eq(a->len, b->len);
    ck_assert_mem_eq(a->data, b->data, a->len);
    buf_free(a);
    buf_free(b);
}

START_TEST(a_head_with_data_and_padding_is_the_whole_record)
{
    qt_data data = {(u_int)_i, "abcdefgh"};
    qt_frame frame = {QT_SEGMENT, {.segment = {1, 2, 3, 4, 5, 6, data}}};
    qt_msg msg = {7, 8, true, 9, {QT_OUTPUT, {.output = {2, data}}}};
    struct buf whole = {0};
    struct buf parts = {0};

    ck_assert(wire_put_frame(&whole, &frame) && wire_put_msg(&whole, &msg));
    wire_put_segment_head(&parts, &FRAME(&frame).segment);
    buf_add(&parts, data.qt_data_val, data.qt_data_len);
    wire_put_padding(&parts, data.qt_data_len);
    wire_put_output_head(&parts, &msg);
    buf_add(&parts, data.qt_data_val, data.qt_data_len);
    wire_put_padding(&parts, data.qt_data_len);
    assert_same_and_free(&whole, &parts);
}
END_TEST

START_TEST(output_is_read_into_its_record_and_an_empty_read_adds_none)
{
    qt_msg msg = {7, 8, true, 9, {QT_OUTPUT, {.output = {1, {5, "abcde"}}}}};
    struct buf whole = {0};
    struct buf out = {0};
    int fds[2];

    ck_assert_int_eq(pipe2(fds, O_NONBLOCK), 0);
    ck_assert(wire_read_output(&out, &msg, fds[0], 5) < 0 && errno == EAGAIN);
    ck_assert_int_eq(write(fds[1], "abcdefg", 7), 7);
    close(fds[1]);
    ck_assert_int_eq(wire_read_output(&out, &msg, fds[0], 5), 5);
    ck_assert_int_eq(wire_read_output(&out, &msg, fds[0], QT_DATA_MAX), 2);
    ck_assert_int_eq(wire_read_output(&out, &msg, fds[0], QT_DATA_MAX), 0);
    close(fds[0]);
    ck_assert(wire_put_msg(&whole, &msg));
    BODY(&msg).output.data = (qt_data){2, "fg"};
    ck_assert(wire_put_msg(&whole, &msg));
    assert_same_and_free(&whole, &out);
}
END_TEST

START_TEST(a_field_over_its_maximum_adds_nothing)
{
    static char data[QT_DATA_MAX + 1];
    qt_frame frame = {QT_SEGMENT, {.segment.data = {QT_DATA_MAX + 1, data}}};
    struct buf out = {0};

    ck_assert(!wire_put_frame(&out, &frame));
    ck_assert_uint_eq(out.len, 0);
    FRAME(&frame).segment.data.qt_data_len--;
    ck_assert(wire_put_frame(&out, &frame));
    buf_free(&out);
}
END_TEST

START_TEST(the_routes_of_the_largest_job_fit_a_frame)
{
    static u_int nodes[QT_NODES_MAX];
    qt_frame frame = {QT_ROUTES, {.routes = {{QT_NODES_MAX, nodes}, {QT_NODES_MAX, nodes}}}};
    struct buf out = {0};

    ck_assert(wire_put_frame(&out, &frame));
    ck_assert_int_eq(wire_take_frame(&out, &frame), WIRE_OK);
    wire_free_frame(&frame);
    buf_free(&out);
}
END_TEST

START_TEST(unknown_numbers_in_a_report_become_unknown)
{
    qt_report wire = wire_from_report(&(const struct report){.observed = "seen"});
    struct report r;

    wire.cause = wire.task = wire.step_code = 4711;
    wire_to_report(&wire, &r);
    ck_assert(r.cause == CAUSE_UNKNOWN && r.task == TASK_UNKNOWN && r.step_code == STEP_OTHER);
    ck_assert_str_eq(r.observed, "seen");
}
END_TEST

START_TEST(a_report_brings_its_errno_and_step_code)
{
    struct buf bytes = {0};
    struct report r;

    report_sys(&r, CAUSE_CONNECT_REFUSED, "n7", ECONNREFUSED, "connecting to %s", "execd");
    r.step_code = STEP_CONNECT_EXECD;

    qt_msg msg = {.body = {QT_FAILED, {.report = wire_from_report(&r)}}};
    ck_assert(wire_put_msg(&bytes, &msg));
    r = (struct report){0};
    ck_assert_int_eq(wire_take_msg(&bytes, &msg), WIRE_OK);
    wire_to_report(&BODY(&msg).report, &r);
    ck_assert(r.errnum == ECONNREFUSED && r.step_code == STEP_CONNECT_EXECD);
    ck_assert_str_eq(r.observed, "connecting to execd: Connection refused");
    wire_free_msg(&msg);
    buf_free(&bytes);
}
END_TEST

SUITE(wire)
{
    tcase_add_loop_test(tc, a_malformed_frame_is_refused, 0, COUNT_OF(bad_frames));
    tcase_add_loop_test(tc, a_malformed_message_is_refused, 0, COUNT_OF(bad_messages));
    tcase_add_test(tc, a_record_is_taken_only_once_it_is_whole);
    tcase_add_loop_test(tc, only_the_head_of_large_output_is_taken_alone, 0, COUNT_OF(heads));
    tcase_add_loop_test(tc, a_head_with_data_and_padding_is_the_whole_record, 0, 6);
    tcase_add_test(tc, output_is_read_into_its_record_and_an_empty_read_adds_none);
    tcase_add_test(tc, a_field_over_its_maximum_adds_nothing);
    tcase_add_test(tc, the_routes_of_the_largest_job_fit_a_frame);
    tcase_add_test(tc, a_report_brings_its_errno_and_step_code);
    tcase_add_test(tc, unknown_numbers_in_a_report_become_unknown);
}
