#include "lib/util/fdlimit.h"

#include <stddef.h>

static struct rlimit64 original;

void fdlimit_raise(void)
{
    if (getrlimit64(RLIMIT_NOFILE, &original) == 0)
        setrlimit64(RLIMIT_NOFILE, &(struct rlimit64){original.rlim_max, original.rlim_max});
}

unsigned long fdlimit_now(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

const struct rlimit64 *fdlimit_original(void)
{
    return original.rlim_max ? &original : NULL;
}

void fdlimit_restore(void)
{
    if (original.rlim_max)
        setrlimit64(RLIMIT_NOFILE, &original);
}
