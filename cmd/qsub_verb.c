/* qtether qsub: the qsub shim by name. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cmd/verbs.h"
#include "lib/util/error.h"
#include "lib/util/paths.h"

static const char help[] =
    "Usage: qtether qsub [QSUB_OPTIONS] [SCRIPT [ARGS...]]\n\n"
    "Submits a job with the real qsub. A parallel job is first checked against the\n"
    "cluster's limits, and gets the variables that route its MPI through qtether.\n"
    "Only a job that certainly cannot run is refused.\n\n"
    "  QTETHER_QSUB_CHECK=refuse|warn|off  overrides the setting qsub.check\n\n"
    "Examples:\n"
    "  qtether qsub -pe mpi 64 -l h_rt=2:00:00 solver.sh\n"
    "  QTETHER_QSUB_CHECK=warn qtether qsub solver.sh\n";

int qsub_main(char **argv)
{
    struct error err;

    if (argv[1] && !argv[2] && !strcmp(argv[1], "--help")) {
        fputs(help, stdout);
        return 0;
    }
    argv[0] = "qtether qsub";
    execv(PATH_SHIMS "/qsub", argv);
    error_sys(&err, errno, "run " PATH_SHIMS "/qsub");
    error_print(&err);
    return EXIT_QTETHER;
}
