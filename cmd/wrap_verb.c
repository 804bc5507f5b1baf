/* qtether wrap: runs a command with the shims and the MPI variables in place. It starts nothing
 * in a scheduler's job: the first launch starts the leader. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/verbs.h"
#include "lib/client/client.h"
#include "lib/util/option.h"
#include "lib/util/paths.h"
#include "plugin/scheduler.h"

static const char help[] =
    "Usage: qtether wrap [--local-hosts H[xSLOTS]] COMMAND [ARGS...]\n\n"
    "Runs COMMAND so that its remote launches (mpirun, qrsh -inherit, ssh, rsh) go through\n"
    "qtether. Needs no administrator. Outside a job it uses this machine.\n\n"
    "  --local-hosts H[xSLOTS]  make the hosts local1..localH on this machine\n\n"
    "Examples:\n"
    "  qtether wrap mpirun ./solver\n"
    "  qtether wrap --local-hosts 3 ssh local2 'echo $QTETHER_HOST'\n";

static int make_local_job(const char *spec, struct job *job)
{
    struct error err;
    struct client *c = client_open_local(spec, job, &err);

    if (!c) {
        error_print(&err);
        return -1;
    }
    if (!spec)
        fprintf(stderr, "qtether: not in a job; using this machine (%s)\n", client_host(c));
    client_close(c);
    return 0;
}

static void set_variables(const struct job *job)
{
    const char *path = getenv("PATH");
    struct strv added = {0};

    scheduler_detect(job->scheduler)->add_mpi_variables(&added);
    strv_addf(&added, "PATH=%s:%s", PATH_SHIMS, path ? path : "/usr/local/bin:/usr/bin:/bin");
    for (size_t i = 0; i < added.count; i++) {
        char *value = added.v[i];
        const char *name = strsep(&value, "=");

        setenv(name, value, 1);
    }
    strv_free(&added);
}

int wrap_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"local-hosts", required_argument, NULL, 'L'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *local_hosts = NULL;
    struct error err;
    struct job job;

    for (int option; (option = option_next(argc, argv, "+h", options, &err)) != OPTION_END;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == OPTION_BAD) {
            error_print(&err);
            fputs(help, stderr);
            return EXIT_USAGE;
        }
        local_hosts = optarg;
    }
    if (optind == argc) {
        fputs(help, stderr);
        return EXIT_USAGE;
    }
    if ((local_hosts || !job_from_environment(&job)) && make_local_job(local_hosts, &job) < 0)
        return EXIT_QTETHER;
    if (job.unsupported)
        fprintf(stderr, "qtether: %s; the command runs without qtether\n", job.unsupported);
    else
        set_variables(&job);
    execvp(argv[optind], argv + optind);

    int errnum = errno;
    fprintf(stderr, "qtether: run %s: %s\n", argv[optind], strerror(errnum));
    return errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
