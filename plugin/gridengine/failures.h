/* Counting one host's recent launch failures from qtether's syslog lines. Does no I/O. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    FAILURES_MAX = 1000,
    FAILURES_JOB_MAX = 64
};

/* A zeroed one is empty. When it is full, a new failure takes the place of the oldest. */
struct failures {
    struct {
        char job[FAILURES_JOB_MAX];
        uint64_t when_ms;
    } v[FAILURES_MAX];
    size_t count;
};

/* Notes LINE if it blames HOST for something that is not the job's own doing. A job counts once. */
void failures_note(struct failures *f, const char *line, const char *host, uint64_t now_ms);

/* The number of jobs that failed within the last WINDOW_MS. */
size_t failures_recent(const struct failures *f, uint64_t window_ms, uint64_t now_ms);
