#include <stdlib.h>
#include <string.h>

#include "lib/tree/channel.h"
#include "lib/util/clock.h"
#include "tests/unit/unit.h"

enum {
    TOTAL = 600000,
    IN_FLIGHT_MAX = 64
};

struct side {
    struct channel channel;
    const char *stream;
    size_t written, read; /* of our stream, and of the other's */
    qt_segment flying[IN_FLIGHT_MAX];
    unsigned count;
};

static unsigned seed;

static unsigned below(unsigned limit)
{
    return (unsigned)rand_r(&seed) % limit;
}

static void transmit(struct side *s, uint64_t now)
{
    qt_segment segment;

    while (s->count < IN_FLIGHT_MAX && channel_next(&s->channel, &segment, below(2), now)) {
        u_int len = segment.data.qt_data_len;

        ck_assert_uint_le(len, QT_DATA_MAX);
        ck_assert(!len || !memcmp(segment.data.qt_data_val, s->stream + segment.offset, len));
        segment.data.qt_data_val = (char *)s->stream + segment.offset;
        s->flying[s->count++] = segment;
    }
}

/* An unruly path takes any segment next, and may lose it or keep a copy. */
static void carry(struct side *from, struct side *to, bool unruly, uint64_t now)
{
    unsigned i = unruly && below(2) ? below(from->count) : 0;
    struct buf in = {0};

    if (!unruly || below(5))
        ck_assert(channel_receive(&to->channel, &from->flying[i], &in, now));
    if (!unruly || below(5))
        memmove(&from->flying[i], &from->flying[i + 1], (--from->count - i) * sizeof(qt_segment));
    ck_assert_uint_le(to->read + in.len, from->written);
    ck_assert(!in.len || !memcmp(in.data, from->stream + to->read, in.len));
    to->read += in.len;
}

static void write_some(struct side *s)
{
    size_t len = below(below(4) ? 100 : 200000);

    len = MIN(len, TOTAL - s->written);
    buf_add(&s->channel.out, s->stream + s->written, len);
    s->written += len;
}

static bool is_quiet(const struct side *s)
{
    return s->written == TOTAL && !s->count && channel_due(&s->channel) == NEVER;
}

START_TEST(both_streams_arrive_whole_over_a_path_that_loses_repeats_and_reorders)
{
    static char noise[TOTAL + 1];
    struct side sides[2] = {{.stream = noise}, {.stream = noise + 1}};
    uint64_t now = 0;

    seed = (unsigned)_i;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)below(256);
    channel_init(&sides[0].channel);
    channel_init(&sides[1].channel);
    for (unsigned step = 0; !is_quiet(&sides[0]) || !is_quiet(&sides[1]); step++) {
        unsigned who = below(2);
        bool unruly = step < 300;

        ck_assert_msg(step < 20000, "seed %d: the channel never comes to rest", _i);
        now += below(10) ? below(10) : 2000;
        if (!below(4))
            write_some(&sides[who]);
        if (unruly && !below(30))
            channel_replay(&sides[who].channel);
        transmit(&sides[who], now);
        if (sides[who].count)
            carry(&sides[who], &sides[!who], unruly, now);
    }
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(sides[i].read, TOTAL);
        ck_assert_uint_eq(sides[i].channel.out.len, 0);
        channel_free(&sides[i].channel);
    }
}
END_TEST

START_TEST(an_acknowledgement_of_what_was_never_sent_changes_nothing)
{
    struct channel c;
    struct buf in;
    qt_segment segment;

    channel_init(&c);
    buf_add(&c.out, "abc", 3);
    ck_assert(channel_next(&c, &segment, false, 0));
    ck_assert(!channel_receive(&c, &(qt_segment){.ack = 4, .data = {1, "x"}}, &in, 0));
    ck_assert_uint_eq(c.out.len, 3);
    ck_assert_uint_eq(in.len, 0);
    channel_free(&c);
}
END_TEST

START_TEST(a_peer_that_never_acknowledges_is_sent_only_a_window)
{
    struct channel c;
    qt_segment segment;
    size_t sent = 0;

    channel_init(&c);
    memset(buf_reserve(&c.out, 4 * QT_WINDOW_MAX), 0, 4 * QT_WINDOW_MAX);
    c.out.len = 4 * QT_WINDOW_MAX;
    while (channel_next(&c, &segment, false, 0))
        sent += segment.data.qt_data_len;
    ck_assert(sent > 0 && sent <= QT_WINDOW_MAX);
    ck_assert(channel_next(&c, &segment, false, channel_due(&c)));
    ck_assert_uint_eq(segment.offset, 0);
    channel_free(&c);
}
END_TEST

START_TEST(the_more_is_unacknowledged_the_sooner_it_is_acknowledged)
{
    static char data[65536];
    qt_segment segment = {.data = {1, data}};
    struct channel c;
    struct buf in;

    channel_init(&c);
    ck_assert(channel_receive(&c, &segment, &in, 0));
    ck_assert_uint_eq(channel_due(&c), 20);
    segment.data.qt_data_len = sizeof data;
    for (; segment.offset < 1 << 20; segment.offset += sizeof data) {
        ck_assert_uint_gt(channel_due(&c), 0);
        ck_assert(channel_receive(&c, &segment, &in, 0));
        ck_assert_uint_le(channel_due(&c), 2);
    }
    ck_assert(channel_next(&c, &segment, false, 0));
    ck_assert_uint_eq(segment.ack, 1 << 20);
    channel_free(&c);
}
END_TEST

START_TEST(after_losses_no_more_than_the_least_window_is_sent)
{
    struct channel c;
    qt_segment segment;

    channel_init(&c);
    memset(buf_reserve(&c.out, QT_WINDOW_MAX), 0, QT_WINDOW_MAX);
    c.out.len = QT_WINDOW_MAX;
    for (int losses = 0; losses < 5; losses++) {
        channel_replay(&c);
        ck_assert(channel_next(&c, &segment, false, 0));
    }
    ck_assert_uint_eq(segment.data.qt_data_len, 65536);
    ck_assert(!channel_next(&c, &segment, false, 0));
    channel_free(&c);
}
END_TEST

SUITE(channel)
{
    tcase_add_loop_test(tc, both_streams_arrive_whole_over_a_path_that_loses_repeats_and_reorders,
                        0, 20);
    tcase_add_test(tc, an_acknowledgement_of_what_was_never_sent_changes_nothing);
    tcase_add_test(tc, a_peer_that_never_acknowledges_is_sent_only_a_window);
    tcase_add_test(tc, the_more_is_unacknowledged_the_sooner_it_is_acknowledged);
    tcase_add_test(tc, after_losses_no_more_than_the_least_window_is_sent);
}
