/* Handing a call that was made inside a job to the real OpenSSH. */
#pragma once

#include <stdbool.h>

/* Runs the real ssh with the arguments of ARGV, and ends as it does. If it fails by itself and WHY
 * is not NULL, one line gives that as the reason why the call was not ours. */
int fallback_run_ssh(char **argv, const char *why);

/* Runs the real scp or sftp, NAME. IN_JOB, the ssh shim takes the place of the ssh that it would
 * call by its path. Returns as real_exec() does. */
int fallback_exec_copier(const char *name, char **argv, bool in_job);
