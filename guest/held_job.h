/* A job that is submitted only to be entered, for qtether alloc. */
#pragma once

#include "plugin/common/submit.h"

struct held_job {
    const struct scheduler_submit *scheduler;
    struct batch_job job; /* its id is empty until it is submitted */
};

/* Submits it with qsub's ARGS and waits until it can be entered, saying on stderr what for. Returns
 * 0, or else the status to exit with, once it has said why and deleted the job. */
int held_job_obtain(struct held_job *h, char *const *args);

void held_job_delete(const struct held_job *h);
