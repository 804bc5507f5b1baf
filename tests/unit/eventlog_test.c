#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "lib/job/eventlog.h"
#include "lib/job/report_json.h"
#include "lib/job/statedir.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/io_thread.h"
#include "lib/util/text.h"
#include "tests/unit/unit.h"

#define STATE ".local/state/qtether/"

static char home[64];
static struct settings settings;

static void enter_new_home(void)
{
    struct error err;

    snprintf(home, sizeof home, "/tmp/qtether-unit-XXXXXX");
    ck_assert(mkdtemp(home) && chdir(home) == 0 && setenv("HOME", home, 1) == 0);
    ck_assert_int_eq(statedir_make(STATE, &err), 0);
    settings_defaults(&settings);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    (void)st, (void)type, (void)walk;
    return remove(path);
}

static void remove_home(void)
{
    nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* A line that is not JSON becomes null. */
static json_t *read_lines(const char *path)
{
    json_t *lines = json_array();
    struct buf text = {0};
    struct error err;

    io_read_file(path, 1 << 20, &text, &err);
    for (const char *line = text_take_line(&text); line; line = text_take_line(&text)) {
        json_t *event = json_loads(line, 0, NULL);

        json_array_append_new(lines, event ? event : json_null());
    }
    buf_free(&text);
    return lines;
}

/* Closing waits only a second for the writer, which a loaded machine may not run by then. */
static json_t *await_lines(const char *path, size_t count)
{
    json_t *lines = read_lines(path);

    for (uint64_t end = clock_ms() + 20000; json_array_size(lines) != count && clock_ms() < end;) {
        usleep(10000);
        json_decref(lines);
        lines = read_lines(path);
    }
    ck_assert_uint_eq(json_array_size(lines), count);
    return lines;
}

static void write_file(const char *path, const char *text, int days_old)
{
    struct timeval when = {time(NULL) - (time_t)days_old * 86400, 0};
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ck_assert(fd >= 0 && io_write_all(fd, text, strlen(text)) == 0 && close(fd) == 0);
    ck_assert_int_eq(utimes(path, (struct timeval[]){when, when}), 0);
}

static void log_one_retry(const char *job, const char *observed)
{
    struct eventlog *log = eventlog_open("local", job, &settings);
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, "n2", "%s", observed);
    eventlog_trouble(log, "retry", &r);
    eventlog_close(log);
}

START_TEST(the_writer_gives_the_sample_again)
{
    json_t *sample = await_lines(SAMPLES "/eventlog-v1.qtlog", 7);
    struct eventlog *log = eventlog_open("gridengine", "42", &settings);
    struct report r;

    for (size_t i = 0; i < 7; i++) {
        const json_t *event = json_array_get(sample, i);

        json_get_report(event, &r);
        if (json_object_get(event, "code"))
            eventlog_trouble(log, json_get_text(event, "event"), &r);
        else
            eventlog_step(log, json_get_text(event, "event"), r.host, r.from);
    }
    eventlog_close(log);
    json_t *written = await_lines(STATE "42.qtlog", 7);

    for (size_t i = 0; i < 7; i++) {
        json_t *want = json_array_get(sample, i);
        json_t *got = json_array_get(written, i);

        ck_assert_uint_eq(strlen(json_get_text(got, "time")), strlen(json_get_text(want, "time")));
        json_object_set(got, "time", json_object_get(want, "time"));
        ck_assert_msg(json_equal(got, want), "line %zu differs", i + 1);
    }
    json_decref(written);
    json_decref(sample);
}
END_TEST

START_TEST(a_job_without_trouble_has_a_private_log_only_while_it_runs)
{
    struct stat st;

    REPORT_SET(settings.log_directory, "~/new/logs");
    struct eventlog *log = eventlog_open("local", "7", &settings);

    eventlog_step(log, "job-start", "n1", NULL);
    json_decref(await_lines("new/logs/7.qtlog", 1));
    ck_assert(stat("new/logs", &st) == 0 && (st.st_mode & 0777) == 0700);
    ck_assert(stat("new/logs/7.qtlog", &st) == 0 && (st.st_mode & 0777) == 0600);
    eventlog_close(log);
    json_decref(await_lines("new/logs/7.qtlog", 0));
    ck_assert_int_lt(access("new/logs/7.qtlog", F_OK), 0);
}
END_TEST

START_TEST(a_requeued_job_continues_and_keeps_its_log_after_a_torn_line)
{
    write_file(STATE "7.qtlog", "{\"version\":1,\"ti", 0);
    struct eventlog *log = eventlog_open("local", "7", &settings);

    eventlog_step(log, "job-start", "n1", NULL);
    eventlog_close(log);
    json_t *lines = await_lines(STATE "7.qtlog", 2);

    ck_assert_str_eq(json_get_text(json_array_get(lines, 1), "event"), "job-start");
    json_decref(lines);
}
END_TEST

START_TEST(bytes_that_are_not_utf8_lose_no_event)
{
    log_one_retry("7", "caf\xc3\xa9 \xe9|\xc0\xaf|\xed\xa0\x80|\xf0\x9f\x98\x80\n\"\xe2\x82");
    json_t *lines = await_lines(STATE "7.qtlog", 1);

    ck_assert_str_eq(json_get_text(json_array_get(lines, 0), "observed"),
                     "caf\u00e9 \ufffd|\ufffd\ufffd|\ufffd\ufffd\ufffd|\U0001f600\n\"\ufffd\ufffd");
    json_decref(lines);
}
END_TEST

START_TEST(a_log_is_not_written_through_a_link)
{
    write_file("precious", "", 0);
    ck_assert_int_eq(symlink("../../../precious", STATE "7.qtlog"), 0);
    log_one_retry("7", "x");
    ck_assert_int_eq(link("precious", STATE "8.qtlog"), 0);
    log_one_retry("8", "x");
    json_decref(await_lines("precious", 0));
}
END_TEST

START_TEST(pruning_takes_old_and_surplus_logs_and_nothing_else)
{
    write_file("1.qtlog", "", 1);
    write_file("2.qtlog", "", 2);
    write_file("3.qtlog", "", 3);
    write_file("data.jsonl", "", 400);
    statedir_prune(".", LOG_SUFFIX, &(struct statedir_bound){30, 2, UINT64_MAX});
    ck_assert(!access("2.qtlog", F_OK) && access("3.qtlog", F_OK) && !access("data.jsonl", F_OK));

    write_file("1.qtjob", "123456", 1);
    write_file("2.qtjob", "123456", 2);
    statedir_prune(".", RECORD_SUFFIX, &(struct statedir_bound){30, 1000, 10});
    ck_assert(!access("1.qtjob", F_OK) && access("2.qtjob", F_OK) && !access("1.qtlog", F_OK));

    write_file(STATE "1.qtlog", "", 29);
    write_file(STATE "2.qtlog", "", 31);
    log_one_retry("7", "x");
    for (uint64_t end = clock_ms() + 20000; !access(STATE "2.qtlog", F_OK) && clock_ms() < end;)
        usleep(10000);
    ck_assert(!access(STATE "1.qtlog", F_OK) && access(STATE "2.qtlog", F_OK));
}
END_TEST

static int entered[2];
static int release[2];

static void hang(void *arg, struct buf *text)
{
    char byte;

    (void)arg;
    if (write(entered[1], text->data, text->len) > 0)
        while (read(release[0], &byte, 1) > 0)
            continue;
}

static void say_finished(void *arg)
{
    (void)arg;
    close(entered[1]);
}

START_TEST(a_hung_writer_bounds_the_queue_and_holds_up_nobody)
{
    static const struct io_thread_ops ops = {hang, say_finished};
    struct buf seen = {0};

    ck_assert(pipe(entered) == 0 && pipe(release) == 0);
    struct io_thread *c = io_thread_start(&ops, NULL);

    ck_assert(io_thread_send(c, "a", 4));
    ck_assert_int_eq(io_read_some(entered[0], &seen, 16), 1);
    ck_assert(io_thread_send(c, "bcd", 4));
    ck_assert(!io_thread_send(c, "ef", 4));
    ck_assert(io_thread_send(c, "gh", 8));
    io_thread_finish(c, clock_ms() + 10);
    close(release[1]);
    while (io_read_some(entered[0], &seen, 16) > 0)
        continue;
    ck_assert_str_eq(buf_str(&seen), "abcdgh");
    buf_free(&seen);
}
END_TEST

SUITE(eventlog)
{
    tcase_add_checked_fixture(tc, enter_new_home, remove_home);
    tcase_add_test(tc, the_writer_gives_the_sample_again);
    tcase_add_test(tc, a_job_without_trouble_has_a_private_log_only_while_it_runs);
    tcase_add_test(tc, a_requeued_job_continues_and_keeps_its_log_after_a_torn_line);
    tcase_add_test(tc, bytes_that_are_not_utf8_lose_no_event);
    tcase_add_test(tc, a_log_is_not_written_through_a_link);
    tcase_add_test(tc, pruning_takes_old_and_surplus_logs_and_nothing_else);
    tcase_add_test(tc, a_hung_writer_bounds_the_queue_and_holds_up_nobody);
}
