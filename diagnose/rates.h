/* How often many jobs had trouble: by cause, host, pair of hosts, PE, user and time. Its memory is
 * bounded, however many jobs there are. */
#pragma once

#include "lib/job/verdict.h"
#include "lib/util/json.h"

struct rates;

struct rates *rates_create(void);
void rates_destroy(struct rates *r);

/* One contact of the job that is being added. CODE is empty, a cause code or SYSLOG_LOSSY. */
void rates_add_contact(void *rates, const char *from, const char *host, const char *code);

struct rated_job {
    uint32_t uid;
    const char *pe;
    enum verdict verdict;
    int64_t ms;  /* of its end */
    bool is_own; /* it is from the asker's own log, which needs nobody to bear it out */
};

/* Adds JOB with those contacts; or for NULL, forgets them. */
void rates_add_job(struct rates *r, const struct rated_job *job);

/* The same from a log. */
void rates_add_digest(struct rates *r, const struct job_digest *d, uint32_t uid, bool is_own);

/* The objects "rates" and "pattern" of `qtether why --json`. */
json_t *rates_json(const struct rates *r);
json_t *rates_pattern(const struct rates *r);
