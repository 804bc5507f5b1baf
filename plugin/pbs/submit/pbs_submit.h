/* The parts of pbs_submit that are not in pbs_submit.c; see plugin/common/submit.h. */
#pragma once

#include "plugin/common/block_request.h"
#include "plugin/common/submission.h"

int pbs_block_fit(struct block_request *r, const struct block_wish *wish, struct error *err);
enum block_answer pbs_block_shape(struct block_request *r, const struct block_wish *wish,
                                  const struct block_need *need, unsigned tasks, struct error *err);

bool pbs_qsub_owns(const char *path, const char **unsupported);
void *pbs_qsub_read(struct submission *s);
int pbs_qsub_check(void *request, struct submission *s, const struct settings *settings,
                   uint64_t deadline, struct error *err);
void pbs_qsub_amend(const void *request, const struct submission *s, struct strv *argv);
void pbs_qsub_free(void *request);
