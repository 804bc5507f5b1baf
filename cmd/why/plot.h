/* A farm's part of the page: for each run, its slots and its tasks over time. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* FARM is from journal_report_read(). */
void plot_farm(const json_t *farm, struct buf *out);
