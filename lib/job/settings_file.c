/* Reading qtether.conf. Only a program that calls into this file links libconfig. */
#include "lib/job/settings.h"

#include <errno.h>
#include <fnmatch.h>
#include <libconfig.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"

#define END_MARK "end-of-the-file"

enum {
    FILE_MAX = 1 << 20
};

struct settings_reading {
    const char *path;
    const char *text;
    struct settings *into;
    struct strv *origins;
    struct error *err;
};

static int blame(const struct settings_reading *r, const config_setting_t *at)
{
    return error_prefix(r->err, "%s:%u", r->path, config_setting_source_line(at));
}

static const char *find_line(const char *text, unsigned number)
{
    for (const char *end; number > 1 && (end = strchr(text, '\n')); number--)
        text = end + 1;
    return text;
}

/* libconfig silently wraps a number of more than 32 bits, so look at how it was written. */
static bool is_written_too_long(const struct settings_reading *r, const config_setting_t *at)
{
    const char *name = config_setting_name(at);
    const char *p = strstr(find_line(r->text, config_setting_source_line(at)), name);

    if (!p)
        return false;
    p += strlen(name);
    return strspn(p + strspn(p, " \t\r\n=:+-"), "0123456789abcdefABCDEFxX") > 9;
}

/* The text form of a value of the right type, or NULL with the type that was expected. */
static const char *value_of(const struct settings_reading *r, const config_setting_t *at,
                            enum setting_form form, char number[static 24], const char **expected)
{
    int type = config_setting_type(at);

    switch (form) {
    case SETTING_NUMBER:
        *expected = "a whole number without quotes, of at most 9 digits";
        if ((type != CONFIG_TYPE_INT && type != CONFIG_TYPE_INT64) || is_written_too_long(r, at))
            return NULL;
        snprintf(number, 24, "%lld", config_setting_get_int64(at));
        return number;
    case SETTING_BOOLEAN:
        *expected = "true or false, without quotes";
        if (type != CONFIG_TYPE_BOOL)
            return NULL;
        return config_setting_get_bool(at) ? "true" : "false";
    case SETTING_STRING:
        *expected = "a string in double quotes, with its unit if it is a duration";
        return config_setting_get_string(at);
    default:
        return ""; /* settings_set() names the nearest key */
    }
}

static int apply_key(const struct settings_reading *r, const char *group,
                     const config_setting_t *at)
{
    char key[128];
    char number[24];
    const char *expected = "";

    snprintf(key, sizeof key, "%s%s%s", group, *group ? "." : "", config_setting_name(at));

    const char *value = value_of(r, at, settings_form(key), number, &expected);
    if (!value)
        error_set(r->err, "%s: expected %s", key, expected);
    if (!value || settings_set(r->into, key, value, r->err) < 0)
        return blame(r, at);
    if (r->origins) {
        char *where = xasprintf("%s:%u", r->path, config_setting_source_line(at));

        if (settings_is_locked(r->into, key))
            snprintf(key + strlen(key), sizeof key - strlen(key), SETTING_IGNORED);
        strv_set(r->origins, key, where);
        free(where);
    }
    return 0;
}

/* Applies each group of keys in PARENT, apart from its members in EXCEPT. */
static int apply_groups(const struct settings_reading *r, const config_setting_t *parent,
                        const config_setting_t *const except[2])
{
    const config_setting_t *group;
    const config_setting_t *key;

    for (unsigned i = 0; (group = config_setting_get_elem(parent, i)); i++) {
        if (group == except[0] || group == except[1])
            continue;
        if (!config_setting_is_group(group))
            return apply_key(r, "", group);
        for (unsigned k = 0; (key = config_setting_get_elem(group, k)); k++)
            if (apply_key(r, config_setting_name(group), key) < 0)
                return -1;
    }
    return 0;
}

/* Overrides for other PEs are checked too, so that a mistake shows whichever PE is asked about. */
static int apply_overrides(const struct settings_reading *r, const config_setting_t *list,
                           const char *pe)
{
    static const char form[] = "expected overrides = ( { pe = \"NAME\"; GROUP = { ... }; }, ... );";
    struct settings unused = *r->into;
    struct settings_reading check = {r->path, r->text, &unused, NULL, r->err};
    const config_setting_t *entry;

    if (!config_setting_is_list(list)) {
        error_set(r->err, "%s", form);
        return blame(r, list);
    }
    for (unsigned i = 0; (entry = config_setting_get_elem(list, i)); i++) {
        const char *pattern;

        if (!config_setting_lookup_string(entry, "pe", &pattern)) {
            error_set(r->err, "%s", form);
            return blame(r, entry);
        }

        const config_setting_t *except[2] = {config_setting_get_member(entry, "pe")};
        if (apply_groups(pe && !fnmatch(pattern, pe, 0) ? r : &check, entry, except) < 0)
            return -1;
    }
    return 0;
}

/* After the rest of its file, whose values are the ones to keep. */
static int apply_locks(const struct settings_reading *r, const config_setting_t *list)
{
    bool sound = config_setting_is_array(list) || config_setting_is_list(list);

    for (int i = 0; sound && i < config_setting_length(list); i++) {
        const char *key = config_setting_get_string_elem(list, i);

        sound = key != NULL;
        if (key && settings_lock(r->into, key, r->err) < 0)
            return blame(r, list);
    }
    if (sound)
        return 0;
    error_set(r->err, "expected locked = [ \"GROUP.KEY\", ... ];");
    return blame(r, list);
}

static int syntax_error(const struct settings_reading *r, const config_t *config)
{
    const char *line = find_line(r->text, (unsigned)config_error_line(config));

    line += strspn(line, " \t");
    if (!*line) {
        unsigned last = 0;

        for (const char *p = r->text; p + 2 < line; p++)
            last += *p == '\n';
        return error_set(r->err, "%s:%u: syntax error at the end; a brace or a quote is not closed",
                         r->path, last + 1);
    }
    return error_set(r->err, "%s:%d: %s at '%.*s'; expected GROUP = { KEY = \"VALUE\"; };", r->path,
                     config_error_line(config), config_error_text(config),
                     (int)MIN(strcspn(line, "\r\n"), 60), line);
}

/* libconfig would read the named file with no bound, and exits if that fails. */
static int refuse_includes(const struct settings_reading *r)
{
    unsigned number = 1;

    for (const char *line = r->text; *line; line = strchr(line, '\n') + 1, number++)
        if (text_starts_with(line + strspn(line, " \t"), "@include"))
            return error_set(r->err, "%s:%u: @include is not supported", r->path, number);
    return 0;
}

static int unclosed(const struct settings_reading *r)
{
    const char *opening = strrchr(r->text, '"');
    unsigned line = 1;

    for (const char *p = r->text; (p = strstr(p, "/*")); p++)
        opening = p;
    for (const char *p = r->text; opening && p < opening; p++)
        line += *p == '\n';
    return error_set(r->err, "%s:%u: a comment or a string is not closed", r->path, line);
}

/* libconfig lets an open comment swallow the rest of the file, so see that a last key arrives. */
static int apply_text(const struct settings_reading *r, const char *pe)
{
    char *marked = xasprintf("%s" END_MARK " = 1;\n", r->text);
    config_t config;
    int result;

    config_init(&config);
    if (!config_read_string(&config, marked)) {
        result = syntax_error(r, &config);
    } else if (!config_setting_remove(config_root_setting(&config), END_MARK)) {
        result = unclosed(r);
    } else {
        const config_setting_t *overrides = config_lookup(&config, "overrides");
        const config_setting_t *locks = config_lookup(&config, "locked");
        const config_setting_t *except[2] = {overrides, locks};

        result = apply_groups(r, config_root_setting(&config), except);
        if (result == 0 && overrides)
            result = apply_overrides(r, overrides, pe);
        if (result == 0 && locks)
            result = apply_locks(r, locks);
    }
    config_destroy(&config);
    free(marked);
    return result;
}

int settings_apply_file(struct settings *s, const char *path, const char *pe, struct strv *origins,
                        struct error *err)
{
    struct settings changed = *s;
    struct buf file = {0};
    int result = io_read_file(path, FILE_MAX, &file, err);

    buf_add(&file, "\n", 1); /* libconfig 1.5 needs one after a comment */
    for (size_t i = 0; i + 1 < file.len; i++)
        if (file.data[i] == '\r' && file.data[i + 1] != '\n')
            file.data[i] = '\n'; /* or the first comment would never end */

    struct settings_reading r = {path, text_skip_bom(buf_str(&file)), &changed, origins, err};
    if (result == 0 && strlen(file.data) != file.len)
        result = error_set(err, "%s:1: holds NUL bytes; save it as UTF-8", path);
    if (result == 0 && (refuse_includes(&r) < 0 || apply_text(&r, pe) < 0))
        result = -1;
    if (result == 0 && changed.link_heartbeat >= changed.link_silence)
        result = error_set(err, "%s: link.heartbeat must be shorter than link.silence", path);
    if (result == 0 && changed.link_confine && !strchr(changed.link_subnets, '/'))
        result = error_set(err, "%s: link.confine needs link.subnets", path);
    if (result == 0)
        *s = changed;
    else
        text_make_printable(err->text, strlen(err->text));
    buf_free(&file);
    return result;
}

static int apply_if_present(struct settings *s, const char *path, const char *pe,
                            struct strv *origins, struct error *err)
{
    if (settings_apply_file(s, path, pe, origins, err) == 0)
        return 0;
    return err->errnum == ENOENT || err->errnum == ENOTDIR ? 0 : -1;
}

int settings_load_site(struct settings *s, struct error *err)
{
    settings_defaults(s);
    return apply_if_present(s, PATH_SITE_SETTINGS, NULL, NULL, err);
}

int settings_load_traced(struct settings *s, const char *pe, struct strv *origins,
                         struct error *err)
{
    const char *home = getenv("HOME");
    const char *named = getenv("QTETHER_CONFIG");

    settings_defaults(s);

    int result = apply_if_present(s, PATH_SITE_SETTINGS, pe, origins, err);
    if (result == 0 && home && *home) {
        char *path = xasprintf("%s/.config/qtether/qtether.conf", home);

        result = apply_if_present(s, path, pe, origins, err);
        free(path);
    }
    if (result == 0 && named && *named)
        result = settings_apply_file(s, named, pe, origins, err);
    return result;
}

int settings_load(struct settings *s, const char *pe, struct error *err)
{
    return settings_load_traced(s, pe, NULL, err);
}
