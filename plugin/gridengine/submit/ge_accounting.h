/* What qacct says of a job that has ended. Its script and each of its tasks have a record. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

struct ge_record {
    char host[256], queue[256];
    unsigned failed;   /* a code of accounting(5) */
    char failure[256]; /* the same, with its words */
    unsigned status;
    bool killed, at_limit;
    double seconds, cpu_seconds, peak_bytes;
    char deleted_by[128]; /* USER@HOST, where the release says */
    char request[1024];   /* as options of qsub; it may lack those in the script */
    bool is_parallel;
};

/* Appends a struct ge_record to RECORDS for each that JOB, "42" or "42.7", has so far. It blocks.
 */
int ge_accounting_ask(const char *job, uint64_t deadline, struct buf *records, struct error *err);

/* The same from qacct's OUTPUT, which is used up. */
void ge_accounting_parse(struct buf *output, struct buf *records);

#define GE_RECORDS_FOREACH(r, records)                                                             \
    for (const struct ge_record *(r) = (const void *)(records)->data;                              \
         (const char *)(r) != (records)->data + (records)->len; (r)++)
