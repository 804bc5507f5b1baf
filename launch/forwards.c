#include "launch/forwards.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/request.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"

static void make_command(const struct call *call, const char *end, struct strv *argv)
{
    const struct ssh_wishes *w = &call->ssh;

    strv_add(argv, PATH_FORWARD);
    strv_add(argv, end);
    strv_addf(argv, "%s%s%s%s%.1s", w->needs_forwards ? "x" : "", call->quiet ? "q" : "",
              w->silent ? "Q" : "", w->detaches && w->no_session ? "d" : "", &w->family);
    for (size_t i = 0; i < w->forwards.count; i++)
        strv_split(argv, w->forwards.v[i], " ");
}

/* Beside a session, or in the background, it leaves the reporting of a lost host to others. */
_Noreturn static void carry(int in, int out, const struct call *call, struct job job,
                            const struct resolved_host *place)
{
    struct launch_session session = {.hushes = !call->ssh.no_session || call->ssh.detaches};
    struct strv argv = {0};
    struct error err;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(in, STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    io_close_from(STDERR_FILENO + 1);

    struct client *c = client_open(&job, 0, &err);
    if (!c) {
        error_print(&err);
        _exit(EXIT_SHIM);
    }
    make_command(call, "far", &argv);
    _exit(request_run(MANNER_SSH, &(struct call){.words = argv.v, .no_shell = true}, c, place,
                      &session));
}

/* In a session of its own, so that a signal which the shim ignores does not end it. */
static pid_t start_near_end(const struct call *call, int in, int out, int control,
                            struct error *err)
{
    struct strv argv = {0};

    make_command(call, "near", &argv);

    struct spawn s = {.argv = argv.v,
                      .fds = {in, out, STDERR_FILENO, control},
                      .fd_count = 4,
                      .group = SPAWN_OWN_SESSION};
    pid_t pid = spawn(&s, NULL, err);

    strv_free(&argv);
    return pid;
}

static int start_children(struct forwards *f, const struct call *call, struct client *c,
                          const struct resolved_host *place, struct error *err)
{
    int there[2] = {-1, -1};
    int back[2] = {-1, -1};
    int control[2] = {-1, -1};

    if (pipe2(there, O_CLOEXEC) < 0 || pipe2(back, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        error_sys(err, errno, "make a pipe");
    else
        f->near = start_near_end(call, back[0], there[1], control[1], err);
    if (f->near > 0 && (f->carrier = fork()) < 0)
        error_sys(err, errno, "fork");
    if (f->carrier == 0)
        carry(there[0], back[1], call, *client_job(c), place);
    f->control = control[0];
    io_close(&control[1]);
    for (int end = 0; end < 2; end++) {
        io_close(&there[end]);
        io_close(&back[end]);
    }
    return f->carrier < 0 ? error_prefix(err, "start the forwards") : 0;
}

/* Waits for a packet of the near end's, its end, or a signal. Returns the packet's length or 0. */
static size_t hear(struct forwards *f, char *packet, size_t max)
{
    struct pollfd fds[] = {{.fd = f->control, .events = POLLIN},
                           {.fd = f->signals, .events = POLLIN}};
    struct signalfd_siginfo info;

    while (poll(fds, COUNT_OF(fds), -1) < 0)
        continue;
    if (read(f->signals, &info, sizeof info) == sizeof info) {
        f->ended_by = (int)info.ssi_signo;
        return 0;
    }

    ssize_t len = recv(f->control, packet, max, MSG_DONTWAIT);
    return len > 0 ? (size_t)len : 0;
}

/* With PATIENT, the far end is waited for too, so that its ports are free and its report is
 * printed. Returns the near end's wait status. */
static int reap(struct forwards *f, bool patient)
{
    int status = -1;
    sigset_t none;

    io_close(&f->control);
    io_close(&f->signals);
    if (f->near > 0)
        waitpid(f->near, &status, 0);
    if (f->carrier > 0 && (!patient || f->ended_by))
        kill(f->carrier, SIGKILL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (f->carrier > 0)
        waitpid(f->carrier, NULL, 0);
    return status;
}

static void explain(int status)
{
    struct error err;

    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SHIM)
        return;
    error_set(&err, "%s ended with status %d", PATH_FORWARD, spawn_shell_status(status));
    error_print(&err);
}

enum forwards_start forwards_start(struct forwards *f, const struct call *call, struct client *c,
                                   const struct resolved_host *place, struct error *why)
{
    char packet[sizeof why->text] = "";

    *f = (struct forwards){.host = place->host, .near = -1, .carrier = -1, .signals = -1};
    signal(SIGCHLD, SIG_DFL);
    if (start_children(f, call, c, place, why) < 0) {
        error_print(why);
        reap(f, false);
        return FORWARDS_FAILED;
    }
    f->signals = launch_watch_signals(MANNER_SSH, false);
    hear(f, packet, sizeof packet - 1);
    if (*packet == 'R')
        return FORWARDS_READY;
    explain(reap(f, *packet != 'D'));
    error_set(why, "%s", packet + 1);
    return *packet == 'D' ? FORWARDS_DECLINED : FORWARDS_FAILED;
}

bool forwards_serve(struct forwards *f, bool for_ever)
{
    char packet;

    if (!for_ever)
        send(f->control, "F", 1, MSG_NOSIGNAL);
    hear(f, &packet, 1);
    if (reap(f, true) == 0 || f->ended_by)
        return !f->ended_by;
    fprintf(stderr, "qtether: %s: the forwards broke off\n", f->host);
    return false;
}

void forwards_stop(struct forwards *f)
{
    reap(f, false);
}
