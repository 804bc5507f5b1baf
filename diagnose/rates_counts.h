/* The inside of rates.h: rates.c counts, and rates_json.c reports. */
#pragma once

#include "diagnose/pattern.h"
#include "diagnose/rates.h"
#include "lib/util/buf.h"

/* Names, each with a row of counts, in the order in which they came. Row 0 is for the empty name,
 * and for those that came after the most. */
struct named_rows {
    json_t *index;
    struct buf rows;
    size_t row_size, most;
};

struct job_counts {
    const char *name; /* first, as in every row */
    uint64_t jobs, failed, troubled;
};

/* Those of one sender, by the target's place. */
struct sender_contacts {
    uint32_t *to;
    size_t size;
};

struct time_bin {
    int64_t start;
    struct job_counts counts;
};

struct rates {
    struct named_rows hosts; /* of struct host_contacts */
    struct named_rows users, pes;
    struct buf senders; /* a struct sender_contacts for each host */
    size_t pair_cells;
    struct hashmap troubles, bins;
    int64_t bin_seconds;

    struct job_counts all;
    uint64_t verdicts[VERDICTS];
    uint64_t contacts, uncounted;
    struct {
        uint64_t jobs, contacts;
    } causes[CAUSE_COUNT + 1]; /* the last is for lost packets */
    bool has_others;           /* jobs that are not the asker's own */

    struct buf pending; /* the contacts of the job that is being added */
};

static inline size_t named_count(const struct named_rows *n)
{
    return n->rows.len / n->row_size;
}

static inline void *named_row(const struct named_rows *n, size_t place)
{
    return n->rows.data + place * n->row_size;
}

/* How many contacts FROM has had with HOST, or 0 if there were too many pairs to count. */
uint64_t rates_contacts_between(const struct rates *r, unsigned from, unsigned host);
