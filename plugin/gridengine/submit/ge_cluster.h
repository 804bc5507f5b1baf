/* The part of a Grid Engine cluster's configuration that bounds a parallel job. A zeroed one is
 * empty. */
#pragma once

#include <stdint.h>

#include "lib/util/error.h"
#include "plugin/gridengine/geobject.h"
#include "plugin/gridengine/submit/ge_request.h"

struct ge_objects {
    struct geobject *v;
    size_t count;
};

struct ge_group {
    char *name;
    struct strv hosts; /* sorted */
};

struct ge_cluster {
    struct strv pe_names;  /* of every PE */
    struct ge_objects pes; /* those that the job can get */
    struct ge_objects queues;
    struct geobject complexes; /* each name, with the rest of its line */
    struct ge_group *groups;
    size_t group_count;
};

/* Reads, with one qconf, all that REQUEST needs but the PEs of a pattern and host groups other
 * than @allhosts. */
int ge_cluster_fetch(struct ge_cluster *c, const struct ge_request *request, uint64_t deadline,
                     struct error *err);
/* Reads those, with a second qconf if there are any. */
int ge_cluster_fetch_rest(struct ge_cluster *c, const struct ge_request *request, uint64_t deadline,
                          struct error *err);

/* Whether every host group that it names has been read. */
bool ge_cluster_knows_queue(const struct ge_cluster *c, const struct geobject *queue);
bool ge_cluster_knows_request(const struct ge_cluster *c, const struct ge_request *request);

/* Adds TEXT, the joined output of qconf's -spl, -sc, -sq, -sp, and -shgrp with -shgrp_resolved. */
void ge_cluster_parse(struct ge_cluster *c, const char *text);

/* How a request for a resource is debited. */
enum ge_counting {
    GE_NOT_CONSUMED,
    GE_PER_SLOT,
    GE_PER_JOB, /* on the master host */
    GE_PER_HOST
};

struct ge_complex {
    const char *name;
    enum ge_counting counting;
    bool is_amount; /* a time or a size, of which a request may be at most what there is */
    bool is_flag, is_map, is_forced;
    double otherwise; /* what a job takes that does not ask */
};

/* Finds the complex that has NAME as its name or its shortcut. */
bool ge_cluster_complex(const struct ge_cluster *c, const char *name, struct ge_complex *found);

/* The host group NAME, which starts with @, or NULL. */
const struct ge_group *ge_cluster_group(const struct ge_cluster *c, const char *name);

/* For geoverrides_for(), with the cluster as its argument. */
bool ge_cluster_in_group(const void *cluster, const char *group, const char *host);

/* Sets HOSTS to the hosts of QUEUE, each once. */
void ge_cluster_queue_hosts(const struct ge_cluster *c, const struct geobject *queue,
                            struct strv *hosts);

void ge_cluster_free(struct ge_cluster *c);
