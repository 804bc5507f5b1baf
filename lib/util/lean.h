/* A child that shares our memory until its exec, which saves copying it and tearing the copy down.
 * Unlike after vfork(), we run on at once. The child has a stack and a struct spawn of its own,
 * but its errno is ours: it may call nothing of libc's that can fail. spawn.c starts them. */
#pragma once

#include <sys/syscall.h>

#include "lib/util/spawn.h"

/* A system call that leaves errno alone in a lean child. Returns its result, or -errno. */
long lean_call(long number, long a, long b, long c, long d);
#define LEAN_CALL(name, a, b, c, d)                                                                \
    lean_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))

/* Ends a child of either kind, as spawn() promises. */
_Noreturn void lean_fail(int outcome, enum spawn_step step, int errnum);

/* Starts a child that calls SET_UP with a copy of S, and then runs the program. SET_UP returns
 * where OUTCOME is by then. Signals must be blocked. Returns the pid, or -1 if this system, S or
 * the children that have yet to exec call for fork(). For one thread only. */
pid_t lean_start(const struct spawn *s, int outcome,
                 int (*set_up)(const struct spawn *s, int outcome));
