/* Lets an agent's task end cleanly in a job that has no stop hook, where the scheduler kills the
 * task's process group when the script ends, and would account that as a failure.
 *
 * The keeper writes "exited with 0" to the task's status file ahead of time, and leaves its place
 * in the group to a stand-in that does nothing. When the stand-in is killed, the keeper carries out
 * the kill. If that hits work of the job, it takes the record back and dies by SIGKILL, so that a
 * limit still ends the job and shows in the accounts. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct clean_exit;

/* Returns NULL, with nothing changed, unless this process is a task with such a file. */
struct clean_exit *clean_exit_arm(void);

/* Waits until AGENT has ended, and leaves it unreaped. Returns true if it was killed here, on the
 * scheduler's behalf. Returns false at once for NULL. */
bool clean_exit_watch(struct clean_exit *c, pid_t agent);

/* Accepts NULL. The record stays if CLEAN, and otherwise the keeper's own exit status counts. */
void clean_exit_disarm(struct clean_exit *c, bool clean);
