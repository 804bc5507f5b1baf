/* qtether-guest JOB
 *
 * Finds the job that the user calls JOB, and carries a guest's messages to it: see guest_link.h. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "guest/guest_link.h"
#include "guest/job_standing.h"
#include "lib/client/ticket.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "plugin/common/submit.h"

enum {
    TICKET_WAIT_MS = 10000,
    NOTICE_MS = 1000,
    LOOK_MS = 50
};

/* Puts the scheduler's word in ERR if the job does not run, or is not ours. A leader that is killed
 * leaves its ticket behind. */
static void blame_standing(const char *id, struct error *err)
{
    struct error why;
    enum job_standing standing = job_standing_ask(scheduler_of_host(), id, &why);

    if (standing != STANDING_RUNS && standing != STANDING_UNKNOWN)
        *err = why;
}

/* A job's script starts beside its leader, and so may be seen to run before it has a ticket. */
static void await_tickets(const char *name, struct strv *ids, struct error *err)
{
    struct pollfd guest_left = {.fd = GUEST_SOCKET_FD};
    uint64_t began = clock_ms();
    bool told = false;

    while (!ids->count && clock_ms() - began < TICKET_WAIT_MS &&
           poll(&guest_left, 1, LOOK_MS) <= 0) {
        ticket_list(name, ids);
        if (!ids->count && !told && (told = clock_ms() - began >= NOTICE_MS))
            fprintf(stderr, "qtether: waiting up to %d s for job %s to start qtether\n",
                    TICKET_WAIT_MS / 1000, name);
    }
    if (ids->count)
        return;
    error_set(err,
              "job %s runs, but has launched nothing through qtether yet or does not share this "
              "home directory",
              name);
    blame_standing(name, err);
}

static bool serve(const char *name, struct error *err)
{
    struct strv ids = {0};
    bool unreached = false;
    bool linked = false;

    ticket_list(name, &ids);
    if (!ids.count && job_standing_ask(scheduler_of_host(), name, err) == STANDING_RUNS)
        await_tickets(name, &ids, err);
    if (ids.count > 1)
        ticket_refuse_choice(&ids, err);
    else if (ids.count)
        linked = guest_link_serve(ids.v[0], &unreached, err);
    if (unreached)
        blame_standing(ids.v[0], err);
    strv_free(&ids);
    return linked;
}

int main(int argc, char **argv)
{
    struct guest_link_result failure = {0};

    if (argc != 2 || fcntl(GUEST_WORDS_FD, F_GETFD) < 0) {
        fputs("qtether-guest is started by qtether, and not by hand; see qtether(1)\n", stderr);
        return EXIT_USAGE;
    }

    /* It ends with its socket, and so outlasts a pkill for long enough to carry the step's end. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (!serve(argv[1], &failure.err))
        io_write_all(GUEST_WORDS_FD, &failure, sizeof failure);
    _exit(0); /* a thread may still be asking the scheduler */
}
