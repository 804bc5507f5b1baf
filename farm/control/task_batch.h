/* The tasks of one add, as the objects of a .jsonl file. The calls block. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

struct task_batch {
    json_t *tasks;

    /* The rest is private. */
    const json_t *defaults;
    char *cwd;
    const char *file;
    struct buf lines;
};

/* Each task gets the keys of DEFAULTS that it lacks, and its "cwd" counts from ours. Free B
 * either way. */
int task_batch_init(struct task_batch *b, const json_t *defaults, struct error *err);
void task_batch_free(struct task_batch *b);

/* One of these, once. PATH is "-" for stdin. */
int task_batch_take_command(struct task_batch *b, char *const *words, struct error *err);
int task_batch_take_file(struct task_batch *b, const char *path, bool is_jsonl, struct error *err);

/* Where the farm's ERR begins with a task's number, puts its file and line there. */
void task_batch_locate(const struct task_batch *b, struct error *err);

/* TEXT as a string. Returns NULL if it is not UTF-8, which is all that a journal can hold. */
json_t *task_batch_text(const char *text, struct error *err);
