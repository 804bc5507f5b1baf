/* qtether install|uninstall pbs: one hook, and the resource that shows users that it is there. */
#include "plugin/pbs/admin/pbs_install.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "plugin/common/file_trust.h"
#include "plugin/pbs/admin/pbshook.h"
#include "plugin/pbs/pbs_flavour.h"

enum {
    QMGR_MS = 60000
};

static int qmgr(const char *request, struct error *err)
{
    return pbs_qmgr(request, clock_ms() + QMGR_MS, NULL, err);
}

static int read_state(struct pbshook *now, struct error *err)
{
    if (pbshook_read(now, clock_ms() + QMGR_MS, err) < 0)
        return -1;
    if (pbshook_is_foreign(now))
        return error_set(err, "a hook named " PBS_HOOK_NAME " exists and is not ours; export its "
                              "script to a hook of another name, and delete it");
    return 0;
}

/* Not in TMPDIR: qmgr cannot read every path. */
static int import_script(const char *script, struct error *err)
{
    char path[] = "/tmp/qtether-hook.XXXXXX";
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return error_sys(err, errno, "make a file in /tmp");

    char *request = xasprintf("import " PBSHOOK_SCRIPT " %s", path);
    int result = io_write_all(fd, script, strlen(script)) < 0
                     ? error_sys(err, errno, "write %s", path)
                     : qmgr(request, err);
    close(fd);
    unlink(path);
    free(request);
    return result;
}

static int set_attribute(const char *name, const char *value, struct error *err)
{
    char *request =
        xasprintf("set " PBSHOOK_OBJECT " %s=\"%s\"", name, strcmp(value, "\"\"") ? value : "");
    int result = qmgr(request, err);

    free(request);
    return result;
}

static int set_attributes(const struct pbshook *now, const struct pbshook *goal, bool undoing,
                          struct error *err)
{
    for (int step = 0; step < PBSHOOK_ATTRIBUTES; step++) {
        int i = undoing ? PBSHOOK_ATTRIBUTES - 1 - step : step;

        if (goal->attributes[i] && !install_same(now->attributes[i], goal->attributes[i]) &&
            set_attribute(pbshook_attribute_name(i), goal->attributes[i], err) < 0)
            return -1;
    }
    return 0;
}

/* A new hook stays disabled until it is whole, and the mark never stands without it. */
static int apply(const struct pbshook *now, const struct pbshook *goal, bool undoing,
                 struct error *err)
{
    if (now->marked && !goal->marked && qmgr("delete " PBSHOOK_MARK, err) < 0)
        return -1;
    if (!goal->script && now->script && qmgr("delete " PBSHOOK_OBJECT, err) < 0)
        return -1;
    if (goal->script &&
        ((!now->script && qmgr("create " PBSHOOK_OBJECT " enabled=false", err) < 0) ||
         (!install_same(now->script, goal->script) && import_script(goal->script, err) < 0) ||
         set_attributes(now, goal, undoing, err) < 0))
        return -1;
    if (goal->marked && !now->marked)
        return qmgr("create " PBSHOOK_MARK " type=boolean", err);
    return 0;
}

static void undo(const struct pbshook *before, struct error *err)
{
    struct error second;
    struct pbshook now = {0};
    bool undone = read_state(&now, &second) == 0 && apply(&now, before, true, &second) == 0;

    install_tell_undoing(err, undone ? NULL : &second, "pbs");
    pbshook_free(&now);
}

static unsigned print_change(const char *what, const char *before, const char *after)
{
    if (install_same(before, after))
        return 0;
    install_print_change(what, before, after);
    return 1;
}

static unsigned print_changes(const struct pbshook *now, const struct pbshook *goal)
{
    const char *another = !install_same(now->script, goal->script) && goal->script
                              ? "(another version of it)"
                              : PBSHOOK_TEMPLATE;
    unsigned count = print_change(PBSHOOK_OBJECT ": script", now->script ? another : NULL,
                                  goal->script ? PBSHOOK_TEMPLATE : NULL);

    for (int i = goal->script ? 0 : PBSHOOK_EVENT; i < PBSHOOK_ATTRIBUTES; i++) {
        char *what = xasprintf(PBSHOOK_OBJECT ": %s", pbshook_attribute_name(i));

        count += print_change(what, now->attributes[i], goal->attributes[i]);
        free(what);
    }
    return count + print_change(PBSHOOK_MARK, now->marked ? "type = boolean" : NULL,
                                goal->marked ? "type = boolean" : NULL);
}

/* The steps are few and quick, so a signal waits until they are all made or all undone. */
static int apply_or_undo(const struct pbshook *now, const struct pbshook *goal, struct error *err)
{
    sigset_t held;
    sigset_t saved;

    sigfillset(&held);
    sigdelset(&held, SIGCHLD);
    sigprocmask(SIG_BLOCK, &held, &saved);

    int result = apply(now, goal, false, err);
    if (result < 0)
        undo(now, err);
    sigprocmask(SIG_SETMASK, &saved, NULL);
    return result;
}

static int check_exposure(const struct pbshook *now, bool force, struct error *err)
{
    bool exposed;

    if (pbshook_site_has_one(clock_ms() + QMGR_MS, &exposed, err) < 0)
        return -1;
    if (exposed)
        return 0;
    if (!force && !pbshook_runs_for_jobs(now))
        return error_set(err, PBSHOOK_EXPOSURE ", and ours would be this site's first. 'qtether "
                                               "wrap' needs no hook; --force installs it even so");
    fputs("qtether: warning: " PBSHOOK_EXPOSURE ", and ours is this site's only one; 'qtether "
          "uninstall pbs' deletes it\n",
          stderr);
    return 0;
}

static int change_to(bool installed, const struct install_options *options, struct error *err)
{
    struct pbshook now = {0};
    struct pbshook goal = {0};
    const char *lacks = pbs_flavour_of_commands()->lacks;
    int result = lacks ? error_set(err, "%s; run, farm and wrap need nothing installed", lacks)
                       : read_state(&now, err);

    if (result == 0 && installed)
        result =
            check_exposure(&now, options->force, err) < 0 ? -1 : pbshook_goal(&now, &goal, err);

    unsigned count = result == 0 ? print_changes(&now, &goal) : 0;
    if (count && !options->dry_run)
        result = apply_or_undo(&now, &goal, err);
    if (result == 0)
        install_sum_up(count, options->dry_run);
    pbshook_free(&now);
    pbshook_free(&goal);
    return result;
}

int pbs_install(const struct install_options *options, struct error *err)
{
    /* PBS takes a hook from root alone, and says so itself to anyone else. */
    if (trust_installation(geteuid(), err) < 0 && install_refuse_unsafe(options, err) < 0)
        return -1;
    return change_to(true, options, err);
}

int pbs_uninstall(const struct install_options *options, struct error *err)
{
    return change_to(false, options, err);
}
