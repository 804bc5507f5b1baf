/* A farm's journal in words and tables. FARM is from journal_report_read(). */
#pragma once

#include "lib/util/json.h"
#include "lib/util/table.h"

/* One sentence on the farm, and on one of its "runs". */
void farm_view_summary(const json_t *farm, struct buf *out);
void farm_view_run_summary(const json_t *run, struct buf *out);

/* A task's "id", and its "name" if it has one. */
void farm_view_task(const json_t *task, struct buf *out);

/* Lines on the tasks that have failed, were skipped, cancelled or added, or have not ended. */
void farm_view_tasks(const json_t *farm, struct buf *out);

/* Each note of the run, after its time. */
void farm_view_notes(const json_t *run, struct buf *out);

/* A sentence on the run's "critical_path", and its longest tasks. */
void farm_view_path(const json_t *run, struct buf *out, struct table *t);

void farm_view_hosts(const json_t *farm, struct table *t);

void farm_view_print(const json_t *farm);
