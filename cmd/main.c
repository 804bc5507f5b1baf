/* qtether. A job may call run thousands of times, so this program holds only the verbs that need
 * no OpenSSL, which takes longer to load than the rest of a step. The others are in verbs_main.c.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cmd/verbs.h"
#include "config.h"
#include "lib/util/error.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/scheduler.h"

static const struct verb {
    const char *name;
    int (*main)(char **argv); /* NULL if it is in qtether-verbs */
    const char *summary;
} verbs[] = {
    {"run", run_main, "start ranks across the job, with or without MPI"},
    {"alloc", NULL, "submit a job, and run a command or a shell in it"},
    {"farm", NULL, "run many short commands on the job's slots, or on jobs that it submits"},
    {"farm-control", NULL, "list, add to, cancel, drain, wait for or stop a running farm"},
    {"wrap", wrap_main, "run a command so that its remote launches go through qtether"},
    {"status", NULL, "show a running job's hosts, links and tasks"},
    {"steps", NULL, "list a job's steps, with their CPU time and memory"},
    {"why", NULL, "tell how a job ended, or what goes wrong in many"},
    {"qsub", qsub_main, "check a job against the cluster's limits, and submit it"},
    {"doctor", NULL, "test each step of a launch, and the site's settings"},
    {"config", NULL, "print the settings in force, and where each came from"},
    {"install", NULL, "set up the hooks in the scheduler"},
    {"uninstall", NULL, "take the hooks out again"},
    {NULL, NULL, NULL},
};

static void usage(FILE *out)
{
    fputs("Usage: qtether COMMAND [OPTIONS] [ARGS...]\n\n"
          "Starts the remote parts of a parallel job on Grid Engine and PBS.\n\nCommands:\n",
          out);
    for (const struct verb *v = verbs; v->name; v++)
        fprintf(out, "  %-12s %s\n", v->name, v->summary);
    fputs("\nExamples:\n"
          "  qtether run --local-hosts 4x2 -l hostname\n"
          "  qtether wrap mpirun ./solver\n\n"
          "'qtether COMMAND --help' describes a command.\n",
          out);
}

static int start_verb(const struct verb *v, char **argv)
{
    struct error err;

    if (v->main) {
        job_find_variables();
        return v->main(argv + 1);
    }
    execv(PATH_VERBS, argv);
    error_sys(&err, errno, "run %s", PATH_VERBS);
    error_print(&err);
    return EXIT_QTETHER;
}

int main(int argc, char **argv)
{
    bool closed = fcntl(STDOUT_FILENO, F_GETFD) < 0;

    io_reserve_stdio();
    if (closed) { /* what is written to it must go on failing */
        close(STDOUT_FILENO);
        open("/dev/null", O_RDONLY);
    }
    if (argc < 2) {
        usage(stderr);
        return EXIT_USAGE;
    }
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        usage(stdout);
        return 0;
    }
    if (!strcmp(argv[1], "--version")) {
        puts(PACKAGE_STRING);
        return 0;
    }
    for (const struct verb *v = verbs; v->name; v++)
        if (!strcmp(argv[1], v->name))
            return start_verb(v, argv);
    fprintf(stderr, "qtether: no command '%s'; 'qtether --help' lists them\n", argv[1]);
    return EXIT_USAGE;
}
