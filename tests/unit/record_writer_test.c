/* The order of tasks' output and records, their tags, and the tickets for what is on the disk. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "farm/controller/record_writer.h"
#include "tests/unit/unit.h"

static struct loop *loop;
static struct record_writer *writer;
static struct record_writer_entry entry;
static int journal, own_streams[2];
static unsigned unwritten;

static void on_unwritten(void *arg, const char *receipt)
{
    (void)arg;
    (void)receipt;
    unwritten++;
}

static void on_wrote(void *arg)
{
    (void)arg;
    loop_stop(loop);
}

static void redirect(int stream, int fd)
{
    ck_assert_int_eq(dup2(fd, stream), stream);
    close(fd);
}

static void begin(void)
{
    static const struct record_writer_ops ops = {on_unwritten, on_wrote};

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        own_streams[fd - 1] = dup(fd);
        redirect(fd, memfd_create("stream", 0));
    }
    loop = loop_new();
    journal = memfd_create("journal", MFD_CLOEXEC);
    writer = record_writer_new(loop, (struct record_writer_file){journal, "j"},
                               (struct record_writer_file){-1, ""}, &ops, NULL);
}

static void end(void)
{
    record_writer_free(writer);
    record_writer_entry_free(&entry);
    loop_free(loop);
    close(journal);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        redirect(fd, own_streams[fd - 1]);
}

static void settle(void)
{
    while (record_writer_backlog(writer))
        loop_run(loop);
}

static void expect(int fd, const char *text)
{
    size_t len = strlen(text);
    char *got = xcalloc(len + 2, 1);

    settle();
    ck_assert_int_ge(pread(fd, got, len + 1, 0), 0);
    ck_assert_msg(!strcmp(got, text), "descriptor %d has \"%.200s\", not \"%.200s\"", fd, got,
                  text);
    free(got);
}

static void say(unsigned task, unsigned stream, const char *text)
{
    record_writer_hold(writer, task, stream, text, strlen(text));
}

static void finish(unsigned task, uint64_t turn, const char *output)
{
    if (output) {
        say(task, STDOUT_FILENO, output);
        buf_add(&entry.receipt, "", 1);
    }
    entry.task = task;
    entry.turn = turn;
    entry.print = true;
    buf_printf(&entry.journal, "%u ", task);
    record_writer_add(writer, &entry);
}

START_TEST(output_waits_for_its_turn_and_its_record_waits_with_it)
{
    begin();
    finish(4, 4, "d");
    finish(3, 3, NULL);
    finish(2, 2, "b");
    finish(9, 0, "x");
    expect(STDOUT_FILENO, "x");
    expect(journal, "3 9 ");
    ck_assert_uint_eq(record_writer_receipts(writer), 2);
    ck_assert_uint_gt(record_writer_held(writer), 1000);
    ck_assert(!record_writer_stuck_on(writer, 0));

    say(1, STDOUT_FILENO, "an attempt that is dropped");
    entry.task = 1;
    entry.print = false;
    record_writer_add(writer, &entry);
    finish(1, 1, "a");
    expect(STDOUT_FILENO, "xabd");
    expect(journal, "3 9 1 2 4 ");
    ck_assert_uint_eq(record_writer_receipts(writer), 0);
    ck_assert_uint_le(record_writer_held(writer), 1);
    end();
}
END_TEST

START_TEST(turns_in_any_order_come_out_in_order)
{
    enum {
        TASKS = 1009 /* a prime, so that each stride visits all */
    };
    struct buf wanted = {0};
    char text[16];

    begin();
    for (unsigned i = 1; i <= TASKS; i++) {
        unsigned task = i * (unsigned)(_i * 336 + 1) % TASKS + 1;

        snprintf(text, sizeof text, "%u\n", task);
        finish(task, task, task % 3 ? text : NULL);
        if (i % 3)
            buf_printf(&wanted, "%u\n", i);
    }
    expect(STDOUT_FILENO, buf_str(&wanted));
    buf_free(&wanted);
    end();
}
END_TEST

START_TEST(a_turn_without_output_costs_a_bit)
{
    begin();
    for (unsigned task = 2; task <= 80000; task++)
        finish(task, task, NULL);
    ck_assert_uint_eq(record_writer_held(writer), 10000);
    finish(80001, 80001, "left behind");
    settle();
    end();
}
END_TEST

START_TEST(ending_the_order_prints_what_is_held_in_order)
{
    begin();
    finish(70, 70, "c");
    finish(2, 2, "a");
    finish(9, 9, "b");
    expect(STDOUT_FILENO, "");
    record_writer_end_order(writer);
    finish(99, 99, "d");
    expect(STDOUT_FILENO, "abcd");
    expect(journal, "2 9 70 99 ");
    ck_assert_uint_eq(record_writer_held(writer), 0);
    end();
}
END_TEST

START_TEST(held_output_that_cannot_be_printed_leaves_no_record)
{
    begin();
    finish(2, 2, "b");
    redirect(STDOUT_FILENO, open("/dev/full", O_WRONLY));
    finish(1, 1, NULL);
    expect(journal, "1 ");
    ck_assert_uint_eq(unwritten, 1);
    end();
}
END_TEST

START_TEST(a_tag_goes_before_each_line_of_both_streams)
{
    char *long_line = xasprintf("%0200000d", 0);
    char *wanted = xasprintf("a\tone\na\t\na\ttwo\nb\t%s\nbare", long_line);

    begin();
    say(1, STDOUT_FILENO, "on");
    say(1, STDERR_FILENO, "oh\nno");
    buf_printf(&entry.tag, "a\t");
    finish(1, 0, "e\n\ntwo");
    buf_printf(&entry.tag, "silent\t");
    finish(2, 0, NULL);
    buf_printf(&entry.tag, "b\t");
    finish(3, 0, long_line);
    finish(4, 0, "bare");
    expect(STDOUT_FILENO, wanted);
    expect(STDERR_FILENO, "a\toh\na\tno\n");
    free(long_line);
    free(wanted);
    end();
}
END_TEST

START_TEST(a_ticket_is_good_once_its_records_are_written_and_never_after_a_failure)
{
    begin();
    finish(1, 0, NULL);

    uint64_t ticket = record_writer_sync(writer);
    ck_assert(!record_writer_is_synced(writer, ticket));
    expect(journal, "1 ");
    ck_assert(record_writer_is_synced(writer, ticket));

    redirect(journal, open("/dev/full", O_WRONLY));
    finish(2, 0, NULL);
    ticket = record_writer_sync(writer);
    settle();
    ck_assert(record_writer_failure(writer));
    ck_assert(!record_writer_is_synced(writer, ticket));
    end();
}
END_TEST

SUITE(record_writer)
{
    tcase_add_test(tc, output_waits_for_its_turn_and_its_record_waits_with_it);
    tcase_add_loop_test(tc, turns_in_any_order_come_out_in_order, 0, 3);
    tcase_add_test(tc, a_turn_without_output_costs_a_bit);
    tcase_add_test(tc, ending_the_order_prints_what_is_held_in_order);
    tcase_add_test(tc, held_output_that_cannot_be_printed_leaves_no_record);
    tcase_add_test(tc, a_tag_goes_before_each_line_of_both_streams);
    tcase_add_test(tc, a_ticket_is_good_once_its_records_are_written_and_never_after_a_failure);
}
