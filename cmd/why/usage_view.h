/* What a farm's tasks have used, and might ask for. FARM is from journal_report_read(). */
#pragma once

#include "lib/util/json.h"
#include "lib/util/table.h"

/* The ROWS groups of tasks that took the most slot time. */
void usage_view_table(const json_t *farm, size_t rows, struct table *t);

/* Lines to follow that table, with the suggestions for as many groups. */
void usage_view_remarks(const json_t *farm, size_t rows, struct buf *out);
