/* A worker's tasks: a queue, and a thread for each task that may run at once. The calls here are
 * for the main thread, and none blocks.
 *
 * The farm sends tasks ahead only while they are very short. Their results then go up together,
 * which is what keeps the cost of the links small beside that of an exec. */
#pragma once

#include "lib/wire/wire.h"

struct lanes;

/* BRIEF and HOST must outlive the lanes. Farm messages go to stdout, which is made non-blocking.
 * All signals must be blocked, and the main thread must start no child.
 * CLOCK gives monotonic milliseconds, to any thread. */
struct lanes *lanes_new(unsigned count, const qt_brief *brief, const char *host,
                        uint64_t (*clock)(void));

/* Only once they are idle. It ends the process if a thread was left stuck on a file. */
void lanes_free(struct lanes *l);

/* Takes the task out of RUN. */
void lanes_add(struct lanes *l, qt_run *run);

/* Returns the tasks that have not started. */
void lanes_recall(struct lanes *l);

/* The same, and ends those that have. With UNHEARD, nothing more is written. */
void lanes_stop(struct lanes *l, bool unheard);

/* Sends ERRAND at once. */
void lanes_say(struct lanes *l, qt_errand errand);

/* Sends DOINGS. */
void lanes_describe(struct lanes *l);

struct lanes_needs {
    bool busy;    /* call lanes_tend() again within LANES_TICK_MS */
    bool backlog; /* ... and when stdout is writable */
    int wake_fd;  /* ... and when this is readable */
};

enum {
    LANES_TICK_MS = 100
};

/* Enforces time limits, returns tasks that have waited too long, and writes what is due. */
struct lanes_needs lanes_tend(struct lanes *l);
