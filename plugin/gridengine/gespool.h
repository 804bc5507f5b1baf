/* What Grid Engine's execd and shepherd have written about this job or task, in the directory that
 * SGE_JOB_SPOOL_DIR names. A job can read these files and cannot change them. A container may not
 * have them. Everything here may block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/strv.h"

/* NULL outside a job. The caller frees it. */
char *gespool_path(const char *file);

bool gespool_has(const char *file);

/* The number that FILE holds, such as "job_pid", or 0. */
unsigned gespool_number(const char *file);

/* Appends the KEY=VALUE lines of "config" or "environment". Returns whether FILE could be read. */
bool gespool_read(const char *file, struct strv *lines);

/* The value of KEY in "config", or NULL. The caller frees it. */
char *gespool_setting(const char *key);

/* The queue's starter_method, or NULL. The caller frees it. */
char *gespool_starter_method(void);

/* Appends the variables with which a task's starter_method is run. Returns false if they cannot be
 * read. */
bool gespool_starter_environment(struct strv *env);

/* What our own tasks are to have as QRSH_WRAPPER, so that one of the job's, which is meant for its
 * commands, does not run in their place. NULL if the job has none. The caller frees it. */
char *gespool_neutral_wrapper(void);

/* Whether we have the shepherd's mark on all that the script or task starts: its additional group,
 * or where it uses none, its scope of systemd's. */
bool gespool_has_marked_us(void);

/* Whether the shepherd starts a host's procedures, script and tasks each in a systemd unit of the
 * same name. None of them can then start while a process of another is left. */
bool gespool_job_has_one_unit(void);

/* The numbers in the directory's name. TASK is 1 in a job that is no array. Reads no file. */
bool gespool_job(uint64_t *job, uint64_t *task);

/* Whether the directory is that of a task of qrsh -inherit. */
bool gespool_is_of_task(void);

/* Whether the job's script, or the task's command, has run and is over. */
bool gespool_script_has_ended(void);

/* Whether execd has told the shepherd to kill it: for qdel, a limit, or a task that has died. */
bool gespool_was_sent_kill(void);

/* Whether the PE's stop procedure runs our hook. */
bool gespool_has_stop_hook(void);

/* Whether execd has removed the directory. */
bool gespool_is_gone(void);
