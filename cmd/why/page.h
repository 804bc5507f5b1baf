/* The page of `qtether why --html`. It has no script and loads nothing. */
#pragma once

#include "lib/job/eventlog_history.h"
#include "lib/util/buf.h"

void page_write(const struct eventlog_history *h, const json_t *tally, const json_t *farms,
                struct buf *out);
