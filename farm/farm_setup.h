/* What a farm opens and checks before its first task: its files, and where its tasks can run. The
 * calls block. */
#pragma once

#include <sys/types.h>

#include "farm/controller/task_table.h"
#include "lib/job/settings.h"
#include "plugin/common/block_request.h"

struct farm_setup {
    const struct farm_options *options;
    struct settings settings;
    struct resume resume;
    struct task_table *tasks;
    int joblog; /* or -1 */
    char *cwd;

    /* Unless there is no work, either blocks are submitted or a gateway is on a socket. */
    bool submits;
    struct block_wish wish;
    struct block_request request; /* for a plain file's tasks; zeroed if all blocks are shaped */
    int gateway;                  /* or -1 */
    pid_t gateway_pid;
};

/* O must outlive S. Close S either way. */
int farm_setup_open(struct farm_setup *s, const struct farm_options *o, struct error *err);

/* Waits for the gateway's end. farm_run() takes the tasks and the socket. */
void farm_setup_close(struct farm_setup *s);
