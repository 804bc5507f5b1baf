/* qtether-rank stays beside a rank whose streams do not go straight to its agent. */
#pragma once

#include <stdbool.h>

#include "lib/util/spawn.h"

struct child {
    pid_t pid;
    int signals; /* a signalfd for every signal, all of which are blocked */
    bool pass_signals_on;
    bool ended;
    int told_to_end; /* by this signal, after it had ended */
    int status;      /* from waitpid() */
};

/* Starts the program. Returns false after a message, with STATUS set. */
bool child_start(struct child *c, const struct spawn *s);

/* When SIGNALS is readable. */
void child_take_signals(struct child *c);

/* Each runs ARGV to its end and returns a wait status. MODES is NULL but for a session of ssh's,
 * whose terminal has those modes (terminal.h) and hangs up when the caller leaves. */
int rank_with_files(char **argv);
int rank_on_terminal(char **argv, const char *modes);

/* Prints ERR under this host's name, and returns the wait status for qtether's own failure. */
int rank_fail(const struct error *err);
