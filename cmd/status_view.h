/* A job's status as tables. */
#pragma once

#include "lib/util/json.h"

void status_view_print(const json_t *status);
