#include "guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest/guest_link.h"
#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "plugin/scheduler.h"

/* In a session of its own, it gets no signal that is meant for the ranks. */
static int start_link(const char *name, int socket[2], int words[2], int *outcome,
                      struct error *err)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket) < 0 ||
        pipe2(words, O_CLOEXEC) < 0)
        return error_sys(err, errno, "start the connection to job %s", name);

    struct spawn s = {
        .argv = (char *[]){PATH_GUEST, (char *)name, NULL},
        .fds = {-1, -1, STDERR_FILENO, [GUEST_SOCKET_FD] = socket[1], [GUEST_WORDS_FD] = words[1]},
        .fd_count = GUEST_WORDS_FD + 1,
        .group = SPAWN_OWN_SESSION,
    };
    return spawn(&s, outcome, err) < 0 ? -1 : 0;
}

static void explain_death(const char *name, int outcome, struct error *err)
{
    struct spawn_failure failure;

    if (spawn_failed(outcome, &failure))
        error_sys(err, failure.errnum, "run %s", PATH_GUEST);
    else
        error_set(err, "the process that connects to job %s has died", name);
}

struct client *guest_open(const char *name, struct job *job, struct error *err)
{
    struct guest_link_result result = {0};
    int socket[2] = {-1, -1};
    int words[2] = {-1, -1};
    int outcome = -1;

    if (job_from_environment(job) && (!strcmp(job->id, name) || statedir_name_is_of(job->id, name)))
        return client_open(job, CLIENT_START, err);

    bool started = start_link(name, socket, words, &outcome, &result.err) == 0;
    io_close(&socket[1]);
    io_close(&words[1]);
    if (started && read(words[0], &result, sizeof result) != sizeof result)
        explain_death(name, outcome, &result.err);
    io_close(&outcome);
    *job = result.job;
    if (result.linked)
        return client_open_as_guest(job, socket[0], words[0], err);
    *err = result.err;
    io_close(&socket[0]);
    io_close(&words[0]);
    return NULL;
}
