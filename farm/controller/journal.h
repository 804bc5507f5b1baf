/* The journal's format, which docs/farm.md describes: one JSON object a line, only ever appended.
 * This writes records into a buffer and reads them from a file. */
#pragma once

#include <stdio.h>

#include "farm/controller/farm_place.h"
#include "farm/controller/farm_task.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

enum {
    JOURNAL_VERSION = 1
};

const char *outcome_name(enum task_outcome outcome);

void journal_put_start(struct buf *out, const char *taskfile, const struct farm_place *place);
void journal_put_input(struct buf *out, uint64_t tasks, uint64_t digest, bool renumbered);

/* The tasks from ID up have these hashes. */
void journal_put_listed(struct buf *out, uint64_t id, const uint64_t *hashes, size_t count);

/* EVENT is "due" for tasks whose successes no longer count, or "cancel". */
void journal_put_ids(struct buf *out, const char *event, const uint64_t *ids, size_t count);
void journal_put_added(struct buf *out, uint64_t id, const json_t *task);
void journal_put_running(struct buf *out, const struct farm_task *t, const char *host);

/* FAILURE, unless it is NULL, has further keys. */
void journal_put_task(struct buf *out, const struct farm_task *t, const struct attempt_end *e,
                      json_t *failure);
void journal_put_slots(struct buf *out, unsigned busy, unsigned available, uint64_t waiting);
void journal_put_note(struct buf *out, const char *text);

/* Where other hosts can call the farm, or else why they cannot. */
struct farm_address {
    const char *addresses, *fingerprint, *failure;
};

void journal_put_control(struct buf *out, const struct farm_address *address);
void journal_put_end(struct buf *out, int status);

/* Whether FILE, which is rewound, begins as a journal does, however short it was cut. */
bool journal_is_one(FILE *file);

/* An id above this is damage. */
uint64_t journal_most_ids(FILE *file);

struct journal_damage {
    uint64_t bad_lines, first_bad_line; /* torn by a crash or a full disk, and left out */
    bool unfinished;                    /* the last line has no end */
};

/* Calls VISIT with each whole record and its "event". Fails on a later version's. */
int journal_read(FILE *file, void (*visit)(void *arg, const char *event, const json_t *record),
                 void *arg, struct journal_damage *damage, struct error *err);

/* On stderr, if there is any. */
void journal_tell_damage(const char *path, const struct journal_damage *damage);

/* The "hash" of a task, or the "digest" of an input. */
uint64_t journal_get_hash(const json_t *record, const char *key);
uint64_t journal_hash_of(const json_t *value);

/* OUTCOMES for one that this release does not know. */
enum task_outcome journal_get_outcome(const json_t *record);
