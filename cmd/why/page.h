/* The page of `qtether why --html`. It has no script and loads nothing. */
#pragma once

#include "cmd/why/answer.h"
#include "lib/util/buf.h"

void page_write(const struct why_answer *a, struct buf *out);
