/* The page's pictures of many jobs. RATES is from rates_json(). */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* Jobs, and those of them that failed or had trouble, over time. */
void site_plot_times(const json_t *rates, struct buf *out);

/* The share of contacts with trouble, for each sender and each target. */
void site_plot_map(const json_t *rates, struct buf *out);
