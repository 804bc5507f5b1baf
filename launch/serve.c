#include "launch/serve.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "launch/real.h"
#include "launch/session.h"
#include "lib/util/io.h"
#include "plugin/scheduler.h"

static bool share_an_address(const struct addrinfo *left, const struct addrinfo *right)
{
    for (const struct addrinfo *a = left; a; a = a->ai_next)
        for (const struct addrinfo *b = right; b; b = b->ai_next)
            if (a->ai_addrlen == b->ai_addrlen && !memcmp(a->ai_addr, b->ai_addr, a->ai_addrlen))
                return true;
    return false;
}

/* A job on "login" must still reach login.example.org, if that is another machine. */
static bool is_namesake(const char *name, const char *granted)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *ours = NULL;
    struct addrinfo *theirs = NULL;
    size_t len = strlen(granted);

    if (strncasecmp(name, granted, len) != 0 || name[len] != '.' || !name[len + 1])
        return false;

    bool other =
        getaddrinfo(name, NULL, &hints, &theirs) == 0 &&
        (getaddrinfo(granted, NULL, &hints, &ours) != 0 || !share_an_address(ours, theirs));

    if (ours)
        freeaddrinfo(ours);
    if (theirs)
        freeaddrinfo(theirs);
    return other;
}

/* In place of the qrsh that the MPI would have run. Returns only on failure. */
static int exec_as_task(const struct call *call)
{
    struct strv argv = {0};

    strv_add(&argv, gridengine_launcher.name);
    gridengine_launcher.add_task_options(call->no_input, &argv);
    strv_add(&argv, call->host);
    strv_add_all(&argv, call->words);

    int status = real_exec(gridengine_launcher.name, argv.v);
    strv_free(&argv);
    return status;
}

/* In place of the ssh that Open MPI would have run. Returns only on failure. */
static int exec_as_login(const struct call *call)
{
    struct strv argv = {0};

    strv_add_all(&argv, (char *[]){"ssh", "-x", (char *)call->host, NULL});
    strv_add_all(&argv, call->words);

    int status = real_exec("ssh", argv.v);
    strv_free(&argv);
    return status;
}

/* Where there can be no task, the launch of a qrsh says why. But Open MPI has qrsh's options from
 * us, by way of qsub -V, and can work in such a PE only through ssh. */
static bool is_ours_to_run(enum manner manner, const struct call *call,
                           const struct resolved_host *place, struct error *why)
{
    if (manner == MANNER_SSH && is_namesake(call->host, place->host)) {
        error_set(why, "%s is another machine than this job's %s", call->host, place->host);
        return false;
    }
    if (place->service == QT_SERVED ||
        (place->service == QT_NO_TASKS && manner == MANNER_QRSH && !call->from_open_mpi))
        return true;
    error_set(why, "the PE has %s",
              place->service == QT_NO_TASKS   ? "control_slaves FALSE"
              : place->service == QT_ONE_SLOT ? "daemon_forks_slaves FALSE and a memory limit"
                                              : "no task to spare and an rsh of the site's");
    return false;
}

int serve(enum manner manner, struct call *call, const struct job *job, struct error *why)
{
    bool general = manner == MANNER_SSH; /* has uses beyond the job's hosts */
    struct resolved_host place;
    struct error err;
    struct report r;

    io_reserve_stdio();
    if (call->ssh.detaches) /* as ssh does, so that the background holds no lock or pipe */
        io_close_from(STDERR_FILENO + 1);

    struct client *c = client_open(job, CLIENT_START, &err);

    if (!c) {
        if (err.errnum == ENOENT) {
            error_set(why, "the job has no links on this host");
            return FOR_THE_REAL_COMMAND;
        }
        error_print(&err);
        return general ? FOR_THE_REAL_COMMAND : EXIT_SHIM;
    }

    bool found = client_resolve(c, call->host, &place, &r) == 0;

    if (found && is_ours_to_run(manner, call, &place, why))
        return general ? session_run(call, c, &place, why)
                       : request_run(manner, call, c, &place, NULL);
    client_close(c);
    if (!found)
        error_set(why, "%s is not a host of this job", call->host);
    if (found && (place.service == QT_NO_SPARE_TASK || place.service == QT_ONE_SLOT) &&
        call->by_our_name)
        return exec_as_task(call);
    if (found && place.service == QT_NO_TASKS && call->from_open_mpi)
        return exec_as_login(call);

    bool may_leave_job = general || (call->by_our_name && call->no_x11);
    if (found || (may_leave_job && r.cause == CAUSE_HOST_NOT_GRANTED))
        return FOR_THE_REAL_COMMAND;
    report_print(&r);
    return EXIT_SHIM;
}
