/* What the farm tells and keeps of each thing that happens: a line for the user, a record in the
 * journal, a row in the job log. */
#pragma once

#include "farm/controller/record_writer.h"
#include "farm/controller/resume.h"
#include "farm/controller/retry_policy.h"

struct ledger;

struct ledger_ops {
    void (*wrote)(void *arg); /* as for the scribe */

    /* A task that had succeeded is now on record as failed, since its output was lost. */
    void (*revoked)(void *arg);
};

/* JOBLOG is a descriptor or -1. PAST must outlive the ledger. */
struct ledger *ledger_new(struct loop *loop, const struct farm_options *o, const struct past *past,
                          int joblog, const struct ledger_ops *ops, void *arg);
void ledger_free(struct ledger *r);

struct scribe *ledger_scribe(const struct ledger *r);

/* For conduct_new(), with the ledger as its argument. */
extern const struct conduct_ops ledger_conduct_ops;

/* One line, after "qtether: ". */
void ledger_note(struct ledger *r, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Whole lines, as they are. */
void ledger_lines(struct ledger *r, const char *text);

/* Held for a moment, so that hosts with the same trouble share a report. */
void ledger_report(struct ledger *r, const struct report *report);
void ledger_flush_reports(struct ledger *r);

void ledger_input(struct ledger *r, uint64_t tasks, uint64_t digest);
void ledger_slots(struct ledger *r, unsigned busy, unsigned available, uint64_t waiting);
void ledger_end(struct ledger *r, int status);
