/* A farm from its first task to its summary. */
#pragma once

#include "farm/controller/task_source.h"
#include "lib/job/settings.h"
#include "plugin/common/block_request.h"

struct farm_spec {
    const struct farm_options *options;
    const struct settings *settings;
    const struct resume *resume;
    struct task_source *source; /* farm_run() frees it */
    int joblog;                 /* or -1 */
    char *cwd;

    /* Either blocks are submitted, or a gateway is on a socket, which farm_run() closes. */
    const struct block_request *request;
    int gateway;
};

/* Returns the exit status. */
int farm_run(const struct farm_spec *spec);
