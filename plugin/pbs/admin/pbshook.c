#include "plugin/pbs/admin/pbshook.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/json.h"
#include "lib/util/text.h"
#include "plugin/common/mpienv.h"

#define PLACEHOLDER "\"@SITE@\""
#define SCRIPT_START "\"\"\"qtether's PBS hook."

enum {
    SCRIPT_MAX = 1 << 20
};

static const struct {
    const char *name;
    const char *wanted; /* NULL where the site may choose */
    bool is_default;
} attributes[PBSHOOK_ATTRIBUTES] = {
    [PBSHOOK_USER] = {"user", "pbsadmin", true},
    [PBSHOOK_FAIL_ACTION] = {"fail_action", "none", true},
    [PBSHOOK_ALARM] = {"alarm", "30", true}, /* or longer: PBS rejects the job when it runs out */
    [PBSHOOK_ORDER] = {"order", NULL, false},
    [PBSHOOK_DEBUG] = {"debug", NULL, false},
    [PBSHOOK_EVENT] = {"event", "execjob_begin", false},
    [PBSHOOK_ENABLED] = {"enabled", "true", false},
};

const char *pbshook_attribute_name(enum pbshook_attribute attribute)
{
    return attributes[attribute].name;
}

/* From what "list hook" printed, or NULL. A long value goes on in lines that start with a tab. */
static char *listed_value(const char *listing, const char *name)
{
    char *label = xasprintf(" %s = ", name);
    const char *found = strstr(listing, label);
    struct buf value = {0};

    for (const char *p = found ? found + strlen(label) : ""; *p; p++) {
        if (*p == '\n' && p[1] != '\t')
            break;
        if (*p != '\n' && *p != '\t')
            buf_add(&value, p, 1);
    }

    char *copy = found ? xstrdup(buf_str(&value)) : NULL;
    buf_free(&value);
    free(label);
    return copy;
}

static void take_attributes(struct pbshook *hook, const char *listing)
{
    for (int i = 0; i < PBSHOOK_ATTRIBUTES; i++)
        hook->attributes[i] = listed_value(listing, attributes[i].name);
}

int pbshook_read(struct pbshook *hook, uint64_t deadline, struct error *err)
{
    struct buf listing = {0};
    struct buf script = {0};
    int result = pbs_qmgr("list " PBSHOOK_OBJECT, deadline, &listing, err);

    if (result == 0) {
        result = pbs_qmgr("export " PBSHOOK_SCRIPT, deadline, &script, err);
        hook->script = xstrdup(buf_str(&script));
        take_attributes(hook, buf_str(&listing));
    } else if (strstr(err->text, "hook not found")) {
        result = 0;
    } else if (strstr(err->text, "unauthorized")) {
        error_prefix(err, "only root on the PBS server's host may see or change hooks");
        err->errnum = EPERM;
    }
    buf_free(&listing);
    buf_free(&script);
    return result < 0 ? -1 : pbs_hook_marked(deadline, &hook->marked, err);
}

bool pbshook_is_foreign(const struct pbshook *hook)
{
    return hook->script && *hook->script && !text_starts_with(hook->script, SCRIPT_START);
}

bool pbshook_runs_for_jobs(const struct pbshook *hook)
{
    const char *events = hook->attributes[PBSHOOK_EVENT];
    const char *enabled = hook->attributes[PBSHOOK_ENABLED];

    return events && enabled && !strcmp(enabled, "true") &&
           (strstr(events, "execjob_") || strstr(events, "exechost_periodic"));
}

int pbshook_site_has_one(uint64_t deadline, bool *found, struct error *err)
{
    struct buf listing = {0};
    int result = pbs_qmgr("list hook", deadline, &listing, err);

    *found = false;
    for (char *next, *one = buf_str(&listing); one; one = next) {
        struct pbshook hook = {0};

        next = strstr(one, "\nHook ");
        if (next)
            *next++ = '\0';
        take_attributes(&hook, one);
        *found |=
            pbshook_runs_for_jobs(&hook) && !text_starts_with(one, "Hook " PBS_HOOK_NAME "\n");
        pbshook_free(&hook);
    }
    buf_free(&listing);
    return result;
}

/* A Python string that holds JSON. In ASCII, JSON's form of a string is also Python's. */
static char *site_literal(void)
{
    json_t *callers = xcheck(json_array());
    const struct mpienv_variable *v;

    for (size_t i = 0; (v = mpienv_caller(i)); i++) {
        json_t *caller = xcheck(json_object());

        for (; v->name; v++)
            json_object_set_new(caller, v->name, v->value ? json_text(v->value) : json_null());
        json_array_append_new(callers, caller);
    }

    json_t *site = xcheck(json_pack("{soso}", "rsh", json_text(PATH_RSH), "callers", callers));
    char *text = xcheck(json_dumps(site, JSON_ENSURE_ASCII | JSON_SORT_KEYS));
    json_t *string = json_text(text);
    char *literal = xcheck(json_dumps(string, JSON_ENCODE_ANY));

    json_decref(string);
    free(text);
    json_decref(site);
    return literal;
}

static char *make_script(struct error *err)
{
    struct buf template = {0};
    char *script = NULL;

    if (io_read_file(PBSHOOK_TEMPLATE, SCRIPT_MAX, &template, err) == 0) {
        const char *text = buf_str(&template);
        const char *gap = strstr(text, PLACEHOLDER);
        char *site = site_literal();

        if (gap)
            script =
                xasprintf("%.*s%s%s", (int)(gap - text), text, site, gap + strlen(PLACEHOLDER));
        else
            error_set(err, PBSHOOK_TEMPLATE " is damaged: it lacks " PLACEHOLDER);
        free(site);
    }
    buf_free(&template);
    return script;
}

static const char *goal_value(enum pbshook_attribute attribute, const char *now)
{
    const char *wanted = attributes[attribute].wanted;

    if (!now)
        return attributes[attribute].is_default ? NULL : wanted;
    if (!wanted || (attribute == PBSHOOK_ALARM && strtol(now, NULL, 10) > strtol(wanted, NULL, 10)))
        return now;
    return wanted;
}

int pbshook_goal(const struct pbshook *now, struct pbshook *goal, struct error *err)
{
    for (int i = 0; i < PBSHOOK_ATTRIBUTES; i++) {
        const char *value = goal_value(i, now->attributes[i]);

        goal->attributes[i] = value ? xstrdup(value) : NULL;
    }
    goal->marked = true;
    goal->script = make_script(err);
    return goal->script ? 0 : -1;
}

void pbshook_free(struct pbshook *hook)
{
    free(hook->script);
    for (int i = 0; i < PBSHOOK_ATTRIBUTES; i++)
        free(hook->attributes[i]);
}
