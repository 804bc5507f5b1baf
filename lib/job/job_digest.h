/* What the events of a job's latest run come to. The leader keeps one as it writes them, and a
 * reader of the log makes the same. A zeroed one is empty. */
#pragma once

#include "lib/job/cause.h"
#include "lib/job/job.h"
#include "lib/job/job_end.h"
#include "lib/util/json.h"

/* The job's dealings with one host, however often they were retried. */
struct job_contact {
    char *host, *from; /* FROM may be empty */
    unsigned slots;
    bool reached;
    bool troubled;
    enum cause cause; /* of the first trouble; one that points at the cluster goes before others */
    bool lossy;       /* packets had to be sent again as it linked */
};

/* Whether it says anything of the cluster: the master host's own agent does only if it had trouble.
 */
bool job_contact_counts(const struct job_contact *c);

struct job_digest {
    char job[JOB_ID_BYTES], scheduler[32], pe[128];
    int64_t began_ms, last_ms; /* by the calendar; the last is its end, if it has one */
    bool ended, concluded;     /* job-end and job-exit were seen */
    struct job_end end;

    uint64_t hosts;
    uint64_t linked, link_ms;     /* hosts, and the time for which any was being started */
    struct job_contact *contacts; /* the master host first */
    size_t contact_count;
    json_t *contact_index;

    /* The first failure of any kind, as a sentence, or NULL. */
    char *failure;
    char failure_host[256];
    bool failure_is_memory, failure_awaits_step;

    char lost_host[256]; /* the first whose agent ended before the job did */
    int64_t lost_ms;

    json_t *running; /* each step's command by its number */
    json_t *memory;  /* each host's latest memory-high */
};

/* EVENT is a line of the log, of the time MS. A job-start begins afresh. */
void job_digest_add(struct job_digest *d, json_t *event, int64_t ms);

/* NULL if the job had no dealings with HOST. */
const struct job_contact *job_digest_contact(const struct job_digest *d, const char *host);

bool job_digest_step_runs(const struct job_digest *d, uint64_t step);

/* Leaves it empty. */
void job_digest_free(struct job_digest *d);

/* Whether EVENT tells of a step or a farm's task that failed. */
bool event_tells_of_failed_work(const json_t *event);

/* For such an event: which, where and how. The caller frees it. */
NEVER_NULL char *event_describe_failed_work(const json_t *event);
