/* Grid Engine's PE_HOSTFILE. */
#pragma once

#include "pe/allocation.h"

/* The caller owns the result. On failure ERR gives PATH, the line and what was expected. */
struct allocation *hostfile_parse(const char *text, size_t len, const char *path,
                                  struct error *err);
struct allocation *hostfile_read(const char *path, struct error *err);
