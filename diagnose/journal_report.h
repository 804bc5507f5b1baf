/* What a farm's journal tells, as the JSON object of docs/farm.md. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"
#include "lib/util/table.h"

bool journal_report_is_journal(const char *path);

/* Appends to FARMS. Says on stderr if a record is left out. */
int journal_report_read(const char *path, json_t *farms, struct error *err);

/* One sentence on the farm, and on one of its "runs". */
void journal_report_summary(const json_t *farm, struct buf *out);
void journal_report_run_summary(const json_t *run, struct buf *out);

/* Lines on the tasks that have failed, and on those that have begun and not ended. */
void journal_report_tasks(const json_t *farm, struct buf *out);

/* Each note of the run, after its time. */
void journal_report_notes(const json_t *run, struct buf *out);

void journal_report_hosts(const json_t *farm, struct table *t);

void journal_report_print(const json_t *farm);
