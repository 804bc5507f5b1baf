#include "lib/util/thread.h"

#include <signal.h>

enum {
    STACK = 512 * 1024 /* the default counts 8 MiB or more against h_vmem */
};

int thread_start(pthread_t *joinable, void *(*run)(void *arg), void *arg)
{
    pthread_attr_t attr;
    pthread_t detached;
    sigset_t all;
    sigset_t before;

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
