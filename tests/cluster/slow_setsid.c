/* For LD_PRELOAD: a process that is slow to leave its session, as on a busy host. */
#include <sys/syscall.h>
#include <unistd.h>

pid_t setsid(void)
{
    usleep(300000);
    return (pid_t)syscall(SYS_setsid);
}
