#include "plugin/gridengine/admin/site.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/install_record.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/gexml.h"

#define LOCK_FILE "lock"

/* Names a state directory outside the cell. qmaster passes over a word that it does not know. */
#define POINTER_KEY "qmaster_params"
#define POINTER "QTETHER_STATE_DIR="

const char *const site_procedure_keys[2] = {"start_proc_args", "stop_proc_args"};

const char *site_jsv_path(const char *url)
{
    const char *colon = strchr(url, ':');
    const char *at = strchr(colon ? colon : url, '@');

    if (at)
        return at + 1;
    return colon ? colon + 1 : url;
}

bool site_has_relay(const struct site *site)
{
    const char *slash = strrchr(geobject_get_or(&site->global, "jsv_url", ""), '/');

    return slash && (!strcmp(slash + 1, GESITE_RELAY) || !strcmp(slash + 1, GESITE_RELAY_CHAINED));
}

static char *usual_state_dir(void)
{
    char *common = gecell_common();
    char *dir = xasprintf("%s/qtether", common);

    free(common);
    return dir;
}

/* The cell's settings lead to it, so --state-dir need be given only once. */
static int find_state_dir(struct site *site, struct error *err)
{
    const char *wanted = site->options->state_dir;
    const char *noted = strstr(geobject_get_or(&site->global, POINTER_KEY, ""), POINTER);

    if (noted) {
        noted += strlen(POINTER);
        site->dir = xstrndup(noted, strcspn(noted, ", "));
    } else if (site_has_relay(site)) {
        const char *path = site_jsv_path(geobject_get(&site->global, "jsv_url"));

        site->dir = xstrndup(path, strlen(path) - strlen(basename(path)) - 1);
    } else {
        site->dir = wanted ? xstrdup(wanted) : usual_state_dir();
    }
    if (wanted && strcmp(wanted, site->dir) != 0)
        return error_set(err, "this cell's state directory is %s; uninstall to move it", site->dir);
    return 0;
}

static int read_record(struct site *site, struct error *err)
{
    char *path = xasprintf("%s/" GESITE_RECORD, site->dir);
    char *text;
    int result = change_read(CHANGE_FILE, path, "", &text, err);

    if (text && record_parse(text, &site->saved, err) < 0)
        result = error_prefix(err, "%s", path);
    site->record = text;
    free(path);
    return result;
}

static int read_pes(struct site *site, struct error *err)
{
    int result = gecell_names("-spl", change_deadline(), &site->pe_names, err);

    site->pes = xcalloc(site->pe_names.count + 1, sizeof *site->pes);
    for (size_t i = 0; result == 0 && i < site->pe_names.count; i++)
        result = gecell_object("-sp", site->pe_names.v[i], change_deadline(), &site->pes[i], err);
    for (size_t i = 0; result == 0 && i < site->options->pes.count; i++)
        if (!site_pe(site, site->options->pes.v[i]))
            result = error_set(err, "there is no PE %s; 'qconf -spl' lists them",
                               site->options->pes.v[i]);
    return result;
}

/* Only those who may install can open the file. Where it cannot be made or locked, each change
 * still checks what it replaces. */
static int take_lock(struct site *site, struct error *err)
{
    char *path = xasprintf("%s/" LOCK_FILE, site->dir);
    struct stat held;
    int result = 0;

    if (mkdir(site->dir, 0755) == 0)
        chmod(site->dir, 0755);
    site->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if ((flock(site->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
        (fstat(site->lock, &held) == 0 && !held.st_nlink)) {
        result = error_set(err, "another install or uninstall holds %s", path);
        io_close(&site->lock);
    }
    free(path);
    return result;
}

/* The directory goes with its last file. */
static void drop_lock(struct site *site)
{
    if (site->lock < 0)
        return;

    char *path = xasprintf("%s/" LOCK_FILE, site->dir);
    unlink(path);
    rmdir(site->dir);
    io_close(&site->lock);
    free(path);
}

int site_open(struct site *site, const struct install_options *options, struct error *err)
{
    *site = (struct site){.options = options, .lock = -1};

    bool failed = gecell_object("-sconf", "global", change_deadline(), &site->global, err) < 0 ||
                  find_state_dir(site, err) < 0 ||
                  (!options->dry_run && take_lock(site, err) < 0) || read_record(site, err) < 0 ||
                  read_pes(site, err) < 0;
    return failed ? -1 : 0;
}

void site_close(struct site *site)
{
    for (size_t i = 0; i < site->pe_names.count; i++)
        geobject_free(&site->pes[i]);
    free(site->pes);
    strv_free(&site->pe_names);
    geobject_free(&site->global);
    drop_lock(site);
    free(site->dir);
    free(site->record);
    changes_free(&site->saved);
    changes_free(&site->plan);
    strv_free(&site->notes);
}

struct geobject *site_pe(const struct site *site, const char *name)
{
    for (size_t i = 0; i < site->pe_names.count; i++)
        if (!strcmp(site->pe_names.v[i], name))
            return &site->pes[i];
    return NULL;
}

static void set_key(struct site *site, enum change_kind kind, const char *name,
                    struct geobject *object, const char *key, const char *value)
{
    if (install_same(geobject_get(object, key), value))
        return;
    changes_add(&site->plan, kind, name, key, geobject_get(object, key), value);
    geobject_set(object, key, value);
}

void site_set_conf(struct site *site, const char *key, const char *value)
{
    set_key(site, CHANGE_CONF_KEY, "global", &site->global, key, value);
}

void site_set_pe_key(struct site *site, const char *pe, const char *key, const char *value)
{
    set_key(site, CHANGE_PE_KEY, pe, site_pe(site, pe), key, value);
}

static void add_pe(struct site *site, const char *name, const char *text)
{
    size_t at = site->pe_names.count;

    changes_add(&site->plan, CHANGE_PE, name, "", NULL, text);
    site->pes = xreallocarray(site->pes, at + 1, sizeof *site->pes);
    site->pes[at] = (struct geobject){0};
    geobject_parse(&site->pes[at], text);
    strv_add(&site->pe_names, name);
}

static void drop_pe(struct site *site, struct geobject *pe)
{
    size_t at = (size_t)(pe - site->pes);
    struct buf text = {0};

    geobject_write(pe, &text);
    changes_add(&site->plan, CHANGE_PE, site->pe_names.v[at], "", buf_str(&text), NULL);
    buf_free(&text);
    geobject_free(pe);
    strv_remove(&site->pe_names, at);
    memmove(pe, pe + 1, (site->pe_names.count - at) * sizeof *pe);
}

void site_set_pe(struct site *site, const char *pe, const char *text)
{
    struct geobject *present = site_pe(site, pe);

    if (text && !present)
        add_pe(site, pe, text);
    else if (!text && present)
        drop_pe(site, present);
}

int site_set_file(struct site *site, const char *name, const char *text, struct error *err)
{
    char *path = xasprintf("%s/%s", site->dir, name);
    char *now;
    int result = change_read(CHANGE_FILE, path, "", &now, err);

    if (result == 0 && !install_same(now, text))
        changes_add(&site->plan, CHANGE_FILE, path, "", now, text);
    free(now);
    free(path);
    return result;
}

void site_remember(struct site *site, enum change_kind kind, const char *name, const char *key,
                   const char *before, const char *after)
{
    struct change *old = changes_find(&site->saved, kind, name, key);

    if (old && install_same(old->before, before) && install_same(old->after, after))
        return;

    struct changes copy = {0}; /* the arguments may point into the entry that goes */
    changes_add(&copy, kind, name, key, before, after);
    changes_remove(&site->saved, kind, name, key);
    changes_add(&site->saved, kind, copy.v->name, copy.v->key, copy.v->before, copy.v->after);
    changes_free(&copy);
}

int site_need_program(const char *path, struct error *err)
{
    if (!guard_is_plain(path))
        return error_set(err, "%s: Grid Engine needs a path of letters, digits and _-+./", path);
    return access(path, X_OK) < 0 ? error_sys(err, errno, "%s", path) : 0;
}

double site_report_time(const struct geobject *conf)
{
    double seconds;

    if (!gevalue_number(geobject_get_or(conf, "load_report_time", ""), &seconds))
        return 0;
    return MIN(seconds, SITE_REPORT_TIME_MAX);
}

/* Only the record can tell of a PE whose procedures both go without the hook. */
static bool is_served(const struct site *site, size_t index)
{
    bool on_record = true;

    for (size_t i = 0; i < COUNT_OF(site_procedure_keys); i++) {
        const char *key = site_procedure_keys[i];
        const char *procedure = geobject_get_or(&site->pes[index], key, "");

        if (strstr(procedure, GESITE_HOOK_MARK))
            return true;
        on_record = on_record && gesite_user_prefix(procedure) &&
                    changes_find(&site->saved, CHANGE_PE_KEY, site->pe_names.v[index], key);
    }
    return on_record;
}

void site_sort_pes(const struct site *site, struct strv *hooked, struct strv *others)
{
    for (size_t i = 0; i < site->pe_names.count; i++)
        strv_add(is_served(site, i) ? hooked : others, site->pe_names.v[i]);
    strv_sort(hooked);
    strv_sort(others);
}

int site_pes_in_use(bool running, struct strv *pes, struct error *err)
{
    const char *start = running ? "<granted_pe name=\"" : "<requested_pe name=\"";
    const char *words[] = {"qstat", "-xml", "-g", GEXML_NO_GROUPING,      "-u",
                           "*",     "-r",   "-s", running ? "rs" : "prs", NULL};
    struct buf out = {0};
    struct buf name = {0};
    int result = gecell_ask(words, change_deadline(), &out, err);

    for (const char *at = buf_str(&out); gexml_next(&at, start, &name);)
        strv_add(pes, buf_str(&name));
    buf_free(&name);
    buf_free(&out);
    return result;
}

/* NULL where there is nothing to remember. */
static char *format_record(const struct site *site)
{
    struct strv hooked = {0};
    struct strv others = {0};

    site_sort_pes(site, &hooked, &others);

    char *text = site->saved.count ? record_format(&site->saved, &hooked, &others) : NULL;
    strv_free(&hooked);
    strv_free(&others);
    return text;
}

bool site_record_is_current(const struct site *site)
{
    char *text = format_record(site);
    bool same = install_same(text, site->record);

    free(text);
    return same;
}

/* It stands for as long as the record holds anything else. */
static void plan_pointer(struct site *site)
{
    const struct change *old = changes_find(&site->saved, CHANGE_CONF_KEY, "global", POINTER_KEY);
    const char *now = geobject_get_or(&site->global, POINTER_KEY, "none");
    char *usual = usual_state_dir();
    char *own = guard_list_without(now, POINTER);
    bool wanted = site->saved.count > (old != NULL) && strcmp(site->dir, usual) != 0;

    if (wanted && !own) {
        char *word = xasprintf(POINTER "%s", site->dir);
        char *value = guard_list_with(now, word);

        site_remember(site, CHANGE_CONF_KEY, "global", POINTER_KEY, now, value);
        site_set_conf(site, POINTER_KEY, value);
        free(value);
        free(word);
    } else if (!wanted) {
        if (own)
            site_set_conf(site, POINTER_KEY,
                          old && install_same(now, old->after) ? old->before : own);
        changes_remove(&site->saved, CHANGE_CONF_KEY, "global", POINTER_KEY);
    }
    free(own);
    free(usual);
}

int site_plan_record(struct site *site, bool first, struct error *err)
{
    plan_pointer(site);

    size_t count = site->plan.count;
    char *text = format_record(site);
    int result = site_set_file(site, GESITE_RECORD, text, err);

    if (first && site->plan.count > count) {
        struct change record = site->plan.v[count];

        memmove(site->plan.v + 1, site->plan.v, count * sizeof record);
        site->plan.v[0] = record;
    }
    free(text);
    return result;
}

int site_commit(struct site *site, struct error *err)
{
    changes_print(&site->plan);
    if (!site->options->dry_run && changes_apply(&site->plan, err) < 0)
        return -1;
    site->committed += site->plan.count;
    changes_free(&site->plan);
    return 0;
}

void site_sum_up(const struct site *site)
{
    for (size_t i = 0; i < site->notes.count; i++)
        printf("Note: %s\n", site->notes.v[i]);
    install_sum_up(site->committed, site->options->dry_run);
}
