/* qrsh, ssh, scp, sftp, rsh, pbs_tmrsh and qtether-rsh: one program, which goes by its name. */
#include "config.h"

#include <errno.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "plugin/scheduler.h"
#include "shim/fallback.h"
#include "shim/real.h"
#include "shim/request.h"
#include "shim/session.h"
#include "shim/ssh_config.h"

enum {
    FOR_THE_REAL_COMMAND = -1
};

static const struct guise {
    const char *name;
    const char *real;
    void (*parse)(char *const *args, struct call *call); /* NULL: it calls ssh */
    enum manner manner;
} guises[] = {
    {"qrsh", "qrsh", call_parse_qrsh, MANNER_QRSH},
    {"ssh", "ssh", call_parse_ssh, MANNER_SSH},
    {"scp", "scp", NULL, MANNER_SSH},
    {"sftp", "sftp", NULL, MANNER_SSH},
    {"rsh", "rsh", call_parse_rsh, MANNER_SSH},
    {"pbs_tmrsh", "pbs_tmrsh", call_parse_tmrsh, MANNER_OWN},
    {"qtether-rsh", "ssh", call_parse_ssh, MANNER_OWN},
};

static const struct guise *const as_qrsh = &guises[0];
static const struct guise *const as_ssh = &guises[1];
static const struct guise *const by_our_name = &guises[COUNT_OF(guises) - 1];

static const char usage[] = "usage: qtether-rsh [-n] [ssh options] HOST COMMAND...\n"
                            "Runs COMMAND on a host of this job. See qtether-rsh(1).\n";

/* An MPI that is pointed at us keeps to the words of the launcher that it had chosen. */
static const struct guise *guise_of(char *const *argv)
{
    const struct guise *g = guises;

    while (g != by_our_name && strcmp(g->name, basename(argv[0])) != 0)
        g++;
    return g == by_our_name && gridengine_launcher.asks_for_task(argv + 1) ? as_qrsh : g;
}

static bool is_caller(const char *user)
{
    const struct passwd *entry = getpwnam(user);

    return entry && entry->pw_uid == getuid();
}

/* Whether CALL is one that we can serve for a host of the job. An obstacle is given in WHY. */
static bool can_launch(const struct guise *g, struct call *call, struct error *why)
{
    const char *value = call->obstacle_value;

    if (call->obstacle)
        error_set(why, "qtether does not serve %s%s%s", call->obstacle, value ? " " : "",
                  value ? value : "");
    if (!call->is_launch)
        return false;

    char *key = g->manner == MANNER_SSH && !call->no_config ? ssh_config_apply(call) : NULL;
    const char *reason = ssh_wishes_conclude(&call->ssh, call->words);

    call->no_input |= call->ssh.detaches;
    if (key)
        error_set(why, "qtether does not serve the %s in ~/.ssh/config", key);
    else if (reason)
        error_set(why, "%s", reason);
    else if (call->user && !is_caller(call->user))
        error_set(why, "%s is not the job's owner", call->user);
    free(key);
    return !*why->text;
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

    strv_add(&argv, gridengine_launcher.name);
    gridengine_launcher.add_task_options(call->no_input, &argv);
    strv_add(&argv, call->host);
    strv_add_all(&argv, call->words);

    int status = real_exec(gridengine_launcher.name, argv.v);
    strv_free(&argv);
    return status;
}

static bool is_from_open_mpi(const struct guise *g, const struct call *call)
{
    return g == as_qrsh && call->no_input && call->export_all &&
           !strcmp(program_invocation_short_name, by_our_name->name);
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
static bool is_ours_to_run(const struct guise *g, const struct call *call,
                           const struct launch_place *place, struct error *why)
{
    if (g->manner == MANNER_SSH && is_namesake(call->host, place->host)) {
        error_set(why, "%s is another machine than this job's %s", call->host, place->host);
        return false;
    }
    if (place->service == QT_SERVED ||
        (place->service == QT_NO_TASKS && g == as_qrsh && !is_from_open_mpi(g, call)))
        return true;
    error_set(why, "the PE has %s",
              place->service == QT_NO_TASKS ? "control_slaves FALSE"
                                            : "job_is_first_task TRUE and an rsh of the site's");
    return false;
}

/* Returns an exit status, or FOR_THE_REAL_COMMAND with nothing changed. WHY then has a clause that
 * gives the reason, unless we are outside a job or the real command will explain. */
static int try_launch(const struct guise *g, struct call *call, struct error *why)
{
    bool general = g->manner == MANNER_SSH; /* has uses beyond the job's hosts */
    struct launch_place place;
    struct job job;
    struct error err;
    struct report r;

    if (!call->host || !job_from_environment(&job) || !can_launch(g, call, why))
        return FOR_THE_REAL_COMMAND;
    io_reserve_stdio();
    if (call->ssh.detaches) /* as ssh does, so that the background holds no lock or pipe */
        io_close_from(STDERR_FILENO + 1);

    struct client *c = client_open(&job, CLIENT_START, &err);

    if (!c) {
        if (err.errnum == ENOENT) {
            error_set(why, "the job has no links on this host");
            return FOR_THE_REAL_COMMAND;
        }
        error_print(&err);
        return general ? FOR_THE_REAL_COMMAND : EXIT_SHIM;
    }

    bool found = launch_resolve(c, call->host, &place, &r) == 0;

    if (found && is_ours_to_run(g, call, &place, why))
        return general ? session_run(call, c, &place, why)
                       : request_run(g->manner, call, c, &place, NULL);
    client_close(c);
    if (!found)
        error_set(why, "%s is not a host of this job", call->host);
    if (found && place.service == QT_NO_SPARE_TASK && g == by_our_name)
        return exec_as_task(call);
    if (found && place.service == QT_NO_TASKS && is_from_open_mpi(g, call))
        return exec_as_login(call);

    bool may_leave_job = general || (g == by_our_name && call->no_x11);
    if (found || (may_leave_job && r.cause == CAUSE_HOST_NOT_GRANTED))
        return FOR_THE_REAL_COMMAND;
    report_print(&r);
    return EXIT_SHIM;
}

/* WORDS keeps what CALL borrows. The real qrsh takes some options from the default files. */
static void parse_call(const struct guise *g, char *const *args, struct strv *words,
                       struct call *call)
{
    if (g == as_qrsh)
        gridengine_launcher.add_default_options(words);
    if (words->count)
        strv_add_all(words, args);
    g->parse(words->count ? words->v : args, call);

    /* An MPI that takes us for an rsh drops the -V that it gives to qrsh. */
    call->export_all |= g == by_our_name;

    /* Without us, Open MPI may have been set to use ssh, which gives its words to a shell. */
    call->own_shell = !call->no_shell && is_from_open_mpi(g, call);
}

/* Under our own name there is no real program to explain a mistake. */
static int answer_for_ourselves(const struct call *call)
{
    if (call->obstacle && !strcmp(call->obstacle, "--help"))
        return fputs(usage, stdout) < 0;
    if (call->obstacle && !strcmp(call->obstacle, "--version"))
        return puts(PACKAGE_STRING) < 0;
    if (call->obstacle || (call->is_launch && *call->words && (**call->words || call->words[1])))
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
    struct error why = {0};
    struct call call;
    struct job job;
    bool may_act = scheduler_caller_role() == CALLER_ORDINARY;

    if (!g->parse)
        return fallback_exec_copier(g->real, argv, may_act && job_from_environment(&job));
    if (!may_act)
        return real_exec(g->real, argv);
    parse_call(g, argv + 1, &words, &call);
    if (g == by_our_name && call.is_launch && session_is_more_than_a_command(&call))
        g = as_ssh;

    int status = g == by_our_name ? answer_for_ourselves(&call) : FOR_THE_REAL_COMMAND;

    if (status == FOR_THE_REAL_COMMAND)
        status = try_launch(g, &call, &why);

    bool explains = *why.text && !call.ssh.silent;
    call_free(&call);
    strv_free(&words);
    if (status != FOR_THE_REAL_COMMAND)
        return status;
    return g == as_ssh || g == by_our_name ? fallback_run_ssh(argv, explains ? why.text : NULL)
                                           : real_exec(g->real, argv);
}
