/* How each task of a journal has ended, and what follows from the tasks that each one waited for.
 * A task costs 56 bytes and its name. A zeroed set is empty. */
#pragma once

#include "diagnose/journal_attempt.h"
#include "lib/util/buf.h"
#include "lib/util/hashmap.h"

enum {
    JOURNAL_TASKS_LISTED = 10000
};

struct journal_task {
    uint64_t released_by, cause;
    uint64_t added_ms, ended_ms; /* these four are of its last run */
    uint32_t run_ms, retried_ms; /* of its last attempt, and of those before it */
    uint32_t name, host;         /* for journal_tasks_text() */
    uint32_t run;
    uint8_t outcome; /* OUTCOMES if it has none */
    bool ended;      /* for good, in that run */
    bool added, visited;
};

struct journal_tasks {
    struct hashmap pages;
    struct buf texts;
    json_t *hosts; /* where each is in TEXTS */
};

void journal_tasks_take(struct journal_tasks *t, const struct journal_attempt *a);
void journal_tasks_take_added(struct journal_tasks *t, const json_t *record, unsigned run,
                              uint64_t ms);

/* NULL if no record has ID. */
struct journal_task *journal_tasks_find(const struct journal_tasks *t, uint64_t id);

NEVER_NULL const char *journal_tasks_text(const struct journal_tasks *t, uint32_t at);

/* A new object with the task's "id" and "name". */
NEVER_NULL json_t *journal_tasks_json(const struct journal_tasks *t, uint64_t id);

/* Gives FARM "outcomes" and, where there are such tasks, "skipped", "skip_causes", "cancelled",
 * "added" and "tasks_added". It is the last use of T. */
void journal_tasks_finish(struct journal_tasks *t, json_t *farm);
