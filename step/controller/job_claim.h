/* The part of qtether alloc in node/leader/job_hold.h. The calls block. */
#pragma once

#include "lib/client/client.h"
#include "step/controller/run_options.h"

/* Waits for the job's script. Appends to VARIABLES those of its own that go before the caller's. */
int job_claim_make(struct client *c, const struct job_claim *claim, struct strv *variables,
                   struct report *r);

/* Lets the script exit with STATUS, and waits a little for the job's end. */
void job_claim_release(struct client *c, const struct job_claim *claim, int status);
