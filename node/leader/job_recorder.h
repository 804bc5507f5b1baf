/* What the leader puts in the event log, from the job's start to its conclusion. */
#pragma once

#include "node/leader/leader.h"
#include "node/leader/step_table.h"

/* Opens the leader's log. */
struct job_recorder *job_recorder_new(struct leader *l);

/* After the loop: concludes the log and closes it, which may take some seconds. Accepts NULL. */
void job_recorder_close(struct job_recorder *r);

void job_recorder_host(struct job_recorder *r, enum roster_event event, unsigned node,
                       const struct report *report);
void job_recorder_here(struct job_recorder *r, unsigned node, const qt_here *here);

void job_recorder_step_started(struct job_recorder *r, const struct step_record *step);

/* Its controller is gone, whether or not that has told how the step ended. */
void job_recorder_step_left(struct job_recorder *r, const struct step_record *step);

/* An EVENT or AWAIT_LOG. */
void job_recorder_take(struct job_recorder *r, const qt_msg *msg);

/* The leader has begun to end. */
void job_recorder_end(struct job_recorder *r, bool script_is_over);
