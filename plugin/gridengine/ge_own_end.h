/* How our own job has ended, from the files of its master host. */
#pragma once

#include "plugin/common/conclusion.h"

extern const struct end_reader ge_end_reader;
