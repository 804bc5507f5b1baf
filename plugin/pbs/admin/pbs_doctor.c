/* qtether doctor on PBS. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "lib/util/clock.h"
#include "lib/util/paths.h"
#include "plugin/common/admin.h"
#include "plugin/common/doctor_probes.h"
#include "plugin/pbs/admin/pbs_doctor_hook.h"
#include "plugin/pbs/admin/pbs_install.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/start/mom.h"

enum {
    ASK_MS = 10000
};

static uint64_t deadline(void)
{
    return clock_ms() + ASK_MS;
}

static void check_library(struct exam *exam)
{
    struct buf path = {0};
    struct error err;

    if (ask((char *[]){PATH_TM, "library", NULL}, NULL, deadline(), &path, &err) == 0)
        findings_add(exam->findings, LEVEL_OK, "tm-library", NULL, "%.*s can be loaded",
                     (int)strcspn(buf_str(&path), "\n"), buf_str(&path));
    else
        json_put_text(findings_add(exam->findings, exam->job ? LEVEL_FAILURE : LEVEL_WARNING,
                                   "tm-library", NULL, "%s", err.text),
                      "fix", "install PBS's shared library on every execution host");
    buf_free(&path);
}

/* A node is listed under its vnode's name, which need not be its host's. */
static const json_t *find_node(json_t *nodes, const char *host)
{
    const char *name;
    json_t *node;

    if (json_object_get(nodes, host))
        return json_object_get(nodes, host);
    json_object_foreach(nodes, name, node)
    {
        if (hostname_same_short(name, host) ||
            hostname_same_short(json_get_text(node, "Mom"), host))
            return node;
    }
    return NULL;
}

static void check_state(struct exam *exam, const char *host, const json_t *node)
{
    const char *state = json_get_text(node, "state");
    const char *comment = pbs_node_comment(node);
    bool down = strstr(state, "down") || strstr(state, "unknown") || strstr(state, "unresolvable");

    if (down || strstr(state, "offline") || strstr(state, "Stale"))
        findings_add(exam->findings, down ? LEVEL_FAILURE : LEVEL_WARNING, "node-state", host,
                     "pbsnodes says %s%s%s", state, *comment ? ": " : "", comment);
}

/* Leaves the exam with the hosts that the server knows, or with all that it has. */
static void check_nodes(struct exam *exam, json_t *nodes)
{
    struct strv known = {0};
    const char *name;
    json_t *node;

    if (!exam->hosts.count) {
        json_object_foreach(nodes, name, node) strv_add(&exam->hosts, name);
    }
    for (size_t i = 0; i < exam->hosts.count; i++) {
        const char *host = exam->hosts.v[i];
        const json_t *found = find_node(nodes, host);

        if (found)
            check_state(exam, host, found);
        if (found || exam->job) /* a node file may give an interface's name */
            strv_add(&known, host);
        else
            findings_add(exam->findings, LEVEL_FAILURE, "scheduler", host,
                         "is not an execution host; 'pbsnodes -a' lists them");
    }
    strv_free(&exam->hosts);
    exam->hosts = known;
}

static void check_moms(struct exam *exam)
{
    char from[HOST_NAME_MAX + 1] = "";
    struct probe_plan plan = {from, "pbs_mom", pbs_mom_port(), mom_probe_start, .depth = PROBE_TCP};
    struct strv hosts = {0};

    gethostname(from, sizeof from - 1);
    strv_add_all(&hosts, exam->hosts.v);
    doctor_probe(exam, &plan, &hosts, "daemon", "pbs_mom answers");
    if (exam->burst)
        doctor_burst(exam, &plan, &hosts);
    strv_free(&hosts);
}

static void examine(struct exam *exam)
{
    struct error err;
    json_t *nodes = pbs_ask_objects("pbsnodes -a", NULL, "nodes", deadline(), &err);

    if (nodes) {
        findings_add(exam->findings, LEVEL_OK, "scheduler", NULL,
                     "the PBS server answers, and has %zu execution hosts",
                     json_object_size(nodes));
        check_nodes(exam, nodes);
        if (!pbs_flavour_of_commands()->lacks)
            doctor_check_pbs_hook(exam, deadline());
    } else {
        /* A launch does not need the server. */
        findings_add(exam->findings, exam->job ? LEVEL_NOTE : LEVEL_FAILURE, "scheduler", NULL,
                     "the site's settings were not checked: %s", err.text);
    }
    check_library(exam);
    check_moms(exam);
    json_decref(nodes);
}

static void add_select(const struct exam *exam, struct strv *words)
{
    struct buf select = {0};

    for (size_t i = 0; exam->hosts_named && i < exam->hosts.count; i++)
        buf_printf(&select, "%s1:host=%s", i ? "+" : "", exam->hosts.v[i]);
    if (!exam->hosts_named)
        buf_printf(&select, "%d", exam->hosts.count > 1 ? 2 : 1);
    strv_addf(words, "-lselect=%s", buf_str(&select));
    buf_free(&select);
}

static int trial_arguments(const struct exam *exam, const struct trial *trial, struct strv *args,
                           struct error *err)
{
    const char *lacks = pbs_flavour_of_commands()->lacks;

    if (lacks)
        return error_set(err, "%s; run 'qtether doctor' inside a job of your own", lacks);
    if (exam->pe)
        return error_set(err, "--pe is for Grid Engine");
    strv_split(args, "-N qtether-doctor -j n -l walltime=0:10:00,place=scatter", " ");
    add_select(exam, args);
    strv_addf(args, "-o%s/%s", trial->directory, trial->out);
    strv_addf(args, "-e%s/%s", trial->directory, trial->err);
    strv_add(args, "--");
    strv_add_all(args, trial->argv);
    return 0;
}

const struct scheduler_admin pbs_admin = {
    .install = pbs_install,
    .uninstall = pbs_uninstall,
    .examine = examine,
    .examine_here = check_library,
    .trial_arguments = trial_arguments,
};
