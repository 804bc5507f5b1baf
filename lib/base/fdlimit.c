#include "lib/base/fdlimit.h"

#include <sys/resource.h>

static struct rlimit original;

void fdlimit_raise(void)
{
    if (getrlimit(RLIMIT_NOFILE, &original) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){original.rlim_max, original.rlim_max});
}

unsigned long fdlimit_now(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

int fdlimit_restore(void *unused)
{
    (void)unused;
    if (original.rlim_max)
        setrlimit(RLIMIT_NOFILE, &original);
    return 0;
}
