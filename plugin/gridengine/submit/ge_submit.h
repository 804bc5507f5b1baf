/* The parts of gridengine_submit that are not in ge_submit.c; see plugin/common/submit.h. */
#pragma once

#include "plugin/common/block_request.h"
#include "plugin/common/submission.h"
#include "plugin/common/submit.h"
#include "plugin/gridengine/submit/ge_request.h"

int ge_block_fit(struct block_request *r, const struct block_wish *wish, struct error *err);
enum block_answer ge_block_shape(struct block_request *r, const struct block_wish *wish,
                                 const struct block_need *need, unsigned tasks, struct error *err);
void ge_block_avoid(const struct block_request *r, const struct strv *hosts, struct strv *args);

void ge_inquire(struct job_inquiry *q);

/* Reads the default files of the site, the user and the directory. False if one is not understood.
 */
bool ge_qsub_read_defaults(struct ge_request *r);

void *ge_qsub_read(struct submission *s);
int ge_qsub_check(void *request, struct submission *s, const struct settings *settings,
                  uint64_t deadline, struct error *err);
void ge_qsub_amend(const void *request, const struct submission *s, struct strv *argv);
void ge_qsub_free(void *request);

/* The parallel environment that is likeliest to span hosts through qtether. The caller frees it. */
char *ge_best_pe(struct error *err);
