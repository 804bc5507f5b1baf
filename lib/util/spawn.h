/* Starting a program without waiting for its chdir or exec, either of which can hang on a file
 * system. The child starts with default signal handling, only the descriptors named here, and the
 * limit on them that we had before fdlimit_raise(). */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/error.h"
#include "lib/util/softlimits.h"

enum {
    SPAWN_FDS_MAX = 8
};

enum spawn_step {
    SPAWN_SETUP,
    SPAWN_CHDIR,
    SPAWN_EXEC
};

struct spawn_failure {
    enum spawn_step step;
    int errnum;
};

struct spawn {
    const char *program; /* the file to run; NULL: argv[0] is looked up in the PATH of ENV */
    char *const *argv;
    char *const *env; /* NULL: our own */
    const char *cwd;  /* NULL: our own */

    /* Entered if CWD cannot be, and failing that "/". NULL: it is an error. */
    const char *fallback_cwd;

    bool sets_umask;
    mode_t umask;
    struct softlimits limits;

    /* Start it without a fork where that is possible (lean.h). Only one thread may ask. */
    bool lean;

    /* The child's descriptor I is our FDS[I], or /dev/null for -1. At least 0 to 2 are set. */
    int fds[SPAWN_FDS_MAX];
    int fd_count;
    int last_fd_at; /* if not 0: the last of FDS gets this number, above SPAWN_FDS_MAX */

    enum {
        SPAWN_SAME_GROUP,
        SPAWN_OWN_GROUP,
        SPAWN_OWN_SESSION
    } group;

    /* Optional. Runs in the child just before exec, so it may not allocate. Returns 0 or errno. */
    int (*prepare)(void *arg);
    void *arg;
};

/* Returns the child's pid, or -1. If OUTCOME is not NULL it receives a non-blocking descriptor
 * for spawn_failed(), which becomes readable once the exec has succeeded or failed. A child that
 * fails exits 127 if the program was not found, and otherwise 126. */
pid_t spawn(const struct spawn *s, int *outcome, struct error *err);

/* Whether the child has reported a failure. Does not close OUTCOME. */
bool spawn_failed(int outcome, struct spawn_failure *failure);

/* A wait status as a shell gives it: the exit code, or 128 + the signal. */
int spawn_shell_status(int status);

/* Ends as a child with that wait status did, so that our parent sees no difference. */
_Noreturn void spawn_exit_as(int status);

/* Starts a program that is not our child, in its own session, and waits for its exec. */
int spawn_detached(const struct spawn *s, struct error *err);
