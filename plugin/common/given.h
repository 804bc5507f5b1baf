/* Tells what the scheduler or the site gave this host from what the user has set since. The first
 * kind must not displace another host's own values, and the second must. */
#pragma once

#include <sys/types.h>

#include "plugin/scheduler.h"

/* Optional, before the first given_sort() and before any loop: finds out also where that takes a
 * run of the site's starter, and so perhaps some seconds. */
void given_learn(const struct job *job);

/* Moves from ENVIRONMENT to UNCHANGED each variable that still has the value that it was given on
 * this host. Both are packed as by strv_pack(). The first call in a process reads files. */
void given_sort(const struct job *job, struct buf *environment, struct buf *unchanged);

/* Whether ENTRY, a NAME=VALUE, names the host's directory for temporary files. */
bool given_is_scratch(const char *entry);

/* Whether it holds only where it was set, and must not go with a user into a job. */
bool given_belongs_to_place(const char *entry);

/* For read_given(): the scheduler's task that we run under, if it is one of ours, or 0. */
pid_t given_find_keeper(void);

/* Appends the words of "cmdline" or "environ", if PID is a process and they can be read. */
void given_read_process(pid_t pid, const char *file, struct strv *words);
