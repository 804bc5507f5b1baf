#include "plugin/pbs/start/tm_task.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/proc.h"
#include "plugin/pbs/start/mailbox.h"
#include "plugin/pbs/start/tm.h"

enum {
    LOOK_MS = 1000,
    SWEEP_MS = 10000, /* a process that is stuck in the kernel may never go */
    LAST_POSTS_S = 5,
    POST_TRIES = 5
};

struct warden {
    struct task_manager *tm; /* or else: */
    const char *mailbox;
    pid_t agent;
    rlim_t mark;
};

struct post_name task_post_name(unsigned number)
{
    struct post_name name;

    snprintf(name.s, sizeof name.s, "qtether.%u", number);
    return name;
}

static void post(const struct warden *w, unsigned number, const char *text)
{
    if (w->mailbox) {
        mailbox_post(w->mailbox, text);
        return;
    }
    for (int tries = 1; tm_post(w->tm, task_post_name(number).s, text) && tries < POST_TRIES;
         tries++) {
        usleep(200000);
        tm_connect(w->tm);
    }
}

/* Reads on past the last post, so that the agent never waits for us. */
static void *post_input(void *arg)
{
    const struct warden *w = arg;
    char text[TASK_POST_BYTES] = {TASK_POST_LINE};
    unsigned number = 0;

    if (w->tm)
        tm_connect(w->tm);
    while (fgets(text + 1, sizeof text - 2, stdin)) {
        text[1 + strcspn(text + 1, "\n")] = '\0';
        if (number < TASK_POSTS_MAX - 1)
            post(w, number++, text);
    }
    post(w, number, (char[]){TASK_POST_END, '\0'});
    return NULL;
}

static bool has_mark(pid_t pid, rlim_t mark)
{
    static const char label[] = "Max file locks";
    struct buf limits = {0};
    const char *line = proc_read(pid, "limits", &limits) ? strstr(buf_str(&limits), label) : NULL;
    bool marked = line && strtoull(line + strlen(label), NULL, 10) == mark;

    buf_free(&limits);
    return marked;
}

/* Signals the marked processes outside the session SPARED, and returns how many were alive. */
static unsigned signal_marked(rlim_t mark, int sig, pid_t spared)
{
    DIR *proc = opendir("/proc");
    unsigned count = 0;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct proc_state state;

        if (pid > 0 && getsid(pid) != spared && has_mark(pid, mark) && proc_state(pid, &state) &&
            kill(pid, sig) == 0)
            count += state.code != 'Z' || state.threads > 1;
    }
    if (proc)
        closedir(proc);
    return count;
}

/* Only the agent holds the other end of our stdin. */
static void follow_agent(const struct warden *w)
{
    bool stopped = false;

    while (poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, LOOK_MS) <= 0) {
        struct proc_state state;

        if (proc_state(w->agent, &state) && stopped != (state.code == 'T')) {
            stopped = !stopped;
            signal_marked(w->mark, stopped ? SIGSTOP : SIGCONT, w->agent);
        }
    }
}

/* A second empty pass, since a process that forks and exits can slip through one. */
static void sweep_marked(rlim_t mark)
{
    uint64_t give_up = clock_ms() + SWEEP_MS;

    for (int empty = 0; empty < 2 && clock_ms() < give_up; usleep(5000))
        empty = signal_marked(mark, SIGKILL, 0) ? 0 : empty + 1;
}

_Noreturn static void be_warden(const struct warden *w, int agent_output)
{
    pthread_t poster;
    struct timespec until;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "qtether-warden");
    dup2(agent_output, STDIN_FILENO);
    io_close_from(STDOUT_FILENO);
    io_reserve_stdio();
    if (chdir("/") < 0 || pthread_create(&poster, NULL, post_input, (void *)w) != 0)
        _exit(EXIT_QTETHER);
    follow_agent(w);
    sweep_marked(w->mark);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += LAST_POSTS_S;
    pthread_timedjoin_np(poster, NULL, &until);
    _exit(0);
}

/* As an orphan, so that the agent's own sweeps do not find it. */
static int start_warden(const struct warden *w, int agent_output, struct error *err)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        setsid();

        pid_t warden = fork();
        if (warden == 0)
            be_warden(w, agent_output);
        _exit(warden < 0 ? errno : 0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_sys(err, errno, "start the agent's warden");
    return status ? error_sys(err, WEXITSTATUS(status), "start the agent's warden") : 0;
}

/* No other process on this host has had this pid in this millisecond. */
static rlim_t make_mark(void)
{
    return (rlim_t)(UINT64_C(1) << 62 |
                    (clock_ms() << 22 | (uint64_t)getpid()) % (UINT64_C(1) << 62));
}

/* Under a site's hard limit this fails, and leaves the agent alone to end its tasks. */
static void take_mark(rlim_t mark)
{
    struct rlimit locks;

    if (getrlimit(RLIMIT_LOCKS, &locks) == 0)
        setrlimit(RLIMIT_LOCKS, &(struct rlimit){mark, locks.rlim_max});
}

static int become_agent(struct task_manager *tm, const char *mailbox, char **command)
{
    struct error err;
    struct warden w = {tm, mailbox, getpid(), make_mark()};
    int ends[2];

    if (!command[1] || strcmp(command[1], "agent") != 0)
        return EXIT_USAGE;
    io_reserve_stdio();
    signal(SIGCHLD, SIG_DFL);
    if (pipe2(ends, O_CLOEXEC) < 0 ? error_sys(&err, errno, "make a pipe")
                                   : start_warden(&w, ends[0], &err)) {
        error_print(&err);
        return EXIT_QTETHER;
    }
    take_mark(w.mark);
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    io_close_from(STDERR_FILENO + 1);
    command[1] = PATH_AGENT;
    execv(PATH_AGENT, command + 1);
    error_sys(&err, errno, "run " PATH_AGENT);
    error_print(&err);
    return err.errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int task_become(const char *mailbox, char **command)
{
    struct error err;
    struct task_manager *tm = mailbox ? NULL : tm_load(&err);

    if (tm && !tm_carries_posts(tm))
        error_set(&err, "%s is of another PBS than the job's first host has", tm_library_path(tm));
    if (mailbox ? mailbox_check(mailbox, &err) < 0 : !tm || !tm_carries_posts(tm)) {
        error_print(&err);
        free(tm);
        return mailbox ? TASK_STATUS_NO_MAILBOX : TASK_STATUS_NO_LIBRARY;
    }

    int status = become_agent(tm, mailbox, command);
    free(tm);
    return status;
}
