/* The one way to start a program, and to learn how it ended. The child starts with default signal
 * handling, only the descriptors named here, and the limit on them that we had before
 * fdlimit_raise(). */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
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

/* GROUP is set before PID. Both are 0 until there is a child. */
struct spawn_ids {
    _Atomic pid_t pid, group;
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
    uint64_t mark; /* as in descendants.h; 0 for none */

    /* The child's descriptor I is our FDS[I], or /dev/null for -1. At least 0 to 2 are set. */
    int fds[SPAWN_FDS_MAX];
    int fd_count;
    int last_fd_at; /* if not 0: the last of FDS gets this number, above SPAWN_FDS_MAX */

    enum spawn_group {
        SPAWN_SAME_GROUP,
        SPAWN_OWN_GROUP,
        SPAWN_UNLED_GROUP, /* a new one that it does not lead; this takes a second process */
        SPAWN_OWN_SESSION
    } group;
    struct spawn_ids *ids; /* optional; for a child in a new group */

    /* Optional. Runs in the child just before exec, so it may not allocate. Returns 0 or errno. */
    int (*prepare)(void *arg);
    void *arg;
};

/* The group in which a user's command does what it would in a shell script. There setsid(1) becomes
 * its program; as a group's leader it would fork, and succeed at once. */
enum spawn_group spawn_group_as_in_script(char *const *argv);

/* Does not wait for the chdir or the exec, either of which can hang on a file system. Returns the
 * child's pid, or -1. If OUTCOME is not NULL it receives a non-blocking descriptor for
 * spawn_failed(), which becomes readable once the exec has succeeded or failed. A child that fails
 * exits 127 if the program was not found, and otherwise 126. */
pid_t spawn(const struct spawn *s, int *outcome, struct error *err);

/* Whether the child has reported a failure. Does not close OUTCOME. */
bool spawn_failed(int outcome, struct spawn_failure *failure);

/* The same for a thread that may block: by vfork(), which copies nothing and returns after the
 * exec. Other threads see IDS set before anything that can hang. The handling of signals stays our
 * own, so we must catch none. The child is killed if this thread ends. FAILURE's errnum is 0 unless
 * the result is -1 or the child has failed. */
pid_t spawn_blocking(const struct spawn *s, struct spawn_failure *failure);

/* For spawn_pool.c: as spawn(), but by vfork(), and so it returns after the exec. OUTCOME is the
 * child's end of that pipe. The child posts BEGUN once it has set IDS, which it does before
 * anything that can hang. */
void spawn_sharing(const struct spawn *s, int outcome, sem_t *begun);

/* Starts a program that is not our child, in its own session, and waits for its exec. */
int spawn_detached(const struct spawn *s, struct error *err);

/* The usage includes that of the descendants that the child waited for. */
struct spawn_end {
    int status; /* as from waitpid() */
    uint64_t cpu_us;
    uint64_t max_rss_bytes; /* of the largest single process */
};

/* waitpid(), with the usage. */
pid_t spawn_reap(pid_t which, int flags, struct spawn_end *end);

/* A wait status as a shell gives it: the exit code, or 128 + the signal. */
int spawn_shell_status(int status);

/* The signal in a wait status, or 0 for an exit. */
int spawn_signal(int status);

/* Ends as a child with that wait status did, so that our parent sees no difference. */
_Noreturn void spawn_exit_as(int status);
