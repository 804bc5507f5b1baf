/* qrsh, ssh, rsh, pbs_tmrsh and qtether-rsh: one program, which goes by the name it is given. */
#include "config.h"

#include <errno.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/sched/geoptions.h"
#include "shim/real.h"
#include "shim/request.h"
#include "shim/ssh_config.h"
#include "shim/standing.h"

enum {
    FOR_THE_REAL_COMMAND = -1
};

static const struct guise {
    const char *name;
    const char *real;
    void (*parse)(char *const *args, struct call *call);
    enum manner manner;
} guises[] = {
    {"qrsh", "qrsh", call_parse_qrsh, MANNER_QRSH},
    {"ssh", "ssh", call_parse_ssh, MANNER_SSH},
    {"rsh", "rsh", call_parse_rsh, MANNER_SSH},
    {"pbs_tmrsh", "pbs_tmrsh", call_parse_tmrsh, MANNER_OWN},
    {"qtether-rsh", "ssh", call_parse_ssh, MANNER_OWN},
};

static const struct guise *const as_qrsh = &guises[0];
static const struct guise *const by_our_name = &guises[COUNT_OF(guises) - 1];

static const char usage[] = "usage: qtether-rsh [-n] [ssh options] HOST COMMAND...\n"
                            "Runs COMMAND on a host of this job. See qtether-rsh(1).\n";

/* An MPI that is pointed at us keeps to the words of the launcher that it had chosen. */
static const struct guise *guise_of(char *const *argv)
{
    const struct guise *g = guises;

    while (g != by_our_name && strcmp(g->name, basename(argv[0])) != 0)
        g++;
    return g == by_our_name && call_is_for_qrsh(argv + 1) ? as_qrsh : g;
}

static bool is_caller(const char *user)
{
    const struct passwd *entry = getpwnam(user);

    return entry && entry->pw_uid == getuid();
}

static bool can_launch(const struct call *call)
{
    return call->is_launch && (!call->user || is_caller(call->user)) &&
           !(call->wants_terminal && !call->no_input && isatty(STDIN_FILENO));
}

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

    strv_add_all(&argv,
                 (char *[]){"qrsh", "-inherit", "-V", call->no_input ? "-nostdin" : NULL, NULL});
    strv_add(&argv, call->host);
    strv_add_all(&argv, call->words);

    int status = real_exec("qrsh", argv.v);
    strv_free(&argv);
    return status;
}

/* Where there can be no task, the launch of a qrsh says why. */
static bool is_ours_to_run(const struct guise *g, const struct call *call,
                           const struct launch_place *place)
{
    if (g->manner == MANNER_SSH && is_namesake(call->host, place->host))
        return false;
    return place->service == QT_SERVED || (place->service == QT_NO_TASKS && g == as_qrsh);
}

/* Returns an exit status, or FOR_THE_REAL_COMMAND with nothing changed. */
static int try_launch(const struct guise *g, struct call *call)
{
    bool general = g->manner == MANNER_SSH; /* has uses beyond the job's hosts */
    struct launch_place place;
    struct job job;
    struct error err;
    struct report r;

    if (!call->is_launch || !job_from_environment(&job))
        return FOR_THE_REAL_COMMAND;
    if (general && !call->no_config)
        ssh_config_apply(call);
    if (!can_launch(call))
        return FOR_THE_REAL_COMMAND;
    io_reserve_stdio();

    struct client *c = client_open(&job, CLIENT_START, &err);

    if (!c) {
        if (err.errnum == ENOENT)
            return FOR_THE_REAL_COMMAND;
        error_print(&err);
        return general ? FOR_THE_REAL_COMMAND : EXIT_SHIM;
    }

    bool found = launch_resolve(c, call->host, &place, &r) == 0;

    if (found && is_ours_to_run(g, call, &place))
        return request_run(g->manner, call, c, &place);
    client_close(c);
    if (found && place.service == QT_NO_SPARE_TASK && g == by_our_name)
        return exec_as_task(call);
    if (found || (general && r.cause == CAUSE_HOST_NOT_GRANTED))
        return FOR_THE_REAL_COMMAND;
    report_print(&r);
    return EXIT_SHIM;
}

/* WORDS keeps what CALL borrows. The real qrsh takes some options from the default files. */
static void parse_call(const struct guise *g, char *const *args, struct strv *words,
                       struct call *call)
{
    if (g == as_qrsh)
        geoptions_for_tasks(words);
    if (words->count)
        strv_add_all(words, args);
    g->parse(words->count ? words->v : args, call);

    /* An MPI that takes us for an rsh drops the -V that it gives to qrsh. */
    call->export_all |= g == by_our_name;
}

/* Under our own name there is no real program to explain a mistake. */
static int answer_for_ourselves(const struct call *call)
{
    if (call->obstacle && !strcmp(call->obstacle, "--help"))
        return fputs(usage, stdout) < 0;
    if (call->obstacle && !strcmp(call->obstacle, "--version"))
        return puts(PACKAGE_STRING) < 0;
    if (call->is_launch || call->obstacle)
        return FOR_THE_REAL_COMMAND;
    fputs(usage, stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_USAGE;

    const struct guise *g = guise_of(argv);
    struct strv words = {0};
    struct call call;

    if (standing_of_caller() != STANDING_FREE)
        return real_exec(g->real, argv);
    parse_call(g, argv + 1, &words, &call);

    int status = g == by_our_name ? answer_for_ourselves(&call) : FOR_THE_REAL_COMMAND;

    if (status == FOR_THE_REAL_COMMAND)
        status = try_launch(g, &call);
    call_free(&call);
    strv_free(&words);
    return status == FOR_THE_REAL_COMMAND ? real_exec(g->real, argv) : status;
}
