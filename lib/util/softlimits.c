#include "lib/util/softlimits.h"

#include "lib/util/descendants.h"
#include "lib/util/fdlimit.h"

void softlimits_read(struct softlimits *l)
{
    *l = (struct softlimits){0};
    for (int resource = 0; resource < SOFTLIMITS_COUNT; resource++) {
        struct rlimit64 limit;

        /* Linux enforces no limit on locks, and under PBS it marks an agent's processes. */
        if (resource != RLIMIT_LOCKS && resource != RLIMIT_RTTIME &&
            getrlimit64(resource, &limit) == 0)
            softlimits_set(l, resource,
                           lineage_is_mark(limit.rlim_cur) ? RLIM64_INFINITY : limit.rlim_cur);
    }
    if (fdlimit_original())
        softlimits_set(l, RLIMIT_NOFILE, fdlimit_original()->rlim_cur);
}

void softlimits_set(struct softlimits *l, int resource, uint64_t value)
{
    l->given |= 1U << resource;
    l->value[resource] = value;
}

void softlimits_apply(const struct softlimits *l)
{
    for (int resource = 0; resource < SOFTLIMITS_COUNT; resource++) {
        struct rlimit64 limit = {0};

        if (!softlimits_has(l, resource) || getrlimit64(resource, &limit) < 0)
            continue;
        limit.rlim_cur = MIN(l->value[resource], limit.rlim_max);
        setrlimit64(resource, &limit);
    }
}
