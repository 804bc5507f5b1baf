#include "node/keeper/clean_exit.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "node/keeper/keeper.h"
#include "plugin/scheduler.h"

enum {
    GRACE_MS = 500, /* for tasks on their way out, such as an MPI's daemon just after mpirun */
    LOOK_MS = 5
};

struct clean_exit {
    pid_t pid;  /* of the stand-in; 0 once reaped */
    int record; /* the status file */
};

static int create_status_file(void)
{
    struct job job;

    if (!job_of_scheduler(&job) || !scheduler_detect(job.scheduler)->create_status_file)
        return -1;
    return scheduler_detect(job.scheduler)->create_status_file();
}

static _Noreturn void stand_in_for(pid_t keeper)
{
    prctl(PR_SET_NAME, "qtether-standin");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    io_close_from(0);
    if (chdir("/") == 0)
        while (getppid() == keeper)
            pause();
    _exit(0);
}

static void take_record_back(const struct clean_exit *c)
{
    if (ftruncate(c->record, 0) < 0)
        perror("qtether: empty the task's status file");
}

struct clean_exit *clean_exit_arm(void)
{
    pid_t keeper = getpid();
    int record = create_status_file();

    if (record < 0)
        return NULL;

    pid_t pid = fork();
    if (pid == 0)
        stand_in_for(keeper);

    struct clean_exit *c = xcalloc(1, sizeof *c);
    *c = (struct clean_exit){MAX(pid, 0), record};
    if (pid > 0 && setpgid(0, getpgid(getppid())) == 0 && io_write_all(record, "0\n", 2) == 0)
        return c;
    clean_exit_disarm(c, false);
    return NULL;
}

/* Whether anything lives below us but the agent and the first hops that it holds. */
static bool work_goes_on(void)
{
    uint64_t give_up = clock_ms() + GRACE_MS;

    while (descendants_sweep(0, HOLDER_NAME) > 1) {
        if (clock_ms() >= give_up)
            return true;
        usleep(LOOK_MS * 1000);
    }
    return false;
}

bool clean_exit_watch(struct clean_exit *c, pid_t agent)
{
    siginfo_t ended;

    while (c && waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && ended.si_pid != agent) {
        waitpid(ended.si_pid, NULL, 0);
        if (ended.si_pid != c->pid)
            continue;
        c->pid = 0;
        if (work_goes_on()) {
            take_record_back(c);
            raise(SIGKILL);
        }
        kill(agent, SIGKILL);
        return true;
    }
    return false;
}

void clean_exit_disarm(struct clean_exit *c, bool clean)
{
    if (!c)
        return;
    if (!clean)
        take_record_back(c);
    setpgid(0, 0);
    if (c->pid) {
        kill(c->pid, SIGKILL);
        waitpid(c->pid, NULL, 0);
    }
    close(c->record);
    free(c);
}
