#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/tree/resumable.h"
#include "tests/unit/unit.h"

enum {
    MESSAGES = 3000
};

struct stream_end {
    struct resumable *stream;
    unsigned received, breaks;
    bool left;
    char why[64];
};

static struct loop *loop;
static struct stream_end ends[2];
static int sockets[2];
static unsigned cut_at; /* how many messages the second end takes before the next cut */

/* A message's node is its number. */
static void on_farm_msg(void *arg, qt_farm_msg *m)
{
    struct stream_end *e = arg;

    ck_assert_uint_eq(m->node, e->received++);
    if (e == &ends[1] && e->received == cut_at)
        shutdown(sockets[1], SHUT_RDWR);
}

static void on_broken(void *arg, const char *why)
{
    struct stream_end *e = arg;

    e->breaks++;
    e->left = !why;
    snprintf(e->why, sizeof e->why, "%s", why ? why : "");
    loop_stop(loop);
}

static void on_room(void *arg)
{
    (void)arg;
    loop_stop(loop);
}

static const struct resumable_ops ops = {on_farm_msg, on_broken, on_room, NULL};

static void set_up(void)
{
    loop = loop_new();
    cut_at = 0;
    for (int i = 0; i < 2; i++)
        ends[i] = (struct stream_end){.stream = resumable_new(loop, NULL, &ops, &ends[i])};
}

static void tear_down(void)
{
    resumable_free(ends[0].stream);
    resumable_free(ends[1].stream);
    loop_free(loop);
}

/* The first COUNT ends get their sockets. */
static void connect_ends(int count)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), 0);
    for (int i = 0; i < count; i++)
        resumable_attach_socket(ends[i].stream, sockets[i]);
}

static void send_numbered(const struct stream_end *e, unsigned count)
{
    static char data[1000];
    qt_printed printed = {.data = {sizeof data, data}};

    for (unsigned i = 0; i < count; i++)
        resumable_send(e->stream, &(qt_farm_msg){i, 0, {QT_PRINTED, {.printed = printed}}});
}

START_TEST(each_message_arrives_once_and_in_order_across_cuts)
{
    unsigned seed = (unsigned)_i;
    unsigned mended = 0;

    send_numbered(&ends[0], MESSAGES);
    send_numbered(&ends[1], MESSAGES);
    cut_at = 1 + (unsigned)rand_r(&seed) % 500;
    connect_ends(2);
    while (resumable_backlog(ends[0].stream) || resumable_backlog(ends[1].stream)) {
        loop_run(loop);
        if (ends[0].breaks + ends[1].breaks > mended) {
            mended = ends[0].breaks + ends[1].breaks;
            cut_at = ends[1].received + 1 + (unsigned)rand_r(&seed) % 500;
            connect_ends(2);
        }
    }
    ck_assert_uint_gt(mended, 1);
    ck_assert(ends[0].received == MESSAGES && ends[1].received == MESSAGES);
    ck_assert(!ends[0].left && !ends[1].left);
}
END_TEST

START_TEST(leaving_comes_after_what_was_sent_and_is_no_fault)
{
    connect_ends(2);
    send_numbered(&ends[0], 3);
    resumable_leave(ends[0].stream);
    while (!ends[0].breaks)
        loop_run(loop);
    ck_assert(ends[1].left && ends[1].breaks == 1);
    ck_assert_uint_eq(ends[1].received, 3);
}
END_TEST

START_TEST(a_paused_end_takes_nothing_until_it_goes_on)
{
    resumable_pause(ends[1].stream, true);
    connect_ends(2);
    send_numbered(&ends[0], 3);
    send_numbered(&ends[1], 3);
    while (ends[0].received < 3)
        loop_run(loop);
    ck_assert_uint_eq(ends[1].received, 0);
    resumable_pause(ends[1].stream, false);
    while (resumable_backlog(ends[0].stream))
        loop_run(loop);
    ck_assert_uint_eq(ends[1].received, 3);
}
END_TEST

START_TEST(garbage_breaks_the_connection)
{
    connect_ends(1);
    ck_assert_int_eq(write(sockets[1], "GET / HTTP/1.0", 14), 14);
    while (!ends[0].breaks)
        loop_run(loop);
    ck_assert_str_eq(ends[0].why, "it sent what is not our protocol");
    close(sockets[1]);
}
END_TEST

START_TEST(silence_breaks_the_connection)
{
    struct settings s = {.link_heartbeat = 1, .link_silence = 5};

    resumable_free(ends[0].stream);
    ends[0].stream = resumable_new(loop, &s, &ops, &ends[0]);
    connect_ends(1);
    while (!ends[0].breaks)
        loop_run(loop);
    ck_assert_str_eq(ends[0].why, "no heartbeat");
    close(sockets[1]);
}
END_TEST

SUITE(resumable)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_loop_test(tc, each_message_arrives_once_and_in_order_across_cuts, 0, 4);
    tcase_add_test(tc, leaving_comes_after_what_was_sent_and_is_no_fault);
    tcase_add_test(tc, a_paused_end_takes_nothing_until_it_goes_on);
    tcase_add_test(tc, garbage_breaks_the_connection);
    tcase_add_test(tc, silence_breaks_the_connection);
}
