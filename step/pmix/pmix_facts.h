/* What libpmix is told about a step, and passes on to its ranks. */
#pragma once

#include <pmix_server.h>

#include "lib/wire/step_msg.h"

#define PMIX_FACTS_NO_HOST UINT32_MAX /* for another world than the server's own */

/* Fills FACTS for PMIx_server_register_nspace() on the map's host HOST, whose ranks keep their
 * files in DIRECTORY. After success the caller destructs it. */
pmix_status_t pmix_facts_make(const qt_map *map, unsigned host, const char *directory,
                              pmix_data_array_t *facts);
