/* qtether uninstall gridengine: planning what to take out. Our part is cut out of the value that a
 * setting has now, so the administrator's later edits stay. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

static bool wants_all(const struct install_options *o)
{
    return !o->pes.count && !o->rsh && !o->load_sensor;
}

static bool wants_pe(const struct install_options *o, const char *name)
{
    return wants_all(o) || strv_has(&o->pes, name);
}

static void unhook_pe(struct site *site, const char *name)
{
    const struct change *forks =
        changes_find(&site->saved, CHANGE_PE_KEY, name, GESITE_DAEMON_FORKS);

    if (forks && install_same(geobject_get(site_pe(site, name), forks->key), forks->after))
        site_set_pe_key(site, name, forks->key, forks->before);
    for (size_t i = 0; i < COUNT_OF(site_procedure_keys); i++) {
        const char *key = site_procedure_keys[i];
        char *own = guard_procedure_site(geobject_get_or(site_pe(site, name), key, ""));

        if (own)
            site_set_pe_key(site, name, key, own);
        changes_remove(&site->saved, CHANGE_PE_KEY, name, key);
        free(own);
    }
}

/* qmaster keeps a PE even for a pattern that another PE would satisfy. */
static bool is_requested(const struct strv *requests, const char *pe)
{
    for (size_t i = 0; i < requests->count; i++)
        if (!fnmatch(requests->v[i], pe, 0))
            return true;
    return false;
}

static bool is_as_created(const struct geobject *pe, const char *created)
{
    struct geobject original = {0};
    bool same = true;

    geobject_parse(&original, created ? created : "");
    for (size_t i = 0; i < original.keys.count; i++)
        same =
            same && !strcasecmp(original.values.v[i], geobject_get_or(pe, original.keys.v[i], ""));
    geobject_free(&original);
    return same;
}

/* Appends to OURS each queue whose pe_list we added PE to. Returns whether any other list has it.
 */
static bool find_queues(const struct site *site, const char *queues, const char *pe,
                        struct strv *ours)
{
    bool elsewhere = false;

    while (*queues) {
        struct geobject queue = {0};
        struct geoverrides list = {0};

        queues = geobject_parse(&queue, queues);
        geoverrides_parse(&list, geobject_get_or(&queue, "pe_list", ""));

        const char *name = geobject_get_or(&queue, "qname", "");
        for (size_t i = 0; i < list.values.count; i++) {
            if (!gevalue_list_has(list.values.v[i], pe))
                continue;
            if (i == 0 && changes_find(&site->saved, CHANGE_QUEUE_PE, name, pe))
                strv_add(ours, name);
            else
                elsewhere = true;
        }
        geoverrides_free(&list);
        geobject_free(&queue);
    }
    return elsewhere;
}

/* Takes PE off the queues that we put it on, and deletes it if we made it. Returns false if that
 * has to wait for its jobs. */
static bool withdraw_pe(struct site *site, const char *pe, const char *queues,
                        const struct strv *requests)
{
    const struct change *created = changes_find(&site->saved, CHANGE_PE, pe, "");
    struct strv ours = {0};
    bool elsewhere = find_queues(site, queues, pe, &ours);
    bool done = true;

    if (created && (elsewhere || !is_as_created(site_pe(site, pe), created->after))) {
        strv_addf(&site->notes,
                  "PE %s stays, without the hooks, since you have changed it or "
                  "added it to a queue.",
                  pe);
    } else if ((created || ours.count) && is_requested(requests, pe)) {
        strv_addf(&site->notes,
                  "PE %s stays on its queues, without the hooks, since jobs use it. "
                  "Run this again when they have ended; qstat -u '*' -r shows them.",
                  pe);
        done = false;
    } else {
        for (size_t i = 0; i < ours.count; i++)
            changes_add(&site->plan, CHANGE_QUEUE_PE, ours.v[i], pe, pe, NULL);
        if (created)
            site_set_pe(site, pe, NULL);
    }
    strv_free(&ours);
    return done;
}

/* Drops what the record says of PEs that are done with, also those that no longer exist. */
static void forget_pes(struct site *site, const struct strv *waiting)
{
    for (size_t i = site->saved.count; i-- > 0;) {
        const struct change *c = &site->saved.v[i];
        const char *pe = c->kind == CHANGE_QUEUE_PE ? c->key : c->name;
        bool whole = c->kind == CHANGE_PE || c->kind == CHANGE_QUEUE_PE;

        if (wants_pe(site->options, pe) &&
            (c->kind == CHANGE_PE_KEY || (whole && !strv_has(waiting, pe))))
            changes_remove(&site->saved, c->kind, c->name, c->key);
    }
}

static int withdraw_pes(struct site *site, const char *queues, struct error *err)
{
    struct strv names = {0};
    struct strv requests = {0};
    struct strv waiting = {0};
    int result = site_pes_in_use(false, &requests, err);

    strv_add_all(&names, site->pe_names.v);
    for (size_t i = 0; result == 0 && i < names.count; i++)
        if (wants_pe(site->options, names.v[i]) &&
            !withdraw_pe(site, names.v[i], queues, &requests))
            strv_add(&waiting, names.v[i]);
    forget_pes(site, &waiting);
    strv_free(&names);
    strv_free(&requests);
    strv_free(&waiting);
    return result;
}

static void restore_if_unchanged(struct site *site, const char *key)
{
    const struct change *saved = changes_find(&site->saved, CHANGE_CONF_KEY, "global", key);

    if (saved && install_same(geobject_get(&site->global, key), saved->after))
        site_set_conf(site, key, saved->before);
    changes_remove(&site->saved, CHANGE_CONF_KEY, "global", key);
}

static void remove_sensor(struct site *site)
{
    restore_if_unchanged(site, "load_sensor");

    char *own =
        guard_list_without(geobject_get_or(&site->global, "load_sensor", ""), GESITE_SENSOR_MARK);
    if (own)
        site_set_conf(site, "load_sensor", own);
    free(own);
}

static bool complex_is_reported(void)
{
    struct buf out = {0};
    struct error ignored; /* removing the complex will then say what is wrong */

    gecell_ask((const char *[]){"qhost", "-F", GESITE_COMPLEX, NULL}, change_deadline(), &out,
               &ignored);

    bool reported = strstr(buf_str(&out), GESITE_COMPLEX "=");
    buf_free(&out);
    return reported;
}

/* qmaster keeps a complex until every host has stopped its sensor and reported without it. */
static bool await_last_report(const struct site *site)
{
    uint64_t seconds = (uint64_t)site_report_time(&site->global) * 4 + 30;
    uint64_t deadline = clock_ms() + seconds * 1000;

    if (site->options->dry_run || !complex_is_reported())
        return true;
    printf("Waiting up to %" PRIu64 " s, until no host reports " GESITE_COMPLEX ".\n", seconds);
    while (complex_is_reported()) {
        if (clock_ms() > deadline)
            return false;
        sleep(1);
    }
    return true;
}

static int remove_complex(struct site *site, const char *queues, struct error *err)
{
    char *line;

    if (!changes_find(&site->saved, CHANGE_COMPLEX, GESITE_COMPLEX, ""))
        return 0;
    if (strstr(queues, GESITE_COMPLEX "=") || !await_last_report(site)) {
        strv_add(&site->notes, "the complex " GESITE_COMPLEX " stays, since a queue's thresholds "
                               "name it or a host reports it. Run this again when none does.");
        return 0;
    }
    if (change_read(CHANGE_COMPLEX, GESITE_COMPLEX, "", &line, err) < 0)
        return -1;
    if (line)
        changes_add(&site->plan, CHANGE_COMPLEX, GESITE_COMPLEX, "", line, NULL);
    changes_remove(&site->saved, CHANGE_COMPLEX, GESITE_COMPLEX, "");
    free(line);
    return 0;
}

static int read_queues(struct buf *queues, struct error *err)
{
    struct strv names = {0};
    int result = gecell_names("-sql", change_deadline(), &names, err);

    if (names.count)
        result =
            gecell_ask((const char *[]){"qconf", "-sq", "*", NULL}, change_deadline(), queues, err);
    strv_free(&names);
    return result;
}

/* Returns whether no PE carries the hooks any more. */
static bool unhook_pes(struct site *site)
{
    struct strv hooked = {0};
    struct strv others = {0};

    for (size_t i = 0; i < site->pe_names.count; i++)
        if (wants_pe(site->options, site->pe_names.v[i]))
            unhook_pe(site, site->pe_names.v[i]);
    site_sort_pes(site, &hooked, &others);
    for (size_t i = 0; wants_all(site->options) && i < hooked.count; i++)
        strv_addf(&site->notes, "PE %s calls the hook in a way of its own, and is left as it is.",
                  hooked.v[i]);

    bool none = !hooked.count;
    strv_free(&hooked);
    strv_free(&others);
    return none;
}

static int plan(struct site *site, const char *queues, struct error *err)
{
    const struct install_options *o = site->options;
    bool jsv = unhook_pes(site) || wants_all(o);

    if ((jsv && site_uninstall_jsv(site, err) < 0) ||
        ((wants_all(o) || o->rsh) && site_uninstall_rsh(site, err) < 0))
        return -1;
    if (wants_all(o) || o->load_sensor)
        remove_sensor(site);
    if (withdraw_pes(site, queues, err) < 0)
        return -1;
    if (jsv && (site_set_file(site, GESITE_RELAY, NULL, err) < 0 ||
                site_set_file(site, GESITE_RELAY_CHAINED, NULL, err) < 0))
        return -1;
    return site_plan_record(site, false, err);
}

/* What can go only when the execution hosts have taken up the first changes. */
static int plan_rest(struct site *site, const char *queues, struct error *err)
{
    const struct install_options *o = site->options;
    size_t remembered = site->saved.count;

    if (site_settle_rsh(site, err) < 0 ||
        ((wants_all(o) || o->load_sensor) && remove_complex(site, queues, err) < 0))
        return -1;
    return site->saved.count < remembered ? site_plan_record(site, false, err) : 0;
}

int ge_uninstall(const struct install_options *options, struct error *err)
{
    struct site site;
    struct buf queues = {0};
    bool failed = site_open(&site, options, err) < 0 || read_queues(&queues, err) < 0 ||
                  plan(&site, buf_str(&queues), err) < 0 || site_commit(&site, err) < 0 ||
                  plan_rest(&site, buf_str(&queues), err) < 0 || site_commit(&site, err) < 0;

    if (!failed)
        site_sum_up(&site);
    buf_free(&queues);
    site_close(&site);
    return failed ? -1 : 0;
}
