/* The page's picture of each host's tasks over the time of a farm's run. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* Its axis of time, which the plot above it shares. */
enum {
    TASK_PLOT_LEFT = 110,
    TASK_PLOT_WIDTH = 900,
    TASK_PLOT_RIGHT = 40,
    TASK_PLOT_STEPS = 4
};

/* RUN is one of a farm's "runs". Adds nothing if it has no "timeline". */
void task_plot(const json_t *run, struct buf *out);
