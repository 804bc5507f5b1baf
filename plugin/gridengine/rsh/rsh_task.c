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

static int make_pipes(int theirs[3], int ours[3], bool wants_input, struct error *err)
{
    for (int fd = wants_input ? 0 : 1; fd < 3; fd++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_sys(err, errno, "make a pipe");
        theirs[fd] = ends[fd != 0];
        ours[fd] = ends[fd == 0];
        io_set_nonblocking(ours[fd]);
    }
    return 0;
}

/* As with "builtin", it leaves line ends alone, so that redirected output is the command's own. */
static int make_terminal(struct spawn *s, int ours[3], const rsh_launch *launch, struct error *err)
{
    struct termios modes;

    if ((s->fds[0] = terminal_open(&ours[1], err)) < 0)
        return -1;
    if ((s->fds[1] = fcntl(s->fds[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (s->fds[2] = fcntl(s->fds[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (launch->wants_input && (ours[0] = fcntl(ours[1], F_DUPFD_CLOEXEC, 0)) < 0))
        return error_sys(err, errno, "open a terminal");
    if (tcgetattr(s->fds[0], &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)ONLCR;
        tcsetattr(s->fds[0], TCSANOW, &modes);
    }
    terminal_resize(ours[1], launch->window.rows, launch->window.columns);
    if (*launch->term)
        setenv("TERM", launch->term, 1);
    s->env = environ;
    s->lean = false;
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
                     bool terminal, int fds[3], struct error *err)
{
    const char *root = getenv("SGE_ROOT");
    const char *arch = getenv("SGE_ARCH");
    pid_t pid = -1;

    fds[0] = fds[1] = fds[2] = -1;
    if (!root || !arch)
        return error_set(err, "the shepherd did not set SGE_ROOT and SGE_ARCH");

    char *path = xasprintf("%s/utilbin/%s/qrsh_starter", root, arch);
    char *argv[] = {path, (char *)spool, launch->flags & RSH_LAUNCH_SHELL ? NULL : "noshell", NULL};
    struct spawn s = {
        .argv = argv, .env = environ, .lean = true, .fds = {-1, -1, -1}, .fd_count = 3};

    if (access(path, X_OK) < 0) {
        error_sys(err, errno, "run %s", path);
    } else if ((terminal ? make_terminal(&s, fds, launch, err)
                         : make_pipes(s.fds, fds, launch->wants_input, err)) == 0) {
        unlink(status_file);
        pid = spawn(&s, NULL, err);
    }
    for (int fd = 0; fd < 3; fd++) {
        io_close(&s.fds[fd]);
        if (pid < 0)
            io_close(&fds[fd]);
    }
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
