/* What `qtether why` has found, for the terminal. */
#pragma once

#include "cmd/why/answer.h"

void why_view_print(const struct why_answer *a);
