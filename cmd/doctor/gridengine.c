#include "cmd/doctor/gridengine.h"

#include <string.h>

#include "lib/sched/reach.h"

static const char *find_host(const struct strv *known, const char *name)
{
    for (size_t i = 0; i < known->count; i++)
        if (!strcasecmp(known->v[i], name))
            return known->v[i];
    for (size_t i = 0; i < known->count; i++)
        if ((!strchr(name, '.') || !strchr(known->v[i], '.')) &&
            reach_same_short_name(known->v[i], name))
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

static void examine(struct exam *exam)
{
    struct geobject global = {0};
    struct strv known = {0};
    struct error err;

    if (gecell_object("-sconf", "global", ask_deadline(), &global, &err) == 0 &&
        gecell_names("-sel", ask_deadline(), &known, &err) == 0) {
        findings_add(exam->findings, LEVEL_OK, "scheduler", NULL,
                     "qmaster answers, and has %zu execution hosts", known.count);
        choose_hosts(exam, &known);
        gridengine_check_site(exam, &global);
    } else {
        /* An execution host need not be allowed to ask, and a launch does not need qmaster. */
        findings_add(exam->findings, exam->job ? LEVEL_NOTE : LEVEL_FAILURE, "scheduler", NULL,
                     "the site's settings were not checked: %s", err.text);
    }
    gridengine_check_hosts(exam);
    geobject_free(&global);
    strv_free(&known);
}

const struct doctor_scheduler doctor_gridengine = {
    .system = &batch_gridengine,
    .examine = examine,
    .examine_here = gridengine_check_here,
    .trial_arguments = gridengine_trial_arguments,
};
