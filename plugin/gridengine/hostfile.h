/* Grid Engine's PE_HOSTFILE, and the other names that its hosts have. */
#pragma once

#include "pe/allocation.h"

/* The caller owns the result. On failure ERR gives PATH, the line and what was expected. */
struct allocation *hostfile_parse(const char *text, size_t len, const char *path,
                                  struct error *err);
struct allocation *hostfile_read(const char *path, struct error *err);

/* Adds those in the host_aliases(5) at PATH. Most cells have no such file. */
void hostfile_read_aliases(struct allocation *a, const char *path);
