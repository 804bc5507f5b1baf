/* Soft resource limits that a process hands to one that is not its child. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

enum {
    SOFTLIMITS_COUNT = 16
};

/* A zeroed one changes nothing. */
struct softlimits {
    uint32_t given;                   /* bit R: resource R has a value */
    uint64_t value[SOFTLIMITS_COUNT]; /* RLIM64_INFINITY for none */
};

/* Ours, as they were before fdlimit_raise(). It leaves out what marks processes. */
void softlimits_read(struct softlimits *l);

void softlimits_set(struct softlimits *l, int resource, uint64_t value);

static inline bool softlimits_has(const struct softlimits *l, int resource)
{
    return l->given >> resource & 1;
}

/* Makes them ours, each cut to our hard limit. A child may call it before its exec. */
void softlimits_apply(const struct softlimits *l);
