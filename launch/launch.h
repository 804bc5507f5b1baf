/* One command on one host of the job, with our standard streams, signals and exit status. */
#pragma once

#include "lib/client/client.h"

/* Whose ways a launch has when it is signalled, or when its reader leaves. */
enum manner {
    MANNER_OWN,  /* those of a local child: signals reach it, and it ends with its reader */
    MANNER_QRSH, /* the same signals, but for those of qsub -notify; the status is the command's */
    MANNER_SSH   /* a signal ends only the caller's side; a command that one killed gives 255 */
};

/* What ssh adds to a launch. */
struct launch_session {
    bool terminal;         /* the task takes its input as in keyboard.h */
    char escape;           /* likewise */
    bool hushes;           /* let go of stderr at the task's first word on stdout */
    void (*started)(void); /* optional */

    /* Set by the launch. */
    bool signalled;    /* a signal ended our side */
    bool seen_through; /* the task's own end did */
};

struct launch {
    enum manner manner;
    char *const *words;
    unsigned flags, umask;             /* as in qt_launch */
    struct buf environment, unchanged; /* likewise */
    struct buf variables;              /* as in qt_task */
    const char *cwd;                   /* NULL: the home directory */
    bool no_input;                     /* leave our stdin alone; the task reads end of file */
    struct launch_session *session;    /* or NULL */
};

/* Blocks the signals that a launch acts on, and returns a signalfd for them or -1. */
int launch_watch_signals(enum manner manner, bool terminal);

/* Runs L on NODE, closes C and returns the status to exit with, having printed any failure. The
 * status is 0 only if all of the task's output was written, or its reader had left. It may instead
 * end the process by a signal that was sent to it. For one call in a process. */
int launch_run(struct client *c, unsigned node, const struct launch *l);
