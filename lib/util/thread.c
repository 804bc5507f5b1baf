#include "lib/util/thread.h"

#include <malloc.h>
#include <signal.h>

#include "lib/util/clock.h"

enum {
    STACK = 512 * 1024 /* the default counts 8 MiB or more against h_vmem */
};

int thread_start(pthread_t *joinable, void *(*run)(void *arg), void *arg)
{
    pthread_attr_t attr;
    pthread_t detached;
    sigset_t all;
    sigset_t before;

    mallopt(M_ARENA_MAX, 1); /* each further one would count 64 MiB against h_vmem */
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK);
    if (!joinable)
        pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int errnum = pthread_create(joinable ? joinable : &detached, &attr, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attr);
    return errnum;
}

bool thread_run_within(unsigned ms, void *(*run)(void *arg), void *arg)
{
    uint64_t until_ms = clock_calendar_ms() + ms;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000) * 1000000};
    pthread_t thread;

    return thread_start(&thread, run, arg) == 0 && pthread_timedjoin_np(thread, NULL, &until) == 0;
}
