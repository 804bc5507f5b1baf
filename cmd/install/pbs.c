/* qtether install|uninstall pbs: one hook, and the resource that shows users that it is there. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/install/change.h"
#include "cmd/install/install.h"
#include "cmd/install/trust.h"
#include "lib/base/clock.h"
#include "lib/base/io.h"
#include "lib/base/json.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/sched/mpienv.h"
#include "lib/sched/pbs.h"
#include "lib/sched/torque.h"

#define HOOK "hook " PBS_HOOK_NAME
#define MARK "resource " PBS_HOOK_MARK
#define SCRIPT HOOK " application/x-python default"
#define TEMPLATE PKGDATADIR "/pbs_hook.py"
#define PLACEHOLDER "\"@SITE@\""
#define SCRIPT_START "\"\"\"qtether's PBS hook."

enum {
    QMGR_MS = 60000,
    SCRIPT_MAX = 1 << 20
};

/* All that we change. The strings are NULL where there is no hook. */
struct state {
    char *script, *event, *enabled;
    bool marked;
};

static void state_free(struct state *s)
{
    free(s->script);
    free(s->event);
    free(s->enabled);
}

static int qmgr(const char *request, struct buf *out, struct error *err)
{
    return pbs_ask((const char *[]){"qmgr", "-c", request, NULL}, clock_ms() + QMGR_MS, out, err);
}

/* From what "list hook" printed. A long value goes on in lines that start with a tab. */
static char *attribute(const char *listing, const char *label)
{
    const char *found = strstr(listing, label);
    struct buf value = {0};

    for (const char *p = found ? found + strlen(label) : ""; *p; p++) {
        if (*p == '\n' && p[1] != '\t')
            break;
        if (*p != '\n' && *p != '\t')
            buf_add(&value, p, 1);
    }

    char *copy = xstrdup(buf_str(&value));
    buf_free(&value);
    return copy;
}

static int read_hook(struct state *s, struct error *err)
{
    struct buf listing = {0};
    struct buf script = {0};
    int result = qmgr("list " HOOK, &listing, err);

    if (result == 0) {
        result = qmgr("export " SCRIPT, &script, err);
        s->script = xstrdup(buf_str(&script));
        s->event = attribute(buf_str(&listing), " event = ");
        s->enabled = attribute(buf_str(&listing), " enabled = ");
    } else if (strstr(err->text, "hook not found")) {
        result = 0;
    } else if (strstr(err->text, "unauthorized")) {
        error_prefix(err, "only root on the PBS server's host may change hooks");
    }
    buf_free(&listing);
    buf_free(&script);
    return result;
}

static int read_state(struct state *s, struct error *err)
{
    if (read_hook(s, err) < 0)
        return -1;
    if (s->script && *s->script && !text_starts_with(s->script, SCRIPT_START))
        return error_set(err, "a hook named " PBS_HOOK_NAME " exists and is not ours; rename it");
    return pbs_hook_marked(clock_ms() + QMGR_MS, &s->marked, err);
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

    if (io_read_file(TEMPLATE, SCRIPT_MAX, &template, err) == 0) {
        const char *text = buf_str(&template);
        const char *gap = strstr(text, PLACEHOLDER);
        char *site = site_literal();

        if (gap)
            script =
                xasprintf("%.*s%s%s", (int)(gap - text), text, site, gap + strlen(PLACEHOLDER));
        else
            error_set(err, TEMPLATE " is damaged: it lacks " PLACEHOLDER);
        free(site);
    }
    buf_free(&template);
    return script;
}

/* Not in TMPDIR: qmgr cannot read every path. */
static int import_script(const char *script, struct error *err)
{
    char path[] = "/tmp/qtether-hook.XXXXXX";
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return error_sys(err, errno, "make a file in /tmp");

    char *request = xasprintf("import " SCRIPT " %s", path);
    int result = io_write_all(fd, script, strlen(script)) < 0
                     ? error_sys(err, errno, "write %s", path)
                     : qmgr(request, NULL, err);
    close(fd);
    unlink(path);
    free(request);
    return result;
}

static int set_attribute(const char *name, const char *value, struct error *err)
{
    char *request = xasprintf("set " HOOK " %s=\"%s\"", name, strcmp(value, "\"\"") ? value : "");
    int result = qmgr(request, NULL, err);

    free(request);
    return result;
}

/* A new hook stays disabled until it is whole, and the mark never stands without it. */
static int apply(const struct state *now, const struct state *goal, struct error *err)
{
    if (now->marked && !goal->marked && qmgr("delete " MARK, NULL, err) < 0)
        return -1;
    if (!goal->script && now->script && qmgr("delete " HOOK, NULL, err) < 0)
        return -1;
    if (goal->script &&
        ((!now->script && qmgr("create " HOOK " enabled=false", NULL, err) < 0) ||
         (!change_same(now->script, goal->script) && import_script(goal->script, err) < 0) ||
         (!change_same(now->event, goal->event) && set_attribute("event", goal->event, err) < 0) ||
         (!change_same(now->enabled, goal->enabled) &&
          set_attribute("enabled", goal->enabled, err) < 0)))
        return -1;
    if (goal->marked && !now->marked)
        return qmgr("create " MARK " type=boolean", NULL, err);
    return 0;
}

static void undo(const struct state *before, struct error *err)
{
    struct error cause = *err;
    struct error second;
    struct state now = {0};

    if (read_state(&now, &second) == 0 && apply(&now, before, &second) == 0)
        error_set(err, "%s; every change was undone", cause.text);
    else
        error_set(err, "%s; undoing failed too (%s), so run 'qtether uninstall pbs'", cause.text,
                  second.text);
    state_free(&now);
}

static unsigned print_change(const char *what, const char *before, const char *after)
{
    if (change_same(before, after))
        return 0;
    printf("%s\n  before: %s\n  after:  %s\n", what, before ? before : "(absent)",
           after ? after : "(absent)");
    return 1;
}

static unsigned print_changes(const struct state *now, const struct state *goal)
{
    const char *another = !change_same(now->script, goal->script) && goal->script
                              ? "(another version of it)"
                              : TEMPLATE;
    unsigned count =
        print_change(HOOK ": script", now->script ? another : NULL, goal->script ? TEMPLATE : NULL);

    count += print_change(HOOK ": event", now->event, goal->event);
    count += print_change(HOOK ": enabled", now->enabled, goal->enabled);
    return count + print_change(MARK, now->marked ? "type = boolean" : NULL,
                                goal->marked ? "type = boolean" : NULL);
}

/* The steps are few and quick, so a signal waits until they are all made or all undone. */
static int apply_or_undo(const struct state *now, const struct state *goal, struct error *err)
{
    sigset_t held;
    sigset_t saved;

    sigfillset(&held);
    sigdelset(&held, SIGCHLD);
    sigprocmask(SIG_BLOCK, &held, &saved);

    int result = apply(now, goal, err);
    if (result < 0)
        undo(now, err);
    sigprocmask(SIG_SETMASK, &saved, NULL);
    return result;
}

static int reach(const struct state *goal, bool dry_run, struct error *err)
{
    struct state now = {0};
    int result = torque_refuse(err) < 0 ? -1 : read_state(&now, err);
    unsigned count = result == 0 ? print_changes(&now, goal) : 0;

    if (count && !dry_run)
        result = apply_or_undo(&now, goal, err);
    if (result == 0)
        changes_sum_up(count, dry_run);
    state_free(&now);
    return result;
}

int install_pbs(const struct install_options *options, struct error *err)
{
    /* PBS takes a hook from root alone, and says so itself to anyone else. */
    if (trust_installation(geteuid(), err) < 0 && install_refuse_unsafe(options, err) < 0)
        return -1;

    struct state goal = {make_script(err), xstrdup("execjob_begin"), xstrdup("true"), true};
    int result = goal.script ? reach(&goal, options->dry_run, err) : -1;

    state_free(&goal);
    return result;
}

int uninstall_pbs(const struct install_options *options, struct error *err)
{
    return reach(&(struct state){0}, options->dry_run, err);
}
