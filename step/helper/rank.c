#include "step/helper/rank.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/job/report.h"
#include "lib/util/fdlimit.h"

static void print_report(enum cause cause, enum task_fate fate, const char *text)
{
    const char *host = getenv("QTETHER_HOST");
    struct report r;

    report_init(&r, cause, host ? host : "localhost", "%s", text);
    r.task = fate;
    report_print_line(&r);
}

int rank_fail(const struct error *err)
{
    print_report(cause_of_errno(err->errnum), TASK_UNKNOWN, err->text);
    return W_EXITCODE(EXIT_QTETHER, 0);
}

bool child_start(struct child *c, const struct spawn *s)
{
    struct spawn_failure failure;
    struct error err;
    sigset_t all;
    int outcome = -1;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    c->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    c->pid = c->signals < 0 ? error_sys(&err, errno, "watch signals") : spawn(s, &outcome, &err);
    if (c->pid < 0) {
        c->status = rank_fail(&err);
        return false;
    }
    poll(&(struct pollfd){.fd = outcome, .events = POLLIN}, 1, -1);

    bool failed = spawn_failed(outcome, &failure);
    close(outcome);
    if (failed) {
        error_sys(&err, failure.errnum, "run %s", s->argv[0]);
        print_report(CAUSE_EXEC_FAILED, TASK_NOT_STARTED, err.text);
        waitpid(c->pid, &c->status, 0);
    }
    return !failed;
}

void child_take_signals(struct child *c)
{
    struct signalfd_siginfo info;

    while (read(c->signals, &info, sizeof info) == sizeof info) {
        int sig = (int)info.ssi_signo;

        if (sig == SIGCHLD)
            c->ended |= waitpid(c->pid, &c->status, WNOHANG) == c->pid;
        else if (c->pass_signals_on && !c->ended && sig != SIGPIPE)
            kill(-c->pid, sig);
        else if (c->ended && (sig == SIGHUP || sig == SIGINT || sig == SIGQUIT || sig == SIGTERM))
            c->told_to_end = sig;
    }
}

int main(int argc, char **argv)
{
    fdlimit_raise();
    if (argc > 2 && !strcmp(argv[1], "files"))
        spawn_exit_as(rank_with_files(argv + 2));
    if (argc > 2 && !strcmp(argv[1], "terminal"))
        spawn_exit_as(rank_on_terminal(argv + 2, NULL));
    if (argc > 3 && !strcmp(argv[1], "session"))
        spawn_exit_as(rank_on_terminal(argv + 3, argv[2]));
    fprintf(stderr, "%s: only qtether run and the ssh shim start this program\n", argv[0]);
    return EXIT_USAGE;
}
