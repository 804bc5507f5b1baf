/* qtether install gridengine: planning what to add. */
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

static const char *const stock_pes[] = {"qtether-rr", "qtether-fill"};

/* Releases differ in a PE's keys, and qconf wants exactly its own. Another PE shows them best. */
static void fit_to_release(const struct site *site, const struct geobject *template,
                           struct buf *out)
{
    const struct geobject *model = site->pe_names.count ? &site->pes[0] : template;

    for (size_t i = 0; i < model->keys.count; i++) {
        const char *key = model->keys.v[i];
        const char *otherwise = !strcmp(key, GESITE_DAEMON_FORKS) ? "TRUE" : model->values.v[i];

        buf_printf(out, "%s %s\n", key, geobject_get_or(template, key, otherwise));
    }
}

static int create_pe(struct site *site, const char *name, struct error *err)
{
    char *path = xasprintf(PKGDATADIR "/pe/%s.pe", name);
    struct geobject template = {0};
    struct buf file = {0};
    struct buf text = {0};
    const struct ge_flavour *flavour = gecell_flavour(change_deadline(), NULL, err);
    int result = flavour ? io_read_file(path, SITE_DATA_FILE_MAX, &file, err) : -1;

    if (result == 0) {
        geobject_parse(&template, buf_str(&file));
        if (flavour->pe_keys) {
            geobject_set(&template, "qsort_args", NULL);
            geobject_parse(&template, flavour->pe_keys);
        }
        fit_to_release(site, &template, &text);
        site_set_pe(site, name, buf_str(&text));
        site_remember(site, CHANGE_PE, name, "", NULL, buf_str(&text));
    }
    geobject_free(&template);
    buf_free(&text);
    buf_free(&file);
    free(path);
    return result;
}

static void hook_procedure(struct site *site, const char *pe, enum guard_stage stage)
{
    const char *key = site_procedure_keys[stage];
    const char *now = geobject_get_or(site_pe(site, pe), key, "NONE");
    char *own = guard_procedure_site(now);

    if (!own && strstr(now, GESITE_HOOK_MARK)) {
        strv_addf(&site->notes, "%s of PE %s already calls the hook, and is left as it is.%s", key,
                  pe, gesite_user_prefix(now) ? " Any job can steer it: take the hook out." : "");
        return;
    }
    if (!own)
        own = xstrdup(now);

    char *value = guard_procedure(stage, PATH_PE_HOOK, own);
    bool changes = strcmp(value, now) != 0;
    bool known = changes_find(&site->saved, CHANGE_PE_KEY, pe, key);
    if (gesite_user_prefix(own) && (changes || !known))
        strv_addf(&site->notes, "%s of PE %s runs as %.*s, so it goes without the hook. %s", key,
                  pe, (int)gesite_user_prefix(own) - 1, own,
                  stage == GUARD_START ? "Hosts are linked at their first use."
                                       : "Grid Engine ends the agents with the job script.");
    if (changes || !known) {
        site_remember(site, CHANGE_PE_KEY, pe, key, own, value);
        site_set_pe_key(site, pe, key, value);
    }
    free(value);
    free(own);
}

/* Only on request: with TRUE a host takes one real qrsh -inherit, and a site's jobs may need more.
 */
static void plan_limits(struct site *site, const char *pe)
{
    bool named = !site->options->pes.count || strv_has(&site->options->pes, pe);
    const char *now = geobject_get(site_pe(site, pe), GESITE_DAEMON_FORKS);

    if (!named || !now || gevalue_is_true(now))
        return;
    if (!site->options->host_limits) {
        if (!changes_find(&site->saved, CHANGE_PE_KEY, pe, site_procedure_keys[GUARD_START]))
            strv_addf(&site->notes, "in PE %s, " SITE_SLOT_LIMITS ". --host-limits changes that.",
                      pe);
        return;
    }
    site_remember(site, CHANGE_PE_KEY, pe, GESITE_DAEMON_FORKS, now, "TRUE");
    site_set_pe_key(site, pe, GESITE_DAEMON_FORKS, "TRUE");
    strv_addf(&site->notes,
              "a slave host now takes one task of a job in PE %s: qtether's agent, or one real "
              "qrsh -inherit.",
              pe);
}

static int hook_pe(struct site *site, const char *name, struct error *err)
{
    const struct geobject *pe = site_pe(site, name);

    if (!gevalue_is_true(geobject_get(pe, "control_slaves")))
        return error_set(err,
                         "PE %s has control_slaves FALSE, so Grid Engine starts no task for its "
                         "jobs; change that with 'qconf -mattr pe control_slaves TRUE %s'",
                         name, name);
    plan_limits(site, name);
    hook_procedure(site, name, GUARD_START);
    hook_procedure(site, name, GUARD_STOP);
    return 0;
}

static int offer_on_queue(struct site *site, const char *queue, const struct strv *pes,
                          struct error *err)
{
    struct geobject object = {0};
    int result = guard_is_plain(queue)
                     ? gecell_object("-sq", queue, change_deadline(), &object, err)
                     : error_set(err, "%s: expected the name of one cluster queue", queue);

    for (size_t i = 0; result == 0 && i < pes->count; i++) {
        char *member;

        result = change_read(CHANGE_QUEUE_PE, queue, pes->v[i], &member, err);
        if (!member) {
            changes_add(&site->plan, CHANGE_QUEUE_PE, queue, pes->v[i], NULL, pes->v[i]);
            site_remember(site, CHANGE_QUEUE_PE, queue, pes->v[i], NULL, pes->v[i]);
        }
        free(member);
    }
    if (strchr(geobject_get_or(&object, "pe_list", ""), '['))
        strv_addf(&site->notes, "hosts with a pe_list of their own in %s keep it.", queue);
    geobject_free(&object);
    return result;
}

static int add_stock_pes(struct site *site, struct strv *pes, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(stock_pes); i++) {
        strv_add(pes, stock_pes[i]);
        if (site_pe(site, stock_pes[i]))
            continue;
        if (create_pe(site, stock_pes[i], err) < 0)
            return -1;
        if (!site->options->queues.count)
            strv_addf(&site->notes, "PE %s is on no queue; run this again with --queue QUEUE.",
                      stock_pes[i]);
    }
    return 0;
}

/* PEs that already carry the hooks are brought up to date too, which is how an upgrade moves them
 * to another prefix. */
static int plan_pes(struct site *site, struct error *err)
{
    const struct install_options *o = site->options;
    struct strv pes = {0};
    struct strv hooked = {0};
    struct strv others = {0};
    int result = 0;

    site_sort_pes(site, &hooked, &others);
    strv_add_all(&pes, o->pes.v);
    if (!pes.count && (o->queues.count || !hooked.count))
        result = add_stock_pes(site, &pes, err);
    for (size_t i = 0; result == 0 && i < pes.count; i++)
        result = hook_pe(site, pes.v[i], err);
    for (size_t i = 0; result == 0 && i < hooked.count; i++)
        if (!strv_has(&pes, hooked.v[i]))
            result = hook_pe(site, hooked.v[i], err);
    for (size_t i = 0; result == 0 && i < o->queues.count; i++)
        result = offer_on_queue(site, o->queues.v[i], &pes, err);
    strv_free(&pes);
    strv_free(&hooked);
    strv_free(&others);
    return result;
}

static int plan_complex(struct site *site, struct error *err)
{
    static const char line[] = GESITE_COMPLEX " INT >= NO NO 0 0";
    char *now;

    if (site_need_program(PATH_SENSOR, err) < 0 ||
        change_read(CHANGE_COMPLEX, GESITE_COMPLEX, "", &now, err) < 0)
        return -1;
    if (!now) {
        changes_add(&site->plan, CHANGE_COMPLEX, GESITE_COMPLEX, "", NULL, line);
        site_remember(site, CHANGE_COMPLEX, GESITE_COMPLEX, "", NULL, line);
        strv_add(&site->notes,
                 "the sensor reads the file that sensor.file names in "
                 "qtether.conf, which rsyslog must write as admin.md shows. Add " GESITE_COMPLEX
                 "=3 to a queue's "
                 "load_thresholds to keep jobs off a failing host.");
    }
    free(now);
    return 0;
}

static void plan_sensor(struct site *site)
{
    const char *now = geobject_get_or(&site->global, "load_sensor", "none");
    char *own = guard_list_without(now, GESITE_SENSOR_MARK);

    if (site->options->load_sensor || own) {
        char *value = guard_list_with(own ? own : now, PATH_SENSOR);

        if (!gevalue_list_has(now, PATH_SENSOR)) {
            if (!own)
                site_remember(site, CHANGE_CONF_KEY, "global", "load_sensor", now, value);
            site_set_conf(site, "load_sensor", value);
        }
        free(value);
    }
    free(own);
}

/* A PE that was deleted or taken off a queue is the administrator's decision. */
static void forget_what_is_gone(struct site *site)
{
    for (size_t i = site->saved.count; i-- > 0;) {
        const struct change *c = &site->saved.v[i];
        struct error err;
        char *member = NULL;
        bool gone = (c->kind == CHANGE_PE || c->kind == CHANGE_PE_KEY) && !site_pe(site, c->name);

        if (c->kind == CHANGE_QUEUE_PE) {
            struct strv queues = {0};

            gone = gecell_names("-sql", change_deadline(), &queues, &err) == 0 &&
                   (!strv_has(&queues, c->name) ||
                    (change_read(c->kind, c->name, c->key, &member, &err) == 0 && !member));
            strv_free(&queues);
        }
        free(member);
        if (gone)
            changes_remove(&site->saved, c->kind, c->name, c->key);
    }
}

/* The global configuration changes last and in one step, when all that it names is in place. */
static int plan(struct site *site, struct error *err)
{
    if (*site->dir != '/' || !guard_is_plain(site->dir))
        return error_set(err, "%s: expected an absolute path of letters, digits and _-+./",
                         site->dir);
    forget_what_is_gone(site);
    if (site_need_program(PATH_PE_HOOK, err) < 0 || site_need_program(PATH_JSV, err) < 0 ||
        plan_pes(site, err) < 0 || (site->options->load_sensor && plan_complex(site, err) < 0) ||
        site_install_jsv(site, err) < 0 || site_install_rsh(site, err) < 0)
        return -1;
    plan_sensor(site);
    if (site_check_rights(site, err) < 0 && install_refuse_unsafe(site->options, err) < 0)
        return -1;
    return site_plan_record(site, true, err);
}

int ge_install(const struct install_options *options, struct error *err)
{
    struct site site;
    bool failed =
        site_open(&site, options, err) < 0 || plan(&site, err) < 0 || site_commit(&site, err) < 0;

    if (!failed)
        site_sum_up(&site);
    site_close(&site);
    return failed ? -1 : 0;
}
