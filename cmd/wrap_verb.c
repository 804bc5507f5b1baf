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

struct wrap_options {
    const char *local_hosts;
    char **command;
};

static const struct option_row rows[] = {
    OPTION("local-hosts", 0, "H[xSLOTS]", option_text, offsetof(struct wrap_options, local_hosts),
           "make the hosts local1..localH on this machine"),
};

static int take_command(void *target, const struct option_operands *operands, struct error *err)
{
    ((struct wrap_options *)target)->command = operands->words;
    return operands->count ? 0 : error_set(err, "no command to run");
}

static const struct option_table options = {
    .usage =
        "Usage: qtether wrap [--local-hosts H[xSLOTS]] COMMAND [ARGS...]\n\n"
        "Runs COMMAND so that its remote launches (mpirun, qrsh -inherit, ssh, rsh) go through\n"
        "qtether. Needs no administrator. Outside a job it uses this machine.\n",
    .examples = "  qtether wrap mpirun ./solver\n"
                "  qtether wrap --local-hosts 3 ssh local2 'echo $QTETHER_HOST'\n",
    OPTION_ROWS(rows),
    .operands_end_options = true,
    .finish = take_command,
};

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

int wrap_main(char **argv)
{
    struct wrap_options o = {0};
    struct error err;
    struct job job;
    int parsed = option_parse(&options, argv, &o, &err);

    if (parsed)
        return option_explain(&options, *argv, parsed, &err);
    if ((o.local_hosts || !job_from_environment(&job)) && make_local_job(o.local_hosts, &job) < 0)
        return EXIT_QTETHER;
    set_variables(&job);
    execvp(*o.command, o.command);

    int errnum = errno;
    fprintf(stderr, "qtether: run %s: %s\n", *o.command, strerror(errnum));
    return errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
