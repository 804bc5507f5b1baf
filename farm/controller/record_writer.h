/* Writes tasks' output, the job log and the journal, in that order and off the loop. So a task is
 * on record as done only once its output is out, and on the disk if it goes to a file. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/loop.h"

struct record_writer;

struct record_writer_file {
    int fd; /* -1 for none; it stays the caller's */
    const char *name;
};

/* Neither may free the record writer. */
struct record_writer_ops {
    /* The output of the entry with this RECEIPT was lost, and so its records were left out. */
    void (*unwritten)(void *arg, const char *receipt);

    /* After each round of writing. */
    void (*wrote)(void *arg);
};

struct record_writer *record_writer_new(struct loop *loop, struct record_writer_file journal,
                                        struct record_writer_file joblog,
                                        const struct record_writer_ops *ops, void *arg);

/* As io_thread_reserve(). */
bool record_writer_reserve_thread(struct record_writer *w);

/* Accepts NULL. What is not yet written is lost. */
void record_writer_free(struct record_writer *w);

/* Holds a piece of a task's stdout (1) or stderr (2). */
void record_writer_hold(struct record_writer *w, uint64_t task, unsigned stream, const char *data,
                        size_t len);

/* The end of an attempt. Each buffer may be empty. */
struct record_writer_entry {
    uint64_t task;
    bool print; /* what is held for it; otherwise that is dropped */
    struct buf remark, journal, joblog;
    struct buf receipt; /* the caller's own bytes, if the records hold only once all is printed */
    struct buf tag;     /* goes before each line of the output, whose last line is then ended */

    /* 0, or its place among the entries that have one: 1, 2, 3... If it has output, all of it is
     * held back until the earlier turns have come. */
    uint64_t turn;
};

/* Empties ENTRY's buffers, and sets its turn to 0. */
void record_writer_add(struct record_writer *w, struct record_writer_entry *entry);

void record_writer_entry_free(struct record_writer_entry *entry);

/* Writes the entries that are held back, in order. No later one waits for its turn. */
void record_writer_end_order(struct record_writer *w);

/* The bytes of memory that are spent on keeping the order. The caller bounds them. */
size_t record_writer_held(const struct record_writer *w);

/* Without the entries that are held back. The caller bounds the backlog. */
size_t record_writer_backlog(const struct record_writer *w);

/* The receipts in it, and those that are held back. */
uint64_t record_writer_receipts(const struct record_writer *w);

/* What the record writer has been stuck on for at least MS, such as "the journal x", or NULL. */
const char *record_writer_stuck_on(const struct record_writer *w, uint64_t ms);

/* The first failure, or NULL. What a file did not take is offered to it again with the next entry.
 * Output is not, and none is written after it. */
const struct error *record_writer_failure(const struct record_writer *w);

/* Has the records up to now forced to the disk, but for those that are held back; otherwise that
 * happens about once a second. Returns a ticket, which is above 0. */
uint64_t record_writer_sync(struct record_writer *w);

/* Whether that is done. It turns true just before a call of wrote(), and is false after any
 * failure. */
bool record_writer_is_synced(const struct record_writer *w, uint64_t ticket);
