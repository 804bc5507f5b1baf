/* qrsh, ssh, rsh, pbs_tmrsh and qtether-rsh: one program, which goes by the name it is given. */
#include "config.h"

#include <errno.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "shim/call.h"
#include "shim/launch.h"
#include "shim/real.h"
#include "shim/standing.h"

enum {
    FOR_THE_REAL_COMMAND = -1
};

static const struct guise {
    const char *name;
    const char *real;
    void (*parse)(char *const *args, struct call *call);
    bool general;    /* has uses beyond the job's hosts, which must go on working */
    bool export_all; /* an MPI that is pointed at us drops the -V that it gives to qrsh */
    bool job_cwd;    /* starts where the job did, and not at home */
} guises[] = {
    {"qrsh", "qrsh", call_parse_qrsh, .job_cwd = true},
    {"ssh", "ssh", call_parse_ssh, .general = true},
    {"rsh", "rsh", call_parse_rsh, .general = true},
    {"pbs_tmrsh", "pbs_tmrsh", call_parse_tmrsh, .general = false},
    {"qtether-rsh", "ssh", call_parse_ssh, .export_all = true},
};

static const struct guise *const by_our_name = &guises[COUNT_OF(guises) - 1];

static const char usage[] = "usage: qtether-rsh [-n] [ssh options] HOST COMMAND...\n"
                            "Runs COMMAND on a host of this job. See qtether-rsh(1).\n";

static const struct guise *guise_named(const char *name)
{
    const struct guise *g = guises;

    while (g != by_our_name && strcmp(g->name, name) != 0)
        g++;
    return g;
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

static void make_environment(const struct guise *g, const struct call *call, struct strv *env)
{
    if (g->export_all || call->export_all)
        strv_add_all(env, environ);
    for (size_t i = 0; i < call->variables.count; i++) {
        const char *word = call->variables.v[i];
        size_t len = strcspn(word, "=");
        char *name = xstrndup(word, len);
        const char *value = word[len] ? word + len + 1 : getenv(name);

        strv_set(env, name, value ? value : "");
        free(name);
    }
}

/* Returns NULL with errno if the caller's directory is needed and gone. */
static char *absolute_directory(const char *directory)
{
    if (*directory == '/')
        return xstrdup(directory);

    char *here = get_current_dir_name();

    if (!here || !strcmp(directory, "."))
        return here;

    char *path = xasprintf("%s/%s", here, directory);

    free(here);
    return path;
}

static int run(const struct guise *g, const struct call *call, struct client *c, unsigned node)
{
    char *directory = call->directory ? absolute_directory(call->directory) : NULL;
    struct strv env = {0};
    struct error err;

    if (call->directory && !directory) {
        error_sys(&err, errno, "find the current directory");
        error_print(&err);
        client_close(c);
        return EXIT_SHIM;
    }
    make_environment(g, call, &env);

    struct launch l = {
        .words = call->words,
        .flags = (call->no_shell ? 0 : QT_LAUNCH_SHELL) | (directory ? 0 : QT_LAUNCH_CWD_MAYBE),
        .environment = env.v,
        .cwd = directory || !g->job_cwd ? directory : getenv("SGE_CWD_PATH"),
        .no_input = call->no_input,
    };
    int status = launch_run(c, node, &l);

    strv_free(&env);
    free(directory);
    return status;
}

/* Returns an exit status, or FOR_THE_REAL_COMMAND with nothing changed. */
static int try_launch(const struct guise *g, const struct call *call)
{
    struct job job;
    struct error err;
    struct report r;
    char granted[256];
    unsigned node;

    if (!can_launch(call) || !job_from_environment(&job))
        return FOR_THE_REAL_COMMAND;
    io_reserve_stdio();

    struct client *c = client_open(&job, CLIENT_START, &err);

    if (!c) {
        if (err.errnum == ENOENT)
            return FOR_THE_REAL_COMMAND;
        error_print(&err);
        return g->general ? FOR_THE_REAL_COMMAND : EXIT_SHIM;
    }

    bool found = launch_resolve(c, call->host, &node, granted, &r) == 0;

    if (found && !(g->general && is_namesake(call->host, granted)))
        return run(g, call, c, node);
    client_close(c);
    if (found || (g->general && r.cause == CAUSE_HOST_NOT_GRANTED))
        return FOR_THE_REAL_COMMAND;
    report_print(&r);
    return EXIT_SHIM;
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

    const struct guise *g = guise_named(basename(argv[0]));
    struct call call;

    if (standing_of_caller() != STANDING_FREE)
        return real_exec(g->real, argv);
    g->parse(argv + 1, &call);

    int status = g == by_our_name ? answer_for_ourselves(&call) : FOR_THE_REAL_COMMAND;

    if (status == FOR_THE_REAL_COMMAND)
        status = try_launch(g, &call);
    call_free(&call);
    return status == FOR_THE_REAL_COMMAND ? real_exec(g->real, argv) : status;
}
