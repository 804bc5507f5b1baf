#include "node/keeper/clean_exit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "node/keeper/sweep.h"

enum {
    GRACE_MS = 500, /* for tasks on their way out, such as an MPI's daemon just after mpirun */
    LOOK_MS = 5
};

struct clean_exit {
    pid_t pid;  /* 0 once reaped */
    int record; /* the status file */
};

static bool names_this_process(const char *pid_file)
{
    struct buf text = {0};
    struct error err;
    uint64_t pid;
    bool ours = io_read_file(pid_file, 32, &text, &err) == 0 &&
                text_uint(buf_str(&text), INT32_MAX, &pid) && (pid_t)pid == getpid();

    buf_free(&text);
    return ours;
}

/* A task's spool directory is named for the task. */
static int create_status_file(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *tmpdir = getenv("TMPDIR");

    if (!spool || !tmpdir)
        return -1;

    char *pid_file = xasprintf("%s/pid.%s", tmpdir, basename(spool));
    char *path = xasprintf("%s/qrsh_exit_code.%s", tmpdir, basename(spool));
    int fd = names_this_process(pid_file)
                 ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)
                 : -1;
    free(pid_file);
    free(path);
    return fd;
}

static _Noreturn void write_clean_exit(pid_t keeper)
{
    prctl(PR_SET_NAME, "qtether-fuse");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    io_close_from(0);
    if (chdir("/") == 0)
        while (getppid() == keeper)
            pause();
    _exit(0);
}

static void take_record_back(const struct clean_exit *f)
{
    if (ftruncate(f->record, 0) < 0)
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
        write_clean_exit(keeper);

    struct clean_exit *f = xcalloc(1, sizeof *f);
    *f = (struct clean_exit){MAX(pid, 0), record};
    if (pid > 0 && setpgid(0, getpgid(getppid())) == 0 && io_write_all(record, "0\n", 2) == 0)
        return f;
    clean_exit_disarm(f, false);
    return NULL;
}

/* Whether anything lives below us but the agent and the first hops that it holds. */
static bool work_goes_on(void)
{
    uint64_t give_up = clock_ms() + GRACE_MS;

    while (sweep(0, true) > 1) {
        if (clock_ms() >= give_up)
            return true;
        usleep(LOOK_MS * 1000);
    }
    return false;
}

bool clean_exit_watch(struct clean_exit *f, pid_t agent)
{
    siginfo_t ended;

    while (f && waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && ended.si_pid != agent) {
        waitpid(ended.si_pid, NULL, 0);
        if (ended.si_pid != f->pid)
            continue;
        f->pid = 0;
        if (work_goes_on()) {
            take_record_back(f);
            raise(SIGKILL);
        }
        kill(agent, SIGKILL);
        return true;
    }
    return false;
}

void clean_exit_disarm(struct clean_exit *f, bool clean)
{
    if (!f)
        return;
    if (!clean)
        take_record_back(f);
    setpgid(0, 0);
    if (f->pid) {
        kill(f->pid, SIGKILL);
        waitpid(f->pid, NULL, 0);
    }
    close(f->record);
    free(f);
}
