#include "farm/control/detach.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/spawn.h"
#include "plugin/scheduler.h"

enum {
    SHOWN_MAX = 1 << 20,
    INPUT_MAX = 1 << 30,
    TELL_MS = 10000
};

/* What the farm tells its parent. */
struct detach_news {
    bool is_under_way;
    off_t log_size; /* otherwise it has begun to write there, from this offset */
};

static int to_parent = -1;
static pid_t farm_pid;

static char *log_of(const struct farm_options *o)
{
    return xasprintf("%s.log", o->journal);
}

static bool stays(int fd)
{
    struct stat st;
    struct stat null;

    return fstat(fd, &st) == 0 &&
           (S_ISREG(st.st_mode) ||
            (S_ISCHR(st.st_mode) && stat("/dev/null", &null) == 0 && st.st_rdev == null.st_rdev));
}

/* A pipe's writer would end with the login, and its faults would come too late to be seen. */
static int take_in_pipe(struct farm_options *o, struct error *err)
{
    bool is_stdin = !strcmp(o->taskfile, "-");
    const char *name = is_stdin ? "stdin" : o->taskfile;
    struct stat st;

    if ((is_stdin ? fstat(STDIN_FILENO, &st) : stat(o->taskfile, &st)) < 0 || S_ISREG(st.st_mode) ||
        S_ISDIR(st.st_mode))
        return 0;

    int kept = io_scratch_file(err);
    if (kept < 0)
        return error_prefix(err, "copy the task file");

    int from = is_stdin ? dup(STDIN_FILENO) : open(o->taskfile, O_RDONLY | O_CLOEXEC);
    int64_t size = from < 0 ? -1 : io_copy(from, kept, INPUT_MAX);
    int result = 0;

    if (size < 0 || lseek(kept, 0, SEEK_SET) < 0 || dup2(kept, STDIN_FILENO) < 0)
        result = error_sys(err, errno, "copy %s to TMPDIR", name);
    else if (size >= INPUT_MAX)
        result = error_set(err, "%s has 1 GiB or more; with --detach, put it in a file", name);
    o->taskfile = "-";
    io_close(&from);
    close(kept);
    return result;
}

static void pass_on(int sig)
{
    kill(farm_pid, sig);
}

static void pass_on_signals(void)
{
    static const int passed[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};

    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (signal(passed[i], pass_on) == SIG_IGN)
            signal(passed[i], SIG_IGN);
}

static bool hear(int farm, struct detach_news *news)
{
    ssize_t n;

    if (poll(&(struct pollfd){.fd = farm, .events = POLLIN}, 1, TELL_MS) == 0)
        fprintf(stderr, "qtether: waiting for the farm (pid %d) to start; Ctrl-C ends it\n",
                (int)farm_pid);
    while ((n = recv(farm, news, sizeof *news, 0)) < 0 && errno == EINTR)
        continue;
    return n == sizeof *news;
}

static void announce(const struct farm_options *o, const char *log)
{
    bool is_logged = !stays(STDOUT_FILENO) || !stays(STDERR_FILENO);
    struct job job;

    if (!o->quiet)
        fprintf(stderr, "qtether: the farm goes on as pid %d%s%s\n", (int)farm_pid,
                is_logged ? ", with its output in " : "", is_logged ? log : "");
    if (!o->quiet && job_from_environment(&job))
        fprintf(stderr,
                "qtether: it ends with job %s; let the job's script wait for it with "
                "'qtether farm wait --journal %s'\n",
                job.id, o->journal);
}

static void show_log(const char *log, off_t from)
{
    int fd = open(log, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && lseek(fd, from, SEEK_SET) >= 0)
        io_copy(fd, STDERR_FILENO, SHOWN_MAX);
    io_close(&fd);
}

static _Noreturn void await_farm(const struct farm_options *o, int farm)
{
    char *log = log_of(o);
    struct detach_news news = {0};
    off_t logged_from = -1;
    int status = 0;

    pass_on_signals();
    while (hear(farm, &news) && !news.is_under_way)
        logged_from = news.log_size;
    if (news.is_under_way) {
        announce(o, log);
    } else {
        while (waitpid(farm_pid, &status, 0) < 0 && errno == EINTR)
            continue;
        if (logged_from >= 0 && !stays(STDERR_FILENO))
            show_log(log, logged_from);
    }
    free(log);
    spawn_exit_as(status);
}

int detach_begin(struct farm_options *o, struct error *err)
{
    int ends[2];

    if (o->taskfile && take_in_pipe(o, err) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL); /* or the farm's status would be lost */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (farm_pid = fork()) < 0)
        return error_sys(err, errno, "start a process for the farm");
    close(ends[farm_pid ? 1 : 0]);
    if (farm_pid)
        await_farm(o, ends[0]);
    to_parent = ends[1];
    setsid();
    return 0;
}

/* Our own all close on exec. */
static void close_inherited(void)
{
    DIR *all = opendir("/proc/self/fd");

    for (const struct dirent *e; all && (e = readdir(all));) {
        int fd = (int)strtol(e->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    if (all)
        closedir(all);
}

static void tell_parent(struct detach_news news)
{
    send(to_parent, &news, sizeof news, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int write_to_log(const char *log, struct error *err)
{
    int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    if (fd < 0)
        return error_sys(err, errno, "open %s for the farm's output", log);
    tell_parent((struct detach_news){.log_size = lseek(fd, 0, SEEK_END)});
    for (int own = STDOUT_FILENO; own <= STDERR_FILENO; own++)
        if (!stays(own))
            dup2(fd, own);
    return close(fd);
}

int detach_let_go(const struct farm_options *o, struct error *err)
{
    char *log = log_of(o);
    int result = stays(STDOUT_FILENO) && stays(STDERR_FILENO) ? 0 : write_to_log(log, err);

    io_let_go_of(STDIN_FILENO);
    close_inherited();
    free(log);
    return result;
}

void detach_release(void)
{
    if (to_parent >= 0)
        tell_parent((struct detach_news){.is_under_way = true});
    io_close(&to_parent);
}
