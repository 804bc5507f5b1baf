/* The members of Grid Engine's detect facet that have files of their own. */
#pragma once

#include "plugin/scheduler.h"

enum caller_role ge_caller_role(void);
bool ge_find_variables(void);
void ge_read_given(const struct job *job, bool may_ask, struct strv *given);
void ge_add_limits(struct softlimits *l);
int ge_create_status_file(void);

/* Whether the CONFIG of our script or task has s_NAME or h_NAME, such as h_vmem. */
bool ge_has_limit(const struct strv *config, const char *name);
