/* Lets an agent's task end cleanly in a Grid Engine job that has no stop hook.
 *
 * When such a job's script ends, the shepherd kills the process group that qrsh_starter made for
 * the task, and accounts the task as failed unless the first number in its status file is a normal
 * exit. Under ssh it reads that file without waiting for the task. qrsh_starter only appends to it.
 *
 * So the keeper writes "exited with 0" there ahead of time, and leaves its place in the group to a
 * process that does nothing: the fuse. When the fuse is killed, the keeper carries out the kill. If
 * that hits work of the job, it takes the record back and dies by SIGKILL, so that a limit still
 * ends the job and shows in qacct. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct clean_exit;

/* Returns NULL, with nothing changed, unless this process is a task that qrsh_starter runs. */
struct clean_exit *clean_exit_arm(void);

/* Waits until AGENT has ended, and leaves it unreaped. Returns true if it was killed here, on the
 * scheduler's behalf. Returns false at once for NULL. */
bool clean_exit_watch(struct clean_exit *f, pid_t agent);

/* Accepts NULL. The record stays if CLEAN, and otherwise the keeper's own exit status counts. */
void clean_exit_disarm(struct clean_exit *f, bool clean);
