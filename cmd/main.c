#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cmd/verbs.h"
#include "config.h"
#include "lib/util/error.h"
#include "lib/util/io.h"
#include "plugin/scheduler.h"

static const struct verb {
    const char *name;
    int (*main)(char **argv);
    const char *summary;
} verbs[] = {
    {"run", run_main, "start ranks across the job, with or without MPI"},
    {"alloc", alloc_main, "submit a job, and run a command or a shell in it"},
    {"farm", farm_main, "run many short commands on the job's slots, or on jobs that it submits"},
    {"farm-control", farm_control_main,
     "list, add to, cancel, drain, wait for or stop a running farm"},
    {"wrap", wrap_main, "run a command so that its remote launches go through qtether"},
    {"status", status_main, "show a running job's hosts, links and tasks"},
    {"steps", steps_main, "list a job's steps, with their CPU time and memory"},
    {"why", why_main, "tell how a job ended, or what goes wrong in many"},
    {"qsub", qsub_main, "check a job against the cluster's limits, and submit it"},
    {"doctor", doctor_main, "test each step of a launch, and the site's settings"},
    {"config", config_main, "print the settings in force, and where each came from"},
    {"install", install_main, "set up the hooks in the scheduler"},
    {"uninstall", uninstall_main, "take the hooks out again"},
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
    job_find_variables();
    for (const struct verb *v = verbs; v->name; v++)
        if (!strcmp(argv[1], v->name))
            return v->main(argv + 1);
    fprintf(stderr, "qtether: no command '%s'; 'qtether --help' lists them\n", argv[1]);
    return EXIT_USAGE;
}
