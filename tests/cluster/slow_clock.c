/* Preloaded, it puts execd's clock ten minutes back. Linux has no namespace for the time of day,
 * and execd hangs at its start under libfaketime. */
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    BEHIND_S = 600
};

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    int result = (int)syscall(SYS_gettimeofday, now, zone);

    now->tv_sec -= BEHIND_S;
    return result;
}

int pthread_cond_timedwait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict until)
{
    const struct timespec real = {until->tv_sec + BEHIND_S, until->tv_nsec};

    return pthread_cond_clockwait(cond, mutex, CLOCK_REALTIME, &real);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
