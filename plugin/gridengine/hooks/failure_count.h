/* Counting the users whose launches lately failed on one host, from the lines of
 * lib/job/faillog.h. Any user can cause such a line, or write one, so each counts once and none
 * counts alone. Does no I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FAILURES_MAX = 1000
};

/* A zeroed one is empty. When it is full, a new user takes the place of the oldest. */
struct failures {
    struct {
        uint32_t uid;
        uint64_t when_ms;
    } v[FAILURES_MAX];
    size_t count;
    bool unvouched; /* there has been a line with no sender */
    uint64_t unvouched_ms;
};

/* Notes LINE if it blames HOST for something that is not the job's own doing. */
void failures_note(struct failures *f, const char *line, const char *host, uint64_t now_ms);

/* The number of users with a failure in the last WINDOW_MS. It is 0 if that is one user. A line
 * with no sender voids those before it and those of the next WINDOW_MS. */
size_t failures_recent(const struct failures *f, uint64_t window_ms, uint64_t now_ms);
