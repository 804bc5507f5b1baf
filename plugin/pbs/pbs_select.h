/* What a PBS job asks of the hosts, and whether the cluster's hosts can ever give it. A set of
 * resources is a JSON object from names to values, as PBS's commands print them with -F json. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"

/* VALUE, a number or a string such as "4gb" or "1:30:00", in bytes, seconds or plain units. */
bool pbs_amount(const json_t *value, double *amount);

/* Appends VALUE as PBS would print it. */
void pbs_value_format(const json_t *value, struct buf *out);

struct pbs_select;

/* From the job's select and place, or its older nodes or ncpus. Returns NULL if the request cannot
 * be read, which PBS will have its own words for. */
struct pbs_select *pbs_select_create(const json_t *resources);

/* Accepts NULL. */
void pbs_select_destroy(struct pbs_select *s);

/* COUNT chunks that are alike, with PBS's defaults for what they do not say. */
struct chunk_size {
    uint64_t count;
    unsigned ncpus, mpiprocs;
};

/* In the order of the request. Returns false past the last. */
bool pbs_select_chunks(const struct pbs_select *s, size_t index, struct chunk_size *size);

/* Whether the job can get more than one host. */
bool pbs_select_may_spread(const struct pbs_select *s);

/* Whether the node file will have one entry although the job has several CPUs. */
bool pbs_select_lacks_mpiprocs(const struct pbs_select *s);

/* The sum of resource NAME over all chunks; for "nodect", their number. */
bool pbs_select_total(const struct pbs_select *s, const char *name, double *total);

/* Whether no choice from NODES, as "pbsnodes -av" gives them, could hold the job even if all were
 * up and idle. If so, appends why. Only resources that every scheduler enforces are counted. */
bool pbs_select_impossible(const struct pbs_select *s, json_t *nodes, struct buf *why);

/* Has that count ngpus too, for a job that is of no use without them. */
void pbs_select_count_gpus(struct pbs_select *s);
