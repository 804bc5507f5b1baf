#include "guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest/guest_link.h"
#include "guest/job_standing.h"
#include "lib/client/ticket.h"
#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "plugin/common/submit.h"

/* In a session of its own, it gets no signal that is meant for the ranks. It ends with its socket,
 * and so outlasts a killall for long enough to carry the step's end. */
static pid_t start_link(const char *id, int socket[2], int words[2])
{
    pid_t pid = fork();

    if (pid == 0) {
        setsid();
        signal(SIGHUP, SIG_IGN);
        signal(SIGINT, SIG_IGN);
        signal(SIGTERM, SIG_IGN);
        close(socket[0]);
        close(words[0]);
        io_let_go_of(STDIN_FILENO);
        io_let_go_of(STDOUT_FILENO);
        guest_link_serve(id, socket[1], words[1]);
        _exit(0);
    }
    return pid;
}

static struct client *enter(const char *id, struct guest_link_result *result)
{
    int socket[2] = {-1, -1};
    int words[2] = {-1, -1};
    bool started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket) == 0 &&
                   pipe2(words, O_CLOEXEC) == 0 && start_link(id, socket, words) > 0;

    if (!started)
        error_sys(&result->err, errno, "start the connection to job %s", id);
    io_close(&socket[1]);
    io_close(&words[1]);
    if (started && read(words[0], result, sizeof *result) != sizeof *result)
        error_set(&result->err, "the process that connects to job %s has died", id);
    if (result->linked)
        return client_open_as_guest(&result->job, socket[0], words[0], &result->err);
    io_close(&socket[0]);
    io_close(&words[0]);
    return NULL;
}

/* A leader that is killed leaves its ticket behind. */
static void blame_standing(const char *id, bool has_ticket, struct error *err)
{
    struct error why;
    enum job_standing standing = job_standing_ask(scheduler_of_host(), id, &why);

    if (standing == STANDING_RUNS && !has_ticket)
        error_set(err,
                  "job %s runs, but has launched nothing through qtether yet or does not share "
                  "this home directory",
                  id);
    else if (standing != STANDING_RUNS && (standing != STANDING_UNKNOWN || !has_ticket))
        *err = why;
}

struct client *guest_open(const char *name, struct job *job, struct error *err)
{
    struct guest_link_result result = {0};
    struct client *c = NULL;
    struct strv ids = {0};

    if (job_from_environment(job) && (!strcmp(job->id, name) || statedir_name_is_of(job->id, name)))
        return client_open(job, CLIENT_START, err);
    ticket_list(name, &ids);
    if (ids.count > 1)
        ticket_refuse_choice(&ids, &result.err);
    else if (ids.count)
        c = enter(ids.v[0], &result);
    if (!ids.count || result.unreached)
        blame_standing(ids.count ? ids.v[0] : name, ids.count, &result.err);
    strv_free(&ids);
    *job = result.job;
    *err = result.err;
    return c;
}
