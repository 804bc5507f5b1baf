/* Running a scheduler's commands for their output, under our own deadline. These calls block, so
 * they are not for an event loop. Deadlines are clock_ms() values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

enum {
    ASK_OUTPUT_MAX = 64 << 20,
    ASK_NO_STATUS = -1
};

struct question {
    char *const *argv; /* no shell is involved; stdin is /dev/null */
    char *const *env;  /* NULL: our own */

    struct buf out, err; /* what it wrote, also if it failed */
    int status;          /* as a shell gives it, or ASK_NO_STATUS if we gave up on it */
    bool late;           /* killed at the deadline */
};

/* Runs all of Q side by side. Returns 0 if each exited 0. Otherwise ERR describes the first that
 * did not, in the command's own words where it had any. Either way, free each question. */
int ask_all(struct question *q, size_t count, uint64_t deadline, struct error *err);

void question_free(struct question *q);

/* One command. Appends its stdout to OUT, which may be NULL, also if it fails. */
int ask(char *const *argv, char *const *env, uint64_t deadline, struct buf *out, struct error *err);
