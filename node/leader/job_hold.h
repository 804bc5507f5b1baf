/* A job of qtether alloc. Its script only holds it, for a guest that claims it. The script is
 * released when that guest says so or is gone, or if none comes within launch.timeout. */
#pragma once

#include "node/common/node.h"

struct job_hold *job_hold_new(struct node *n);

/* Accepts NULL. */
void job_hold_free(struct job_hold *h);

/* HOLD_JOB, CLAIM_JOB or RELEASE_JOB. */
void job_hold_take(struct job_hold *h, const qt_msg *msg);

/* CLIENT 0 stands for all of that node's. */
void job_hold_forget(struct job_hold *h, unsigned node, unsigned client);

bool job_hold_is_claimed_by(const struct job_hold *h, unsigned guest);
