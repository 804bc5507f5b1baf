/* Whether what "qtether install gridengine" set up still holds. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/common/connector.h"
#include "plugin/gridengine/admin/ge_doctor.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/gevalue.h"

#define INSTALL "qtether install gridengine"
#define UNINSTALL "qtether uninstall gridengine"

struct audit {
    struct exam *exam;
    struct site *site;
    bool elsewhere; /* the site runs the programs of another prefix than ours */
};

#define FAIL(audit, check, subject, fix, ...)                                                      \
    json_put_text(                                                                                 \
        findings_add((audit)->exam->findings, LEVEL_FAILURE, check, subject, __VA_ARGS__), "fix",  \
        fix)

static const char *setting(const struct audit *a, const char *key)
{
    return geobject_get_or(&a->site->global, key, "none");
}

/* The program whose path holds MARK in the setting VALUE must be there. */
static void check_program(struct audit *a, const char *check, const char *subject,
                          const char *value, const char *mark)
{
    const char *start = strstr(value, mark);
    const char *end = start + strcspn(start, ",} ");

    while (start > value && !strchr(",{@ ", start[-1]))
        start--;

    char *path = xstrndup(start, (size_t)(end - start));
    if (access(path, X_OK) < 0)
        FAIL(a, check, subject, INSTALL, "%s: %s", path, strerror(errno));
    a->elsewhere |= !strstr(value, PKGLIBEXECDIR "/");
    free(path);
}

/* Returns whether the procedure is as install would leave it. */
static bool check_procedure(struct audit *a, const char *pe, enum guard_stage stage)
{
    const char *key = site_procedure_keys[stage];
    const char *now = geobject_get_or(site_pe(a->site, pe), key, "NONE");
    int prefix = (int)gesite_user_prefix(now);

    if (!strstr(now, GESITE_HOOK_MARK)) {
        if (!prefix)
            FAIL(a, "hooks", pe, INSTALL " --pe NAME, or " UNINSTALL " --pe NAME",
                 "%s no longer runs the hook", key);
        return prefix;
    }
    check_program(a, "hooks", pe, now, GESITE_HOOK_MARK);

    char *own = guard_procedure_site(now);
    char *right = own ? guard_procedure(stage, PATH_PE_HOOK, own) : NULL;
    bool stale = right && !a->elsewhere && strcmp(right, now) != 0;

    if (prefix)
        FAIL(a, "hooks", pe, INSTALL, "%s runs qtether's line as %.*s, and any job can steer that",
             key, prefix - 1, now);
    else if (stale)
        FAIL(a, "hooks", pe, INSTALL, "%s is not the line of this release", key);
    free(right);
    free(own);
    return !prefix && !stale;
}

static bool is_on_record(const struct site *site, const char *pe)
{
    return changes_find(&site->saved, CHANGE_PE_KEY, pe, site_procedure_keys[GUARD_START]) ||
           changes_find(&site->saved, CHANGE_PE_KEY, pe, site_procedure_keys[GUARD_STOP]);
}

static void check_pes(struct audit *a, const struct strv *served)
{
    for (size_t i = 0; i < a->site->pe_names.count; i++) {
        const char *pe = a->site->pe_names.v[i];

        if (!strv_has(served, pe) && !is_on_record(a->site, pe))
            continue;

        bool starts = check_procedure(a, pe, GUARD_START);
        if (check_procedure(a, pe, GUARD_STOP) && starts)
            findings_add(a->exam->findings, LEVEL_OK, "hooks", pe, "runs qtether's hooks");
    }
}

static void check_setting(struct audit *a, const char *check, const char *key, const char *mark,
                          const char *fix)
{
    if (strstr(setting(a, key), mark))
        check_program(a, check, NULL, setting(a, key), mark);
    else if (changes_find(&a->site->saved, CHANGE_CONF_KEY, "global", key))
        FAIL(a, check, NULL, fix, "%s no longer names qtether's program; it is '%s'", key,
             setting(a, key));
}

static void check_object(struct audit *a, const struct change *c)
{
    struct error ignored; /* a queue that is gone offers nothing */
    char *now = NULL;

    if (c->kind == CHANGE_PE_KEY && !site_pe(a->site, c->name))
        FAIL(a, "hooks", c->name, INSTALL ", which forgets it", "this PE no longer exists");
    if (c->kind != CHANGE_QUEUE_PE && c->kind != CHANGE_COMPLEX)
        return;
    change_read(c->kind, c->name, c->key, &now, &ignored);
    if (!now && c->kind == CHANGE_QUEUE_PE)
        FAIL(a, "hooks", c->key, INSTALL " --queue QUEUE; without --queue it forgets that",
             "is no longer offered on the queue %s", c->name);
    else if (!now)
        FAIL(a, "load-sensor", NULL, INSTALL " --load-sensor", "the complex %s no longer exists",
             c->name);
    free(now);
}

static bool is_qmasters_host(void)
{
    char *common = gecell_common();
    char *path = xasprintf("%s/act_qmaster", common);
    char self[HOST_NAME_MAX + 1] = "";
    struct buf text = {0};
    struct error ignored;

    gethostname(self, sizeof self - 1);
    io_read_file(path, HOST_NAME_MAX + 2, &text, &ignored);
    buf_str(&text)[strcspn(buf_str(&text), " \r\n")] = '\0';

    bool same = hostname_same_short(self, buf_str(&text));
    buf_free(&text);
    free(path);
    free(common);
    return same;
}

static void check_jsv_files(struct audit *a)
{
    const char *relay = site_jsv_path(setting(a, "jsv_url"));
    struct site *site = a->site;
    struct error err;

    if (access(relay, X_OK) < 0)
        FAIL(a, "jsv", NULL, INSTALL, "qmaster accepts no job without %s: %s", relay,
             strerror(errno));
    else if (!site->saved.count)
        FAIL(a, "jsv", NULL, INSTALL, "%s/" GESITE_RECORD " is lost", site->dir);
    else if (!a->elsewhere && site_plan_relay(site, &err) < 0)
        FAIL(a, "jsv", NULL, INSTALL, "%s", err.text);
    else if (site->plan.count)
        FAIL(a, "jsv", NULL, INSTALL, "%s is not the JSV of this release", relay);
    else if (!site_record_is_current(site))
        json_put_text(findings_add(a->exam->findings, LEVEL_WARNING, "jsv", NULL,
                                   "does not know of the PEs that changed since the install"),
                      "fix", INSTALL);
    else
        findings_add(a->exam->findings, LEVEL_OK, "jsv", NULL, "adds the MPI variables");
}

static void check_jsv(struct audit *a, bool wanted)
{
    const char *url = setting(a, "jsv_url");

    if (site_qalter_is_open(a->site) && !gevalue_is_none(url) &&
        strcmp(basename(url), GESITE_RELAY) != 0)
        FAIL(a, "jsv", NULL, INSTALL,
             "users can bypass the site's JSV with qalter: jsv_allowed_mod is the open list that "
             "qtether set while there was none");
    if (!wanted)
        return;
    if (!site_has_relay(a->site))
        FAIL(a, "jsv", NULL, INSTALL,
             "jsv_url is '%s' and no longer qtether's, so jobs get no MPI variables", url);
    else if (access(a->site->dir, F_OK) < 0 && !is_qmasters_host())
        findings_add(a->exam->findings, LEVEL_NOTE, "jsv", NULL,
                     "this host does not see %s; only qmaster's can check all that was installed",
                     a->site->dir);
    else
        check_jsv_files(a);
}

static void check_rights(struct audit *a)
{
    struct error err;

    if (a->elsewhere)
        findings_add(a->exam->findings, LEVEL_NOTE, "rights", NULL,
                     "the site runs another installation of qtether, whose doctor can check more");
    else if (site_check_rights(a->site, &err) < 0)
        FAIL(a, "rights", NULL, "correct that with chown or chmod", "%s", err.text);
    else
        findings_add(a->exam->findings, LEVEL_OK, "rights", NULL,
                     "all users can run qtether's programs, and none can replace them");
}

void gridengine_check_install(struct exam *exam, struct site *site, const struct strv *served)
{
    static const char rsh_fix[] = INSTALL " --rsh, or " UNINSTALL " --rsh";
    struct audit a = {.exam = exam, .site = site};

    check_pes(&a, served);
    check_setting(&a, "first-hop", "rsh_command", GESITE_PAIR_MARK, rsh_fix);
    check_setting(&a, "first-hop", "rsh_daemon", GESITE_PAIR_MARK, rsh_fix);
    check_setting(&a, "load-sensor", "load_sensor", GESITE_SENSOR_MARK,
                  INSTALL " --load-sensor, or " UNINSTALL " --load-sensor");
    for (size_t i = 0; i < site->saved.count; i++)
        check_object(&a, &site->saved.v[i]);
    check_jsv(&a, served->count);
    if (served->count || site->saved.count)
        check_rights(&a);
    if (!served->count)
        findings_add(exam->findings, LEVEL_NOTE, "hooks", NULL,
                     "no PE runs qtether's hooks, so jobs need 'qtether wrap' or 'qtether qsub'");
}
