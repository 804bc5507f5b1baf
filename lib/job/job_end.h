/* What a scheduler says has become of a job. It owns no memory, and a zeroed one says nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of two accounts of one job, the later in this list explains more. */
enum job_end_kind {
    END_UNKNOWN,
    END_EXITED, /* its script did */
    END_KILLED, /* its script was, by nobody that is known */
    END_DELETED,
    END_FAILED, /* in the scheduler's own WORDS */
    END_AT_LIMIT,
    END_WAITING,
    END_RUNNING,
    END_KINDS
};

enum limited {
    LIMITED_OTHER,
    LIMITED_TIME,
    LIMITED_CPU,
    LIMITED_MEMORY,
    LIMITED_KINDS
};

struct job_end {
    enum job_end_kind kind;
    bool has_status;
    int status;       /* of the script, as in a shell */
    char words[1024]; /* one line; for a job that waits, why */
    char by[128];     /* who deleted it */

    enum limited limited;
    char limit[32], limit_value[64]; /* as the user would write them */
    char host[256];                  /* where it was passed, if that is known */
    uint64_t peak_bytes, allowed_bytes;
};

/* Adds what a second account, MORE, knows. */
void job_end_join(struct job_end *e, const struct job_end *more);

/* As the keys of the event job-exit. */
struct json_t;
void job_end_to_json(struct json_t *object, const struct job_end *e);
void job_end_from_json(const struct json_t *object, struct job_end *e);
