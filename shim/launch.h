/* One command on one host of the job, with our standard streams, signals and exit status. */
#pragma once

#include "lib/link/client.h"

struct launch {
    char *const *words;
    unsigned flags;           /* QT_LAUNCH_SHELL, QT_LAUNCH_CWD_MAYBE */
    char *const *environment; /* set over the target host's own; may be NULL */
    const char *cwd;          /* NULL: the home directory */
    bool no_input;            /* leave our stdin alone; the task reads end of file */
};

/* Asks the leader which host NAME means. Returns 0 and sets *NODE and GRANTED, the host's name in
 * the allocation, or returns -1 with R. */
int launch_resolve(struct client *c, const char *name, unsigned *node, char granted[static 256],
                   struct report *r);

/* Runs L on NODE, closes C and returns the status to exit with, having printed any failure. The
 * status is 0 only if all of the task's output was written. It may instead end the process by a
 * signal that was sent to it. For one call in a process. */
int launch_run(struct client *c, unsigned node, const struct launch *l);
