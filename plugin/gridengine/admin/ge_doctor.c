#include "plugin/gridengine/admin/ge_doctor.h"

#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/paths.h"
#include "plugin/common/admin.h"
#include "plugin/common/connector.h"

static const char *find_host(const struct strv *known, const char *name)
{
    for (size_t i = 0; i < known->count; i++)
        if (!strcasecmp(known->v[i], name))
            return known->v[i];
    for (size_t i = 0; i < known->count; i++)
        if (hostname_same(known->v[i], name))
            return known->v[i];
    return NULL;
}

/* Leaves the exam with the cell's names for its hosts, or with all the cell's hosts. */
static void choose_hosts(struct exam *exam, const struct strv *known)
{
    struct strv chosen = {0};

    for (size_t i = 0; i < exam->hosts.count; i++) {
        const char *host = find_host(known, exam->hosts.v[i]);

        if (!host)
            findings_add(exam->findings, LEVEL_FAILURE, "scheduler", exam->hosts.v[i],
                         "is not an execution host; 'qconf -sel' lists them");
        else if (!strv_has(&chosen, host))
            strv_add(&chosen, host);
    }
    if (!exam->hosts.count)
        strv_add_all(&chosen, known->v);
    strv_free(&exam->hosts);
    exam->hosts = chosen;
}

/* Inside a job, the tasks have shown it already. */
static void try_pair(struct exam *exam, struct strv *paired, const struct strv *reached)
{
    for (size_t i = paired->count; i-- > 0;)
        if (!strv_has(reached, paired->v[i]))
            strv_remove(paired, i);
    for (size_t i = 0; exam->no_jobs && i < paired->count; i++)
        findings_add(exam->findings, LEVEL_NOTE, "rsh-pair", paired->v[i],
                     "was not tried, so its programs and its munged were not checked");
    if (paired->count && !exam->no_jobs && !exam->job)
        gridengine_try_pair(exam, paired);
}

static void examine(struct exam *exam)
{
    static const struct install_options looking = {.dry_run = true};
    struct site site = {.lock = -1};
    struct strv known = {0};
    struct strv paired = {0};
    struct strv reached = {0};
    struct error err;

    if (gecell_names("-sel", ask_deadline(), &known, &err) == 0 &&
        site_open(&site, &looking, &err) == 0) {
        findings_add(exam->findings, LEVEL_OK, "scheduler", NULL,
                     "qmaster answers, and has %zu execution hosts", known.count);
        choose_hosts(exam, &known);
        gridengine_check_site(exam, &site, &paired);
        gridengine_check_pair(exam, &site.global);
        gridengine_check_sensor(exam, &site.global);
    } else {
        /* An execution host need not be allowed to ask, and a launch does not need qmaster. */
        findings_add(exam->findings, exam->job ? LEVEL_NOTE : LEVEL_FAILURE, "scheduler", NULL,
                     "the site's settings were not checked: %s", err.text);
    }
    gridengine_check_hosts(exam, &reached);
    try_pair(exam, &paired, &reached);
    site_close(&site);
    strv_free(&known);
    strv_free(&paired);
    strv_free(&reached);
}

const struct scheduler_admin gridengine_admin = {
    .install = ge_install,
    .uninstall = ge_uninstall,
    .installs_parts = true,
    .programs = (const char *const[]){PATH_PE_HOOK, PATH_JSV, PATH_SHIMS "/qrsh", NULL},
    .examine = examine,
    .examine_here = gridengine_check_here,
    .trial_arguments = gridengine_trial_arguments,
};
