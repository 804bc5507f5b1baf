/* qrsh, ssh, scp, sftp, rsh, pbs_tmrsh and qtether-rsh: one program, which goes by its name. */
#include "config.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/fallback.h"
#include "launch/real.h"
#include "launch/serve.h"
#include "launch/session.h"
#include "plugin/scheduler.h"
#include "shim/call_parse.h"
#include "shim/ssh_config.h"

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

    call->from_open_mpi = g == as_qrsh && call->no_input && call->export_all &&
                          !strcmp(program_invocation_short_name, by_our_name->name);

    /* Without us, Open MPI may have been set to use ssh, which gives its words to a shell. */
    call->own_shell = !call->no_shell && call->from_open_mpi;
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

    if (may_act)
        job_find_variables();
    if (!g->parse)
        return fallback_exec_copier(g->real, argv, may_act && job_from_environment(&job));
    if (!may_act)
        return real_exec(g->real, argv);
    parse_call(g, argv + 1, &words, &call);
    if (g == by_our_name && call.is_launch && session_is_more_than_a_command(&call))
        g = as_ssh;
    call.by_our_name = g == by_our_name;

    int status = g == by_our_name ? answer_for_ourselves(&call) : FOR_THE_REAL_COMMAND;

    if (status == FOR_THE_REAL_COMMAND && call.host && job_from_environment(&job) &&
        can_launch(g, &call, &why))
        status = serve(g->manner, &call, &job, &why);

    bool explains = *why.text && !call.ssh.silent;
    call_free(&call);
    strv_free(&words);
    if (status != FOR_THE_REAL_COMMAND)
        return status;
    return g == as_ssh || g == by_our_name ? fallback_run_ssh(argv, explains ? why.text : NULL)
                                           : real_exec(g->real, argv);
}
