/* Hosts' reports on their way to stderr. Each is held a while, so that hosts with the same trouble
 * share one. */
#pragma once

#include "lib/job/report.h"
#include "step/controller/output.h"

struct reports;

struct reports *reports_create(struct loop *loop, struct output *output);
void reports_destroy(struct reports *r);

/* MORE_DUE says that some hosts have still to answer, so the wait is longer. */
void reports_hold(struct reports *r, const struct report *report, bool more_due);
void reports_all_answered(struct reports *r);
void reports_print(struct reports *r);

/* A host is being retried. The first few get a line at once. */
void reports_notice(struct reports *r, const struct report *report);
