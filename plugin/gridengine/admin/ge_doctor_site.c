/* The settings of a Grid Engine site that make launches fail. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/common/connector.h"
#include "plugin/gridengine/admin/ge_doctor.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/gevalue.h"

#define SPOOL_FIX "set execd_spool_dir to a local disk with 'qconf -mconf'"

static void warn(struct exam *exam, const char *check, const char *subject, const char *text,
                 const char *fix)
{
    json_put_text(findings_add(exam->findings, LEVEL_WARNING, check, subject, "%s", text), "fix",
                  fix);
}

static void check_pe(struct exam *exam, const char *name, const struct geobject *pe, bool hooked)
{
    const char *forks = geobject_get(pe, GESITE_DAEMON_FORKS);

    if (!strcmp(geobject_get_or(pe, "allocation_rule", ""), "$pe_slots"))
        return; /* its jobs have one host */
    if (!gevalue_is_true(geobject_get(pe, "control_slaves"))) {
        json_put_text(findings_add(exam->findings, hooked ? LEVEL_FAILURE : LEVEL_WARNING,
                                   "control-slaves", name,
                                   "control_slaves is FALSE, so execd refuses every task"),
                      "fix", "set it to TRUE with 'qconf -mp'");
        return;
    }
    findings_add(exam->findings, LEVEL_OK, "control-slaves", name, "control_slaves is TRUE");
    if (gevalue_is_true(geobject_get(pe, "job_is_first_task")))
        warn(exam, "job-is-first-task", name,
             "job_is_first_task is TRUE, so a host with one slot has no task to spare: a real "
             "qrsh -inherit beside the agent is refused, and hosts are not linked ahead",
             "set it to FALSE with 'qconf -mp'");
    if (forks && !gevalue_is_true(forks))
        warn(exam, "daemon-forks", name, SITE_SLOT_LIMITS,
             "qtether install gridengine --pe NAME --host-limits");
    else if (forks)
        findings_add(exam->findings, LEVEL_OK, "daemon-forks", name,
                     "daemon_forks_slaves is TRUE, so ranks have the limits of all a host's slots");
}

static void check_pes(struct exam *exam, struct site *site)
{
    struct strv served = {0};
    struct strv others = {0};

    site_sort_pes(site, &served, &others);
    for (size_t i = 0; i < site->pe_names.count; i++)
        check_pe(exam, site->pe_names.v[i], &site->pes[i], strv_has(&served, site->pe_names.v[i]));
    gridengine_check_install(exam, site, &served);
    strv_free(&served);
    strv_free(&others);
}

/* Grid Engine's own PAM module is the usual way to give sshd the additional group. */
static bool sshd_gets_the_group(void)
{
    struct buf text = {0};
    struct error ignored;
    bool found = false;

    io_read_file("/etc/pam.d/sshd", 65536, &text, &ignored);
    buf_add(&text, "\n", 1);
    for (char *line = text_take_line(&text); line; line = text_take_line(&text)) {
        line[strcspn(line, "#")] = '\0';
        found |= strstr(line, "pam_sge-qrsh-setup") != NULL;
    }
    buf_free(&text);
    return found;
}

/* Returns whether both ends are the rsh pair. */
static bool check_transport(struct exam *exam, const char *host, const char *command,
                            const char *daemon, const struct geobject *global)
{
    static const char *const names[] = {[TRANSPORT_UNKNOWN] = "unknown",
                                        [TRANSPORT_BUILTIN] = "builtin",
                                        [TRANSPORT_PAIR] = "qtether's",
                                        [TRANSPORT_OTHER] = "another program"};
    enum transport ours = transport_of(daemon);
    enum transport site = transport_of(geobject_get_or(global, "rsh_command", "builtin"));

    if (ours != site || transport_of(command) != site)
        json_put_text(findings_add(exam->findings, LEVEL_FAILURE, "first-hop", host,
                                   "rsh_daemon is %s and rsh_command is %s, while the cluster's "
                                   "rsh_command is %s; a launch between unlike ends kills the job",
                                   names[ours], names[transport_of(command)], names[site]),
                      "fix", "make them agree with 'qconf -mconf HOST'");
    else if (ours == TRANSPORT_PAIR)
        findings_add(exam->findings, LEVEL_OK, "first-hop", host, "is the rsh pair");
    else
        findings_add(exam->findings, LEVEL_NOTE, "first-hop", host,
                     "is %s, so it is only as trustworthy as that, and a reset of it kills the job",
                     daemon);
    if (ours == TRANSPORT_OTHER && strstr(daemon, "sshd") && !sshd_gets_the_group())
        warn(exam, "additional-group", host,
             "sshd starts tasks without the job's additional group, so they escape accounting "
             "and limits",
             "qtether install gridengine --rsh");
    return ours == TRANSPORT_PAIR && site == TRANSPORT_PAIR;
}

/* The name of PATH's file system, if it is one of the network. */
static const char *network_filesystem(const char *path)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } kinds[] = {{0x6969, "NFS"},      {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
                 {0x00c36400, "Ceph"}, {0x19830326, "BeeGFS"}, {0xff534d42, "CIFS"},
                 {0xfe534d42, "SMB"},  {0x65735546, "FUSE"}};
    struct statfs fs;

    if (statfs(path, &fs) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)fs.f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

/* An execd's spool that can be seen from another host is on a shared file system, even where that
 * host is the file server and sees a local disk. */
static void check_spool(struct exam *exam, const char *host, const char *spool)
{
    char *path = xasprintf("%s/%.*s/execd.pid", spool, (int)strcspn(host, "."), host);
    const char *kind = network_filesystem(path);
    char self[HOST_NAME_MAX + 1] = "";

    gethostname(self, sizeof self - 1);
    if (kind || (access(path, F_OK) == 0 && !hostname_same_short(self, host))) {
        char *text = xasprintf("execd's spool in %s is on %s; execd stalls when that does", spool,
                               kind ? kind : "a file system that other hosts see");

        warn(exam, "spool", host, text, SPOOL_FIX);
        free(text);
    }
    free(path);
}

static bool check_munge(struct exam *exam, bool needed)
{
    struct error err;
    bool answers =
        ask((char *[]){"munge", "--no-input", NULL}, NULL, ask_deadline(), NULL, &err) == 0;

    if (answers)
        findings_add(exam->findings, LEVEL_OK, "munge", NULL, "munged answers on this host");
    else
        findings_add(exam->findings, needed ? LEVEL_FAILURE : LEVEL_NOTE, "munge", NULL,
                     "the rsh pair %s work from this host: %s", needed ? "cannot" : "would not",
                     err.text);
    return answers;
}

static const char *setting(const struct geobject *own, const struct geobject *global,
                           const char *key, const char *otherwise)
{
    return geobject_get_or(own, key, geobject_get_or(global, key, otherwise));
}

static void check_sensor_override(struct exam *exam, const char *host, const struct geobject *own,
                                  const struct geobject *global)
{
    if (strstr(geobject_get_or(global, "load_sensor", ""), GESITE_SENSOR_MARK) &&
        !strstr(setting(own, global, "load_sensor", ""), GESITE_SENSOR_MARK))
        warn(exam, "load-sensor", host, "has a load_sensor of its own, which lacks qtether's",
             "add it with 'qconf -mconf HOST'");
}

void gridengine_check_site(struct exam *exam, struct site *site, struct strv *paired)
{
    const struct geobject *global = &site->global;
    struct strv configured = {0};
    struct error err;
    int result = gecell_names("-sconfl", ask_deadline(), &configured, &err);

    check_pes(exam, site);
    for (size_t i = 0; i < exam->hosts.count && result == 0; i++) {
        const char *host = exam->hosts.v[i];
        struct geobject own = {0};

        if (strv_has(&configured, host))
            result = gecell_object("-sconf", host, ask_deadline(), &own, &err);
        if (result == 0) {
            if (check_transport(exam, host, setting(&own, global, "rsh_command", "builtin"),
                                setting(&own, global, "rsh_daemon", "builtin"), global))
                strv_add(paired, host);
            check_sensor_override(exam, host, &own, global);
            check_spool(exam, host, setting(&own, global, "execd_spool_dir", "/nonexistent"));
        }
        geobject_free(&own);
    }
    if (result < 0)
        findings_add(exam->findings, LEVEL_FAILURE, "scheduler", NULL, "%s", err.text);
    if (!check_munge(exam,
                     transport_of(geobject_get_or(global, "rsh_command", "")) == TRANSPORT_PAIR))
        strv_free(paired);
    strv_free(&configured);
}

static void check_own_group(struct exam *exam, const char *spool)
{
    if (gespool_has_marked_us())
        findings_add(exam->findings, LEVEL_OK, "additional-group", NULL, "a task has %s",
                     gespool_number("addgrpid") ? "it" : "its scope in place of it");
    else if (!gespool_has("addgrpid"))
        findings_add(exam->findings, LEVEL_NOTE, "additional-group", NULL,
                     "was not checked: %s/addgrpid cannot be seen", spool);
    else
        warn(exam, "additional-group", NULL,
             "a task ran without the job's additional group, outside accounting and limits",
             "qtether install gridengine --rsh");
}

void gridengine_check_here(struct exam *exam)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *command = getenv("SGE_RSH_COMMAND");
    const char *kind = spool ? network_filesystem(spool) : NULL;

    if (spool)
        check_own_group(exam, spool);
    if (kind)
        json_put_text(findings_add(exam->findings, LEVEL_WARNING, "spool", NULL,
                                   "execd's spool is on %s; execd stalls when that does", kind),
                      "fix", SPOOL_FIX);
    check_munge(exam, transport_of(command) == TRANSPORT_PAIR);
    gridengine_check_sensor(exam, NULL);
}
