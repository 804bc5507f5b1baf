/* What the farm tells and keeps of each thing that happens: a line for the user, a record in the
 * journal, a row in the job log. */
#pragma once

#include "farm/controller/record_writer.h"
#include "farm/controller/resume.h"
#include "farm/controller/retry_policy.h"
#include "farm/controller/task_register.h"
#include "lib/util/json.h"

struct recorder;

struct recorder_ops {
    void (*wrote)(void *arg); /* as for the record writer */

    /* A task that had succeeded is now on record as failed, since its output was lost. */
    void (*revoked)(void *arg, uint64_t id);

    /* Takes an EVENT for the log of the job around the farm. */
    void (*for_log)(void *arg, json_t *event);

    /* Optional: the last attempt of a task is on its way to the journal. */
    void (*concluded)(void *arg, uint64_t id, enum task_outcome outcome);
};

/* JOBLOG is a descriptor or -1. RESUME must outlive the recorder. */
struct recorder *recorder_new(struct loop *loop, const struct farm_options *o,
                              const struct resume *resume, int joblog,
                              const struct recorder_ops *ops, void *arg);
void recorder_free(struct recorder *r);

struct record_writer *recorder_record_writer(const struct recorder *r);

/* For retry_policy_new(), with the recorder as its argument. */
extern const struct retry_policy_ops recorder_retry_policy_ops;

/* One line, after "qtether: ". */
void recorder_note(struct recorder *r, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Whole lines, as they are. */
void recorder_lines(struct recorder *r, const char *text);

/* Held for a moment, so that hosts with the same trouble share a report. */
void recorder_report(struct recorder *r, const struct report *report);
void recorder_flush_reports(struct recorder *r);

void recorder_input(struct recorder *r, const struct task_register *reg, uint64_t digest);

/* Some more of the ids that the journal lacks, unless much waits to be written. */
void recorder_list(struct recorder *r, struct task_register *reg);

/* Records the successes that no longer count, and returns whether that is on the disk. */
bool recorder_has_voided(struct recorder *r, struct task_register *reg);

void recorder_cancel(struct recorder *r, const uint64_t *ids, size_t count);
void recorder_added(struct recorder *r, uint64_t id, const json_t *task);
void recorder_running(void *recorder, const struct farm_task *t, const char *host);
void recorder_slots(struct recorder *r, unsigned busy, unsigned available, uint64_t waiting);
void recorder_end(struct recorder *r, int status);
