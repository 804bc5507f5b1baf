/* What a farm's journal tells, as the JSON object of docs/farm.md. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"
#include "lib/util/json.h"

bool journal_report_is_journal(const char *path);

/* Appends to FARMS. Says on stderr if a record is left out. The last few "runs" also have a
 * "timeline" from journal_timeline_finish(). */
int journal_report_read(const char *path, json_t *farms, struct error *err);

/* They are for the page, and no part of the published format. */
void journal_report_drop_timelines(json_t *farm);
