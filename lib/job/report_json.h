/* A report as the JSON keys of docs/troubleshooting.md, and back. */
#pragma once

#include "lib/job/report.h"
#include "lib/util/json.h"

/* ERRNUM and STEP_CODE are for a running job's decisions, and are not among the keys. */
void json_put_report(json_t *object, const struct report *r);
void json_get_report(const json_t *object, struct report *r);
