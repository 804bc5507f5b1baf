#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/report.h"
#include "lib/net/net.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/io.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"
#include "tests/unit/unit.h"

START_TEST(buffer_keeps_order_while_it_slides_and_grows)
{
    struct buf b = {0};
    unsigned seed = 7;
    unsigned char next_in = 0;
    unsigned char next_out = 0;

    for (int round = 0; round < 2000; round++) {
        for (int n = rand_r(&seed) % 300; n > 0; n--, next_in++)
            buf_add(&b, &next_in, 1);
        size_t take = rand_r(&seed) % (b.len + 1);
        for (size_t i = 0; i < take; i++, next_out++)
            if ((unsigned char)b.data[i] != next_out)
                ck_abort_msg("wrong byte in round %d", round);
        buf_drop(&b, take);
    }
    ck_assert_uint_eq((unsigned char)(next_out + b.len), next_in);
    buf_free(&b);
}
END_TEST

START_TEST(a_large_buffer_keeps_its_bytes)
{
    static char source[1 << 20];
    unsigned seed = 11;

    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)rand_r(&seed);
    for (int round = 0; round < 50; round++) {
        struct buf b = {0};
        size_t added = 0;

        for (size_t n; added + (n = rand_r(&seed) % 70000) <= sizeof source; added += n) {
            buf_add(&b, source + added, n);
            ck_assert(!b.len || !memcmp(b.data, source + added + n - b.len, b.len));
            buf_drop(&b, rand_r(&seed) % 4 ? rand_r(&seed) % (b.len + 1) : b.len);
        }
        buf_free(&b);
    }
}
END_TEST

START_TEST(errors_gain_context_and_keep_their_errno)
{
    struct error err;

    ck_assert_int_eq(error_sys(&err, EACCES, "enter %s", "/x"), -1);
    error_prefix(&err, "rank %d", 3);
    ck_assert_str_eq(err.text, "rank 3: enter /x: Permission denied");
    ck_assert_int_eq(err.errnum, EACCES);
}
END_TEST

START_TEST(cause_names_read_back)
{
    for (int cause = CAUSE_UNKNOWN; cause < CAUSE_COUNT; cause++)
        ck_assert_int_eq(cause_from_name(cause_name(cause)), cause);
    ck_assert_int_eq(cause_from_name("from-a-later-release"), CAUSE_UNKNOWN);
}
END_TEST

START_TEST(a_report_cannot_be_split_by_a_peers_words)
{
    struct report r;
    struct buf out = {0};

    report_init(&r, CAUSE_UNKNOWN, "n1", "said %s", "a\nqtether: b\033[0m");
    report_format(&r, &out);
    ck_assert_str_eq(buf_str(&out),
                     "qtether: n1: unknown: said a?qtether: b?[0m\n  task:   not started\n");
    buf_free(&out);
}
END_TEST

START_TEST(words_survive_packing)
{
    struct strv in = {0};
    struct strv out = {0};
    struct buf packed = {0};

    strv_add(&in, "");
    strv_add(&in, "a\nb");
    strv_pack(in.v, &packed);
    strv_unpack(&out, packed.data, packed.len);
    ck_assert_uint_eq(out.count, 2);
    ck_assert_str_eq(out.v[0], "");
    ck_assert_str_eq(out.v[1], "a\nb");
    strv_free(&in);
    strv_free(&out);
    buf_free(&packed);
}
END_TEST

START_TEST(an_address_that_both_hosts_have_is_not_called)
{
    struct endpoints theirs;
    struct endpoints own;

    ck_assert(net_endpoints_parse(&theirs, "7000,192.168.122.1,10.77.0.1"));
    ck_assert(net_endpoints_parse(&own, "0,10.77.0.2,192.168.122.1"));
    net_endpoints_drop_shared(&theirs, &own);
    ck_assert_uint_eq(theirs.count, 1);
    ck_assert(!strcmp(net_text(&theirs.at[0]).s, "10.77.0.1:7000"));
    net_endpoints_drop_shared(&own, &own); /* the leader, seen from its own host */
    ck_assert_uint_eq(own.count, 2);
}
END_TEST

static void *open_files(void *lowest)
{
    for (int i = 0; i < 20000; i++) {
        int fd = open("/dev/null", O_RDONLY);

        *(int *)lowest = MIN(*(int *)lowest, fd);
        close(fd);
    }
    return NULL;
}

/* The leader does this while its event log's thread opens the log. */
START_TEST(letting_go_of_output_gives_no_other_thread_its_descriptors)
{
    pthread_t thread;
    int lowest = 3;
    int ends[2];

    io_reserve_stdio();
    ck_assert(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0 && close(ends[1]) == 0);
    ck_assert_int_eq(pthread_create(&thread, NULL, open_files, &lowest), 0);
    do
        io_let_go_of_output();
    while (pthread_tryjoin_np(thread, NULL) != 0);
    ck_assert_int_eq(lowest, 3);
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);
}
END_TEST

START_TEST(assignments_read_as_a_shell_reads_them)
{
    static const struct {
        const char *text, *value;
    } cases[] = {
        {"\357\273\277ROOT=/a", "/a"}, {"ROOT=/a\r\n#ROOT=/b\r\n\tROOT=/c \r\nROOT_X=/d", "/c"},
        {"ROOT=/a # here\n", "/a"},    {"ROOT=\"/a b\"\r\n", "/a b"},
        {"export  ROOT='/a'\n", "/a"}, {"ROOT=/a\nROOT=\nHOME=/h\n", NULL},
        {"ROOT=\"\"", NULL},           {"export ", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *value = text_assigned(cases[i].text, "ROOT");
        ck_assert_pstr_eq(value, cases[i].value);
        free(value);
    }
}
END_TEST

START_TEST(no_control_character_stays_in_printable_text)
{
    static const char *const cases[][2] = {
        {"a\033[2J\n\x7f", "a?[2J??"},
        {"raw \x9b\x85.", "raw ??."},
        {"encoded \xc2\x9b\xc2\x80.", "encoded ????."},
        {"overlong \xc0\x9b \xe0\x82\x9b", "overlong \xc0? \xe0??"},
        {"cut \xe2\x9b", "cut \xe2?"},
        {"turned \xe2\x80\xae\xe2\x80\xac \xe2\x80\xa8", "turned ?????? ???"},
        {"\xc3\x9b \xe2\x82\xac \xf0\x9f\x98\x80 \xe9",
         "\xc3\x9b \xe2\x82\xac \xf0\x9f\x98\x80 \xe9"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = xstrdup(cases[i][0]);

        text_make_printable(text, strlen(text));
        ck_assert_str_eq(text, cases[i][1]);
        free(text);
    }
}
END_TEST

SUITE(base)
{
    tcase_add_test(tc, no_control_character_stays_in_printable_text);
    tcase_add_test(tc, assignments_read_as_a_shell_reads_them);
    tcase_add_test(tc, letting_go_of_output_gives_no_other_thread_its_descriptors);
    tcase_add_test(tc, buffer_keeps_order_while_it_slides_and_grows);
    tcase_add_test(tc, a_large_buffer_keeps_its_bytes);
    tcase_add_test(tc, errors_gain_context_and_keep_their_errno);
    tcase_add_test(tc, cause_names_read_back);
    tcase_add_test(tc, a_report_cannot_be_split_by_a_peers_words);
    tcase_add_test(tc, words_survive_packing);
    tcase_add_test(tc, an_address_that_both_hosts_have_is_not_called);
}
