/* Writes tasks' output, the job log and the journal, in that order and off the loop. So a task is
 * on record as done only once its output is out, and on the disk if it goes to a file. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/loop.h"

struct scribe;

struct scribe_file {
    int fd; /* -1 for none; it stays the caller's */
    const char *name;
};

/* Neither may free the scribe. */
struct scribe_ops {
    /* The output of the entry with this RECEIPT was lost, and so its records were left out. */
    void (*unwritten)(void *arg, const char *receipt);

    /* After each round of writing. */
    void (*wrote)(void *arg);
};

struct scribe *scribe_new(struct loop *loop, struct scribe_file journal, struct scribe_file joblog,
                          const struct scribe_ops *ops, void *arg);

/* Accepts NULL. What is not yet written is lost. */
void scribe_free(struct scribe *s);

/* Holds a piece of a task's stdout (1) or stderr (2). */
void scribe_hold(struct scribe *s, uint64_t task, unsigned stream, const char *data, size_t len);

/* The end of an attempt. Each buffer may be empty. */
struct scribe_entry {
    uint64_t task;
    bool print; /* what is held for it; otherwise that is dropped */
    struct buf remark, journal, joblog;
    struct buf receipt; /* the caller's own bytes, if the records hold only once all is printed */
};

/* Empties ENTRY's buffers. */
void scribe_add(struct scribe *s, struct scribe_entry *entry);

/* The caller bounds the backlog. */
size_t scribe_backlog(const struct scribe *s);

/* The receipts in it. */
uint64_t scribe_receipts(const struct scribe *s);

/* What the scribe has been stuck on for at least MS, such as "the journal x", or NULL. */
const char *scribe_stuck_on(const struct scribe *s, uint64_t ms);

/* The first failure, or NULL. What a file did not take is offered to it again with the next entry.
 * Output is not, and none is written after it. */
const struct error *scribe_failure(const struct scribe *s);

/* Has everything up to now forced to the disk; otherwise that happens about once a second. */
void scribe_sync(struct scribe *s);
