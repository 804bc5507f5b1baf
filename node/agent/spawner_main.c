/* qtether-spawner: a client's child that starts the client's tasks for the master host's agent.
 * spawners.h says why. Its stdin is a socket to the agent, and its stdout one to the client.
 *
 * When the client has finished, it exits and is waited for, which adds the tasks' CPU time to the
 * job script's. If they have left something running, it says so with a byte and stays to end that
 * with the agent. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "node/agent/spawner_msg.h"

enum {
    AGENT = STDIN_FILENO,
    CLIENT = STDOUT_FILENO,
    TERM_GRACE_MS = 500,
    SWEEP_MS = 10000,
    LOOK_MS = 5
};

/* Returns false once the agent is gone. */
static bool take_request(void)
{
    struct spawner_msg msg;
    struct spawner_request request;
    int fds[SPAWNER_FDS_MAX];
    struct spawn_ids ids = {0};
    int outcome = -1;

    if (spawner_msg_receive(AGENT, &msg, fds) != sizeof msg)
        return false;

    struct error err = {.errnum = spawner_msg_unpack(&request, fds)};
    request.spawn.ids = &ids;

    pid_t pid = err.errnum ? -1 : spawn(&request.spawn, &outcome, &err);

    for (int i = 0; i < SPAWNER_FDS_MAX; i++)
        io_close(&fds[i]);
    msg = (struct spawner_msg){
        .kind = SPAWNER_STARTED, .pid = pid, .group = ids.group, .errnum = err.errnum};
    if (spawner_msg_send(AGENT, msg, &outcome, pid > 0))
        spawner_msg_send(AGENT, msg, NULL, 0);
    io_close(&outcome);
    spawner_msg_free(&request);
    return true;
}

/* Returns whether any child is left. */
static bool reap(void)
{
    struct spawner_msg msg = {.kind = SPAWNER_ENDED};

    while ((msg.pid = spawn_reap(-1, WNOHANG, &msg.end)) > 0)
        spawner_msg_send(AGENT, msg, NULL, 0);
    return msg.pid == 0;
}

static void end_descendants(void)
{
    uint64_t began = clock_ms();

    descendants_sweep(SIGTERM, NULL);
    descendants_sweep(SIGCONT, NULL);
    while (reap() && clock_ms() - began < SWEEP_MS) {
        if (clock_ms() - began >= TERM_GRACE_MS)
            descendants_sweep(SIGKILL, NULL);
        usleep(LOOK_MS * 1000);
    }
}

static void serve(int children)
{
    struct pollfd fds[] = {{AGENT, POLLIN, 0}, {CLIENT, POLLIN, 0}, {children, POLLIN, 0}};
    struct signalfd_siginfo ignored;

    for (;;) {
        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents && !take_request())
            return;
        while (fds[2].revents && read(children, &ignored, sizeof ignored) > 0)
            continue;
        if (!reap() && (fds[1].revents || fds[1].fd < 0))
            return;
        if (fds[1].revents) {
            io_write_all(CLIENT, "", 1);
            fds[1].fd = -1;
        }
    }
}

int main(void)
{
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    lineage_drop_mark(); /* if the client is in a task, that must not wait for us */
    fdlimit_raise();

    int children = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (children < 0 || chdir("/") < 0 ||
        spawner_msg_send(AGENT, (struct spawner_msg){.kind = SPAWNER_READY, .pid = getpid()}, NULL,
                         0)) {
        fputs("qtether-spawner is started by qtether, and not by hand; see qtether(1)\n", stderr);
        return EXIT_USAGE;
    }
    serve(children);
    end_descendants();
    return 0;
}
