/* Reads qtether's lines out of a site's logs, which any user can write to, into rates. */
#pragma once

#include "diagnose/rates.h"

struct syslog_reader;

struct syslog_counts {
    uint64_t used;    /* of ours */
    uint64_t claimed; /* those of them whose user is only what the line says */
    uint64_t early;   /* of ours, and before the time asked for */
    uint64_t foreign, damaged;
};

struct syslog_reader *syslog_reader_create(struct rates *rates, int64_t since_ms);

/* Takes the whole lines out of IN, or with AT_END all. */
void syslog_reader_take(struct syslog_reader *s, struct buf *in, bool at_end);

const struct syslog_counts *syslog_reader_counts(const struct syslog_reader *s);

/* Adds the jobs that have had failures and no end, and frees S. */
void syslog_reader_finish(struct syslog_reader *s);
