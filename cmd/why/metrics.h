/* A site's rates in Prometheus's text format. All are gauges, since they count what was read. */
#pragma once

#include "cmd/why/answer.h"

void metrics_write(const struct why_answer *a, struct buf *out);
