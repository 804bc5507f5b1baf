#include "launch/fallback.h"

#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/real.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "lib/util/strv.h"

/* Tells the ssh shim where a copier's own ssh is, which need not be the first in PATH. */
#define COPIER_HOME "QTETHER_SSH_DIRECTORY"

static int exec_ssh(char **argv)
{
    const char *directory = getenv(COPIER_HOME);
    char *path = directory ? real_find_in(directory, "ssh") : NULL;

    if (directory && !path)
        path = real_find_in("/usr/bin", "ssh");
    unsetenv(COPIER_HOME);
    if (path)
        argv[0] = path;
    return path ? real_exec_path(path, argv) : real_exec("ssh", argv);
}

static bool is_pending(int sig)
{
    sigset_t pending;

    return sigpending(&pending) == 0 && sigismember(&pending, sig);
}

/* Passes every signal on, and stops when a terminal's job control has stopped the child. Sets
 * TOLD_TO_END if the child's failure may be our caller's own doing. */
static int follow(pid_t child, const sigset_t *all, bool *told_to_end)
{
    for (;;) {
        int sig = sigwaitinfo(all, NULL);
        int status;

        if (sig > 0 && sig != SIGCHLD)
            kill(child, sig);
        *told_to_end |= sig == SIGHUP || sig == SIGINT || sig == SIGQUIT || sig == SIGTERM;
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        if (WSTOPSIG(status) != SIGSTOP && !is_pending(SIGCONT))
            raise(SIGSTOP);
    }
}

int fallback_run_ssh(char **argv, const char *why)
{
    pid_t shim = getpid();
    bool told_to_end = false;
    struct error err;
    sigset_t all;
    sigset_t before;

    if (!why)
        return exec_ssh(argv);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    signal(SIGCHLD, SIG_DFL);

    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != shim))
        _exit(EXIT_SHIM);
    if (child <= 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return exec_ssh(argv);
    }

    /* Whoever waits for ssh to close a stream must not wait for us. But a copier gives up at once
     * when it does, and our line must come before that. */
    close(STDIN_FILENO);
    if (!getenv(COPIER_HOME))
        close(STDOUT_FILENO);
    io_close_from(STDERR_FILENO + 1);

    int status = follow(child, &all, &told_to_end);
    if (WIFSIGNALED(status))
        spawn_exit_as(status);
    if (WEXITSTATUS(status) == EXIT_SHIM && !told_to_end) {
        error_set(&err, "this call went to the real ssh, because %s", why);
        error_print(&err);
    }
    return WEXITSTATUS(status);
}

/* It keeps its name, which its messages begin with. The last -S counts, so the caller's still does.
 */
int fallback_exec_copier(const char *name, char **argv, bool in_job)
{
    char *path = real_find(name);
    char *file = path && in_job ? realpath(path, NULL) : NULL;
    struct strv words = {0};

    strv_add(&words, name);
    if (file) {
        setenv(COPIER_HOME, dirname(file), 1);
        strv_add_all(&words, (char *[]){"-S", PATH_LAUNCH_SHIMS "/ssh", NULL});
        free(file);
    }
    strv_add_all(&words, argv + 1);

    int status = path ? real_exec_path(path, words.v) : real_exec(name, argv);
    strv_free(&words);
    return status;
}
