/* Who gets in: conn over a socket pair, listener and dial over loopback, and the rendezvous. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/net/dial.h"
#include "lib/net/listener.h"
#include "lib/wire/wire.h"
#include "plugin/scheduler.h"
#include "tests/unit/unit.h"

enum {
    CALLER_NODE = 5,
    LONG_MS = 60000,
    NOBODY = 65534
};

static struct loop *loop;
static struct key *listener_key, *caller_key, *stranger_key;
static struct listener *listener;
static struct endpoints listener_at;
static struct error err;

static struct {
    bool stop_at_stranger, knows_all, wordless;
    unsigned strangers, admitted;
    int answer, closed;
    bool wrong_key, hung_up, secured;
    size_t received;
} seen;

static bool knows(void *arg, const struct fingerprint *key)
{
    (void)arg;
    if (seen.knows_all || fingerprint_equal(key, key_fingerprint(caller_key)))
        return true;
    seen.strangers++;
    if (seen.stop_at_stranger)
        loop_stop(loop);
    return false;
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    (void)arg;
    ck_assert_uint_eq(hello->node, CALLER_NODE);
    seen.admitted++;
    if (!seen.wordless)
        wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
    conn_flush(c);
    conn_free(c);
}

static void begin(void)
{
    static const struct listener_ops ops = {knows, admit, NULL};
    char text[32];

    loop = loop_new();
    listener_key = key_generate(&err);
    caller_key = key_generate(&err);
    stranger_key = key_generate(&err);
    listener = listener_open(loop, listener_key, &(struct settings){0}, true, &ops, NULL, &err);
    ck_assert_msg(listener, "%s", err.text);
    snprintf(text, sizeof text, "%u,127.0.0.1", listener_port(listener));
    ck_assert(net_endpoints_parse(&listener_at, text));
}

static void end(void)
{
    listener_close(listener);
    key_free(listener_key);
    key_free(caller_key);
    key_free(stranger_key);
    loop_free(loop);
}

static void on_dialled(void *arg, const struct dial_result *result)
{
    (void)arg;
    seen.answer = result->conn ? (int)result->answer->type : 0;
    seen.wrong_key = result->wrong_key;
    seen.hung_up = result->hung_up;
    conn_free(result->conn);
    loop_stop(loop);
}

static struct dial *call(struct key *own, const struct key *expected)
{
    struct dial_request request = {
        own, *key_fingerprint(expected), listener_at, {.node = CALLER_NODE}, LONG_MS};
    struct dial *d = dial_start(loop, &request, on_dialled, NULL);

    loop_run(loop);
    return d;
}

START_TEST(a_stranger_is_not_admitted_unless_its_key_becomes_known)
{
    seen.stop_at_stranger = true;
    call(stranger_key, listener_key);
    call(caller_key, listener_key); /* meanwhile the stranger's HELLO has long been waiting */
    ck_assert(seen.strangers == 1 && seen.admitted == 1 && seen.answer == QT_WELCOME);
    seen.knows_all = true;
    listener_recheck(listener);
    loop_run(loop);
    ck_assert_uint_eq(seen.admitted, 2);
}
END_TEST

START_TEST(an_anonymous_caller_gets_no_further_than_the_handshake)
{
    struct key *nobody = key_anonymous(&err);

    call(nobody, listener_key);
    ck_assert(seen.wrong_key && !seen.admitted); /* it cannot tell whom it has reached */
    call(caller_key, listener_key);
    ck_assert(!seen.strangers && seen.admitted == 1);
    key_free(nobody);
}
END_TEST

START_TEST(a_listener_with_a_strangers_key_is_told_nothing)
{
    call(caller_key, stranger_key);
    ck_assert(seen.wrong_key && !seen.answer);
    call(caller_key, listener_key);
    ck_assert(seen.answer == QT_WELCOME && seen.admitted == 1);
}
END_TEST

START_TEST(a_node_that_hangs_up_on_the_greeting_is_told_from_one_that_is_not_reached)
{
    seen.wordless = true;
    call(caller_key, listener_key);
    ck_assert(seen.hung_up && !seen.answer);
    call(caller_key, stranger_key);
    ck_assert(!seen.hung_up && !seen.answer);
}
END_TEST

static void greet_in_next_protocol(void *arg, struct conn *c)
{
    (void)arg;
    wire_put_frame(conn_out(c), &(qt_frame){QT_HELLO, {.hello = {QT_PROTOCOL + 1, CALLER_NODE}}});
    conn_read(c, true);
}

static void take_bye(void *arg, struct conn *c)
{
    qt_frame frame;

    (void)arg;
    if (wire_take_frame(conn_in(c), &frame) == WIRE_MORE)
        return;
    ck_assert_int_eq(frame.type, QT_BYE);
    seen.answer = FRAME(&frame).bye;
    conn_free(c);
    loop_stop(loop);
}

START_TEST(a_caller_with_another_protocol_is_told_so)
{
    static const struct conn_ops ops = {greet_in_next_protocol, take_bye, NULL, NULL};

    conn_tls(loop, net_connect(&listener_at.at[0], &err), caller_key, false, &ops, NULL);
    loop_run(loop);
    ck_assert(seen.answer == QT_BYE_MISMATCH && !seen.admitted);
}
END_TEST

START_TEST(an_address_that_refuses_is_passed_over)
{
    char text[64];

    snprintf(text, sizeof text, "%u,127.0.0.2,127.0.0.1", listener_port(listener));
    ck_assert(net_endpoints_parse(&listener_at, text));
    call(caller_key, listener_key);
    ck_assert_int_eq(seen.answer, QT_WELCOME);
}
END_TEST

START_TEST(idle_callers_do_not_keep_a_known_one_out)
{
    int fds[300];

    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = socket(AF_INET, SOCK_STREAM, 0);
        ck_assert_int_eq(connect(fds[i], &listener_at.at[0].any, sizeof listener_at.at[0].v4), 0);
        ck_assert_int_eq(write(fds[i], "\x16", 1), 1);
    }
    call(caller_key, listener_key);
    ck_assert_int_eq(seen.answer, QT_WELCOME);
    ck_assert_int_le(read(fds[0], &(char){0}, 1), 0); /* the oldest was hung up on */
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
}
END_TEST

static void on_secured(void *arg, struct conn *c)
{
    seen.secured = true;
    ck_assert(fingerprint_equal(conn_peer(c), key_fingerprint(arg)));
    conn_read(c, true);
}

static void on_input(void *arg, struct conn *c)
{
    struct buf *in = conn_in(c);
    size_t same = 0;

    (void)arg;
    while (same < in->len && in->data[same] == (char)((seen.received + same) % 251))
        same++;
    ck_assert_uint_eq(same, in->len);
    seen.received += in->len;
    buf_drop(in, in->len);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    (void)arg;
    seen.closed = errnum;
    conn_free(c);
    loop_stop(loop);
}

static const struct conn_ops conn_ops = {on_secured, on_input, NULL, on_closed};

START_TEST(a_handshake_that_goes_on_is_cut_off_after_a_few_kilobytes)
{
    static char hello[16000] = "\x16\x03\x01\x40\x00"; /* the start of a record of 16 KiB */
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    ck_assert_int_eq(write(fds[0], hello, sizeof hello), sizeof hello);
    conn_tls(loop, dup(fds[1]), listener_key, true, &conn_ops, NULL);
    loop_run(loop);
    ck_assert(!seen.secured && seen.closed == EPROTO);
    ck_assert_int_ge(read(fds[1], hello, sizeof hello), sizeof hello - 8192);
    close(fds[0]);
    close(fds[1]);
}
END_TEST

static void on_sent(void *arg)
{
    (void)arg;
    loop_stop(loop);
}

START_TEST(all_that_was_written_before_a_close_arrives_before_the_end)
{
    const size_t total = 3000000;
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    conn_tls(loop, fds[0], listener_key, true, &conn_ops, caller_key);

    struct conn *c = conn_tls(loop, fds[1], caller_key, false, &conn_ops, listener_key);
    for (size_t i = 0; i < total; i++)
        buf_add(conn_out(c), &(char){(char)(i % 251)}, 1);
    conn_close(c, LONG_MS, on_sent, NULL);
    loop_run(loop);
    ck_assert(seen.received == total && seen.closed == 0);
    loop_run(loop);
}
END_TEST

struct writer {
    struct conn *conn;
    struct timer *timer;
    unsigned seed;
    size_t written;
};

/* Some turns write more than the socket holds. The first comes before any handshake is over. */
static void write_pieces(void *arg)
{
    static const size_t sizes[] = {0, 1, 44, 16383, 16384, 16385, 40000, QT_DATA_MAX};
    static char pattern[QT_DATA_MAX + 251];
    struct writer *w = arg;

    for (size_t i = 0; !w->written && i < sizeof pattern; i++)
        pattern[i] = (char)(i % 251);
    for (int pieces = rand_r(&w->seed) % 24; pieces > 0; pieces--) {
        size_t len = sizes[(size_t)rand_r(&w->seed) % COUNT_OF(sizes)];

        conn_write(w->conn, pattern + w->written % 251, len);
        w->written += len;
    }
    if (w->written < 5000000)
        timer_in(w->timer, 1);
    else
        conn_close(w->conn, LONG_MS, on_sent, NULL);
}

START_TEST(pieces_of_any_size_arrive_in_order_with_and_without_tls)
{
    struct writer w = {.timer = timer_new(loop, write_pieces, &w), .seed = (unsigned)_i};
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    if (_i % 2) {
        conn_tls(loop, fds[0], listener_key, true, &conn_ops, caller_key);
        w.conn = conn_tls(loop, fds[1], caller_key, false, &conn_ops, listener_key);
    } else {
        conn_plain(loop, fds[0], &conn_ops, NULL);
        w.conn = conn_plain(loop, fds[1], &conn_ops, NULL);
    }
    write_pieces(&w);
    loop_run(loop);
    ck_assert(seen.received == w.written && seen.closed == 0);
    loop_run(loop);
    timer_free(w.timer);
}
END_TEST

START_TEST(bulk_data_for_a_peer_that_has_left_ends_the_stream)
{
    static const char data[QT_DATA_MAX];
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    close(fds[0]);
    conn_write(conn_plain(loop, fds[1], &conn_ops, NULL), data, sizeof data);
    loop_run(loop);
    ck_assert_int_eq(seen.closed, EPIPE);
}
END_TEST

START_TEST(a_key_survives_export_and_a_damaged_one_is_refused)
{
    struct buf der = {0};

    key_export(listener_key, &der);

    struct key *copy = key_import(der.data, der.len, &err);
    ck_assert(der.len <= 256 &&
              fingerprint_equal(key_fingerprint(copy), key_fingerprint(listener_key)));
    ck_assert_ptr_null(key_import(der.data, der.len - 1, &err));
    ck_assert(!fingerprint_equal(&(struct fingerprint){""}, &(struct fingerprint){""}));
    key_free(copy);
    buf_free(&der);
}
END_TEST

SUITE(listener)
{
    tcase_add_checked_fixture(tc, begin, end);
    tcase_add_test(tc, a_stranger_is_not_admitted_unless_its_key_becomes_known);
    tcase_add_test(tc, a_listener_with_a_strangers_key_is_told_nothing);
    tcase_add_test(tc, a_node_that_hangs_up_on_the_greeting_is_told_from_one_that_is_not_reached);
    tcase_add_test(tc, a_caller_with_another_protocol_is_told_so);
    tcase_add_test(tc, an_address_that_refuses_is_passed_over);
    tcase_add_test(tc, idle_callers_do_not_keep_a_known_one_out);
    tcase_add_test(tc, a_handshake_that_goes_on_is_cut_off_after_a_few_kilobytes);
    tcase_add_test(tc, all_that_was_written_before_a_close_arrives_before_the_end);
    tcase_add_loop_test(tc, pieces_of_any_size_arrive_in_order_with_and_without_tls, 0, 6);
    tcase_add_test(tc, bulk_data_for_a_peer_that_has_left_ends_the_stream);
    tcase_add_test(tc, an_anonymous_caller_gets_no_further_than_the_handshake);
    tcase_add_test(tc, a_key_survives_export_and_a_damaged_one_is_refused);
}

static struct job own_job(const char *suffix)
{
    struct job job = {.scheduler = SCHEDULER_LOCAL};

    snprintf(job.id, sizeof job.id, "unit-%d-%u%s", (int)getpid(), (unsigned)clock_ms(), suffix);
    return job;
}

START_TEST(a_rendezvous_has_one_holder_and_vanishes_with_it)
{
    struct job job = own_job("");
    struct job other = own_job(".1");
    int listen_fd = rendezvous_listen(&job, &err);
    int client = rendezvous_connect(&job, &err);
    pid_t pid = 0;
    int served = rendezvous_accept(listen_fd, &pid, NULL);

    ck_assert(listen_fd >= 0 && client >= 0 && served >= 0 && pid == getpid());
    ck_assert(rendezvous_listen(&job, &err) < 0 && err.errnum == EADDRINUSE);
    ck_assert(rendezvous_connect(&other, &err) < 0 && err.errnum == ENOENT);
    close(served);
    close(client);
    close(listen_fd);
    ck_assert(rendezvous_connect(&job, &err) < 0 && err.errnum == ENOENT);
}
END_TEST

/* A listener's name comes from the real uid, and the peer's credentials from the effective one. */
static int as_nobody(int (*act)(const struct job *, struct error *), const struct job *job)
{
    ck_assert_int_eq(seteuid(NOBODY), 0);

    int fd = act(job, &err);
    ck_assert_int_eq(seteuid(0), 0);
    return fd;
}

static int call_root(const struct job *job, struct error *e)
{
    return rendezvous_connect_to(job, 0, e);
}

START_TEST(another_user_can_neither_stand_in_for_a_job_nor_call_it)
{
    struct job job = own_job("");
    int squatter = as_nobody(rendezvous_listen, &job);

    ck_assert(squatter >= 0 && rendezvous_connect(&job, &err) < 0 && err.errnum == ENOENT);

    int listen_fd = rendezvous_listen(&job, &err);
    close(squatter);
    ck_assert(listen_fd >= 0 && as_nobody(rendezvous_connect, &job) < 0);
    close(as_nobody(call_root, &job));
    ck_assert(rendezvous_accept(listen_fd, &(pid_t){0}, &(bool){false}) < 0 && errno == EPERM);

    int client = rendezvous_connect(&job, &err);
    ck_assert_int_ge(client, 0);
    close(client);
    close(listen_fd);
}
END_TEST

SUITE(rendezvous)
{
    tcase_add_test(tc, a_rendezvous_has_one_holder_and_vanishes_with_it);
    if (geteuid() == 0)
        tcase_add_test(tc, another_user_can_neither_stand_in_for_a_job_nor_call_it);
}
