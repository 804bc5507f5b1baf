/* What libpmix asks of us beyond one world's fence, as the calls of step_msg.x. */
#pragma once

#include <pmix_server.h>

#include "step/pmi/mpi_server.h"

/* Of the libpmix that was loaded. */
bool pmix_library_is_at_least(const char *release);

/* Sets its members of CALLBACKS. Their calls go to S, in the name of LOCAL_RANK where libpmix names
 * no rank. */
void pmix_calls_install(pmix_server_module_t *callbacks, struct mpi_server *s, unsigned local_rank);

/* A fence of any ranks of any worlds. */
pmix_status_t pmix_calls_fence(const pmix_proc_t procs[], size_t count, char *data, size_t len,
                               pmix_modex_cbfunc_t done, void *arg);

/* Replies to the FETCH with that ID, once PROC has put its data. */
void pmix_calls_serve_fetch(const pmix_proc_t *proc, unsigned id);
