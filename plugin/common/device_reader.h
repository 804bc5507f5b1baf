/* A scheduler's way to tell which GPUs it has granted a job. The calls block. */
#pragma once

#include "lib/job/job.h"
#include "lib/util/json.h"
#include "lib/util/strv.h"

/* What one host says of itself. */
struct device_claim {
    char name[128]; /* of the variable; empty if there is none */
    struct buf value;
    bool is_certain;      /* it was set on this host, and cannot have come with the job */
    bool may_be_anothers; /* the scheduler can give one host's value to the others */
};

struct device_reader {
    /* Corrects C, which has the first of our variables that lists devices. */
    void (*read_own)(const struct job *job, const char *resource, struct device_claim *c);

    /* On the master host. Sets in BY_HOST each host's ids, if the scheduler has a record of them.
     * Appends to SUBMITTED text in which each variable of the submission stands as NAME=VALUE. */
    int (*ask)(const struct job *job, const char *resource, json_t *by_host, struct buf *submitted,
               struct error *err);
};

/* Sets C to the first variable in ENV that lists devices, and returns whether there is one. */
bool device_claim_find(struct device_claim *c, char *const *env);
void device_claim_set(struct device_claim *c, const char *name, const char *value);

/* Adds ID to HOST's in BY_HOST. */
void device_record_add(json_t *by_host, const char *host, const char *id);
