#include "lib/client/bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "lib/util/text.h"
#include "lib/wire/announcement.h"
#include "lib/wire/wire.h"
#include "plugin/scheduler.h"

enum {
    LEADER_START_S = 120,
    DISMISS_MS = 2000
};

static int take_cores(void *cores)
{
    sched_setaffinity(0, sizeof(cpu_set_t), cores);
    return 0;
}

/* What serves the whole job does not keep its first client's cores, soft limits and job number. */
static int spawn_for_job(const struct job *job, struct spawn s, struct error *err)
{
    struct softlimits own;
    struct strv env = {0};
    cpu_set_t cores; /* of the job script, which leads our session */

    softlimits_read(&own);
    job_granted_limits(job, &s.limits);
    s.limits.given &= own.given;
    if (!job_is_local(job) && sched_getaffinity(getsid(0), sizeof cores, &cores) == 0) {
        s.prepare = take_cores;
        s.arg = &cores;
    }
    strv_add_all(&env, environ);
    job_restore_variables(job, &env);
    s.env = env.v;

    int rc = spawn_detached(&s, err);
    strv_free(&env);
    return rc;
}

/* The leader writes one line: "ready", or why not. */
static int await_leader(int fd, struct error *err)
{
    struct buf said = {0};
    const char *line = NULL;
    int waited = 0;
    int rc = 0;

    /* In steps, so that time for which the job was suspended counts as one of them. */
    while (!line && waited < LEADER_START_S) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000) <= 0)
            waited++;
        else if (io_read_some(fd, &said, 1024) <= 0 || said.len > sizeof err->text)
            line = buf_str(&said);
        else
            line = text_take_line(&said);
    }
    if (!line)
        rc = error_set(err, "the job's leader did not come up in %d s", LEADER_START_S);
    else if (strcmp(line, "ready") != 0)
        rc = error_set(err, "%s", *line ? line : "the job's leader died as it started");
    buf_free(&said);
    return rc;
}

static int start_leader(const struct job *job, int listener, pid_t client, const char *local_hosts,
                        struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0) {
        close(listener);
        return error_sys(err, errno, "make a pipe");
    }

    char *pid = xasprintf("%d", (int)client);
    char keeper[] = PATH_KEEPER;
    char *argv[] = {keeper, "leader", pid, (char *)local_hosts, NULL};
    struct spawn s = {.argv = argv, .fds = {-1, ends[1], ends[1], listener}, .fd_count = 4};
    int rc = spawn_for_job(job, s, err);

    if (rc < 0 && cause_of_errno(err->errnum) != CAUSE_UNKNOWN)
        error_prefix(err, "%s", cause_name(cause_of_errno(err->errnum)));
    free(pid);
    close(listener);
    close(ends[1]);
    if (rc == 0)
        rc = await_leader(ends[0], err);
    close(ends[0]);
    err->errnum = 0;
    return rc;
}

int bootstrap_leader(const struct job *job, const char *local_hosts, struct error *err)
{
    int listener = rendezvous_listen(job, err);

    if (listener < 0)
        return err->errnum == EADDRINUSE ? 0 : -1;
    return start_leader(job, listener, getpid(), local_hosts, err);
}

int bootstrap_leader_outside(const struct job *job, int listener, struct error *err)
{
    return start_leader(job, listener, 0, NULL, err);
}

void bootstrap_agent(const struct job *job, const qt_words *command)
{
    qt_msg attach = {.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, QT_ROLE_KEEPER}}}};
    struct strv argv = {0};
    struct buf out = {0};
    struct error err;
    int fd = rendezvous_connect(job, &err);

    if (fd < 0)
        return;
    fcntl(fd, F_SETFL, 0);
    strv_unpack(&argv, command->qt_words_val, command->qt_words_len);
    wire_put_msg(&out, &attach);

    struct spawn s = {.argv = argv.v, .fds = {-1, fd, fd}, .fd_count = 3};
    if (argv.count && io_write_all(fd, out.data, out.len) == 0 && spawn_for_job(job, s, &err) < 0) {
        if (cause_of_errno(err.errnum) == CAUSE_UNKNOWN)
            dprintf(fd, "%s\n", err.text);
        else
            announce_problem(fd, ANNOUNCED_FAILURE, cause_of_errno(err.errnum), err.text);
    }
    strv_free(&argv);
    buf_free(&out);
    close(fd);
}

bool bootstrap_spawner(const struct job *job, unsigned client, struct summoned *spawner)
{
    struct job place = *job;
    struct error err;
    int ends[2];

    snprintf(place.local_host, sizeof place.local_host, RENDEZVOUS_MASTER_AGENT);

    int agent = rendezvous_connect(&place, &err);
    if (agent < 0)
        return false;
    fcntl(agent, F_SETFL, 0);
    bootstrap_dismiss(spawner);
    if (send(agent, &client, sizeof client, MSG_NOSIGNAL) > 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        char program[] = PATH_SPAWNER;
        char *argv[] = {program, NULL};
        struct spawn s = {.argv = argv,
                          .env = environ,
                          .fds = {agent, ends[1]},
                          .fd_count = 2,
                          .group = SPAWN_OWN_GROUP};

        *spawner = (struct summoned){spawn(&s, NULL, &err), ends[0]};
        close(ends[1]);
    }
    close(agent);
    return true;
}

void bootstrap_dismiss(struct summoned *spawner)
{
    char stays;

    if (!spawner->pid)
        return;
    shutdown(spawner->socket, SHUT_WR);
    if (spawner->pid > 0 &&
        poll(&(struct pollfd){.fd = spawner->socket, .events = POLLIN}, 1, DISMISS_MS) > 0 &&
        read(spawner->socket, &stays, 1) == 0)
        waitpid(spawner->pid, NULL, 0);
    close(spawner->socket);
    *spawner = (struct summoned){0};
}
