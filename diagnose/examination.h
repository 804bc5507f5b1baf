/* What `qtether doctor` does. All of it adds to the exam's findings, and may block. */
#pragma once

#include "plugin/common/admin.h"

/* This host, the site and the way to each of the exam's hosts; WITH_TRIAL, also a job of its own.
 */
void doctor_examine(struct exam *exam, bool with_trial);

/* Only what this host can see of itself. */
void doctor_examine_here(struct exam *exam);

/* Their parts follow. */

/* This host's settings, its programs and the place of the logs. Findings have no subject. */
void doctor_check_host(struct exam *exam);

/* Inside a task: the resource limits that it has. Findings have no subject. */
void doctor_check_limits(struct exam *exam);

/* Inside a job: links every host, and runs `qtether doctor --here` there as a task. Fills the
 * exam's hosts if none were named. */
void doctor_check_tasks(struct exam *exam);

/* Submits a job that runs `qtether doctor`, and adds what that finds. KIND is not local. */
void doctor_run_trial(struct exam *exam, enum scheduler_kind kind);
