#include "plugin/pbs/admin/pbs_doctor_hook.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/common/file_trust.h"
#include "plugin/common/mpienv.h"
#include "plugin/pbs/admin/pbshook.h"
#include "plugin/pbs/nodefile.h"
#include "plugin/pbs/pbs_mpienv.h"

#define REINSTALL "as root on the server's host: qtether install pbs"

/* Appends a sentence to FAULTS for each thing that install would change. */
static int compare(const struct pbshook *now, struct strv *faults, struct error *err)
{
    struct pbshook goal = {0};
    int result = pbshook_goal(now, &goal, err);

    if (result == 0 && strcmp(now->script, goal.script) != 0)
        strv_add(faults, "has a script that was changed, or is another installation's");
    for (int i = 0; i < PBSHOOK_ATTRIBUTES; i++)
        if (now->attributes[i] && strcmp(now->attributes[i], goal.attributes[i]) != 0)
            strv_addf(faults, "has %s = %s, and needs %s", pbshook_attribute_name(i),
                      now->attributes[i], goal.attributes[i]);
    if (!now->marked)
        strv_add(faults, "has lost the " PBSHOOK_MARK ", so users' commands take it for absent");
    pbshook_free(&goal);
    return result;
}

static void say(struct exam *exam, enum level level, const char *text, const char *fix)
{
    json_t *finding = findings_add(exam->findings, level, "hook", NULL, "%s", text);

    if (fix)
        json_put_text(finding, "fix", fix);
}

static void check_in_server(struct exam *exam, const struct pbshook *now)
{
    struct strv faults = {0};
    struct error err;

    if (!now->script)
        strv_add(&faults, "was deleted, but users' commands take it for installed");
    else if (pbshook_is_foreign(now))
        say(exam, LEVEL_FAILURE, "was overwritten with a script that is not qtether's",
            "move that script to a hook of another name, delete this one, and " REINSTALL);
    else if (compare(now, &faults, &err) < 0)
        say(exam, LEVEL_FAILURE, err.text, NULL);
    else if (!faults.count)
        say(exam, LEVEL_OK, "is installed", NULL);
    for (size_t i = 0; i < faults.count; i++)
        say(exam, LEVEL_FAILURE, faults.v[i], REINSTALL);
    strv_free(&faults);
}

static void check_exposure(struct exam *exam, const struct pbshook *now, uint64_t deadline)
{
    struct error err;
    bool anyway;

    if (pbshook_runs_for_jobs(now) &&
        (pbshook_site_has_one(deadline, &anyway, &err) < 0 || !anyway))
        say(exam, LEVEL_WARNING, "is this site's only one of its kind, and " PBSHOOK_EXPOSURE,
            "unless you trust every user: qtether uninstall pbs");
}

/* The hook leaves a job of one host alone. */
static bool in_job_of_several_hosts(const struct exam *exam)
{
    const char *path = exam->job ? getenv("PBS_NODEFILE") : NULL;
    struct error ignored;
    struct nodefile *nf = path ? nodefile_read(path, &ignored) : NULL;
    bool several = nf && allocation_hosts(nodefile_hosts(nf)) > 1;

    nodefile_destroy(nf);
    return several;
}

static void check_in_job(struct exam *exam)
{
    const char *hostfile = getenv(MPIENV_OPEN_MPI_HOSTFILE);
    struct strv lacking = {0};
    struct error err = {0};

    mpienv_add(environ, &lacking);
    if (lacking.count)
        error_set(&err, "was installed, but this job lacks %s", lacking.v[0]);
    else if (hostfile && access(hostfile, R_OK) < 0)
        error_sys(&err, errno, "Open MPI will fail on " MPIENV_OPEN_MPI_HOSTFILE "=%s", hostfile);
    if (*err.text)
        say(exam, LEVEL_FAILURE, err.text, "see this host's MoM log, and " REINSTALL);
    else
        say(exam, LEVEL_OK, "has set this job's variables", NULL);
    strv_free(&lacking);
}

void doctor_check_pbs_hook(struct exam *exam, uint64_t deadline)
{
    struct pbshook now = {0};
    struct error err;
    bool seen = pbshook_read(&now, deadline, &err) == 0;

    if (!seen && (err.errnum != EPERM || pbs_hook_marked(deadline, &now.marked, &err) < 0))
        findings_add(exam->findings, LEVEL_WARNING, "hook", NULL, "was not checked: %s", err.text);
    else if (!now.marked && (!now.script || pbshook_is_foreign(&now)))
        say(exam, LEVEL_WARNING,
            "is not installed, so an MPI uses qtether only under 'qtether wrap'", REINSTALL);
    else if (seen)
        check_in_server(exam, &now);
    else if (in_job_of_several_hosts(exam))
        check_in_job(exam);
    else
        say(exam, LEVEL_NOTE,
            "was installed; only root on the server's host, or a job of several hosts, can see "
            "whether it still works",
            NULL);
    check_exposure(exam, &now, deadline);
    if (now.marked && trust_installation(seen ? geteuid() : 0, &err) < 0)
        say(exam, LEVEL_FAILURE, err.text, "correct that with chown or chmod");
    pbshook_free(&now);
}
