#include "plugin/gridengine/rsh/rsh_task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/spawn.h"
#include "lib/util/terminal.h"
#include "lib/util/text.h"

/* As with "builtin", it leaves line ends alone, so that redirected output is the command's own. */
static int make_terminal(struct spawn *s, struct task_pipe ours[3], const rsh_launch *launch,
                         struct error *err)
{
    struct termios modes;

    if ((s->fds[0] = terminal_open(&ours[1].fd, err)) < 0)
        return -1;
    if ((s->fds[1] = fcntl(s->fds[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (s->fds[2] = fcntl(s->fds[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (launch->wants_input && (ours[0].fd = fcntl(ours[1].fd, F_DUPFD_CLOEXEC, 0)) < 0))
        return error_sys(err, errno, "open a terminal");
    if (tcgetattr(s->fds[0], &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)ONLCR;
        tcsetattr(s->fds[0], TCSANOW, &modes);
    }
    terminal_resize(ours[1].fd, launch->window.rows, launch->window.columns);
    if (*launch->term)
        setenv("TERM", launch->term, 1);
    s->group = SPAWN_OWN_SESSION;
    s->prepare = terminal_take;
    return 0;
}

bool rsh_task_took_terminal(int terminal, pid_t starter)
{
    pid_t group = tcgetpgrp(terminal);

    if (group <= 0 || group == starter)
        return false;
    killpg(group, SIGCONT);
    return true;
}

pid_t rsh_task_start(const char *spool, const char *status_file, const rsh_launch *launch,
                     bool terminal, struct task_pipes *pipes, struct error *err)
{
    const char *root = getenv("SGE_ROOT");
    const char *arch = getenv("SGE_ARCH");
    pid_t pid = -1;

    if (!root || !arch)
        return error_set(err, "the shepherd did not set SGE_ROOT and SGE_ARCH");

    char *path = xasprintf("%s/utilbin/%s/qrsh_starter", root, arch);
    char *argv[] = {path, (char *)spool, launch->flags & RSH_LAUNCH_SHELL ? NULL : "noshell", NULL};
    struct spawn s = {.argv = argv, .fds = {-1, -1, -1}, .fd_count = 3};
    int errnum = 0;

    if (access(path, X_OK) < 0) {
        error_sys(err, errno, "run %s", path);
    } else if (!terminal && (errnum = task_pipes_open(pipes, launch->wants_input, s.fds))) {
        error_sys(err, errnum, "make a pipe");
    } else if (!terminal || make_terminal(&s, pipes->streams, launch, err) == 0) {
        unlink(status_file);
        pid = spawn(&s, NULL, err);
    }
    for (int fd = 0; fd < 3; fd++)
        io_close(&s.fds[fd]);
    if (pid < 0)
        task_pipes_close_all(pipes);
    free(path);
    return pid;
}

int rsh_task_status(const char *status_file, int starter_status)
{
    struct buf text = {0};
    struct error err;
    uint64_t status;
    bool found = io_read_file(status_file, 16, &text, &err) == 0;
    char *lines = buf_str(&text);
    /* As for the shepherd, the first counts: a keeper may have written ahead of qrsh_starter. */
    bool written = found && text_uint(strsep(&lines, "\n"), UINT16_MAX, &status);

    buf_free(&text);
    if (written)
        return (int)status;
    return starter_status ? starter_status : W_EXITCODE(EXIT_SHIM, 0);
}

/* Over the old text, so that there is no moment at which the file is missing or empty. */
void rsh_task_record(const char *status_file, int status)
{
    int fd = open(status_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd >= 0)
        dprintf(fd, "%-8d", status);
    io_close(&fd);
}
