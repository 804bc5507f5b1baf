/* What qstat says has become of a job. */
#pragma once

#include <jansson.h>

#include "plugin/common/conclusion.h"
#include "plugin/pbs/pbs_flavour.h"

/* The attributes of the job ID, also if it has ended and the server keeps a history. FULL_ID, which
 * may be NULL, gets the server's name for it. The caller frees the result. It blocks. */
json_t *pbs_job_ask(const char *id, uint64_t deadline, char full_id[JOB_ID_BYTES],
                    struct error *err);

/* From those attributes, in any state. */
void pbs_job_end(const struct pbs_flavour *f, const json_t *job, struct job_end *e);

extern const struct end_reader pbs_end_reader;
