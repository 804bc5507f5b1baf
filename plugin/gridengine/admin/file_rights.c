/* With whose rights Grid Engine runs each of our files, and so who may own it. */
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "plugin/common/file_trust.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"

/* Root for "none", which is no user. */
static uid_t admin_user(void)
{
    char *name = gecell_bootstrap("admin_user");
    const struct passwd *user = getpwnam(name);

    free(name);
    return user ? user->pw_uid : 0;
}

static bool jsv_runs_as_root(const struct site *site, uid_t admin)
{
    const char *url = geobject_get_or(&site->global, "jsv_url", "");
    const char *path = site_jsv_path(url);

    if (path == url || path[-1] != '@')
        return admin == 0;

    const char *colon = memchr(url, ':', (size_t)(path - url));
    const char *start = colon ? colon + 1 : url;
    char *name = xstrndup(start, (size_t)(path - start) - 1);
    const struct passwd *user = getpwnam(name);

    free(name);
    return user && user->pw_uid == 0;
}

static int check_roots_own(const char *const *paths, const char *what, struct error *err)
{
    for (; *paths; paths++)
        if (trust_path(*paths, 0, false, err) < 0)
            return error_prefix(err, "root runs %s", what);
    return 0;
}

/* A manager can have any JSV run anyway, and qmaster takes no changes from others. */
static bool is_manager(uid_t uid)
{
    struct strv managers = {0};
    struct error ignored;

    if (uid == geteuid())
        return true;
    gecell_names("-sm", change_deadline(), &managers, &ignored);

    const struct passwd *user = getpwuid(uid);
    bool found = user && strv_has(&managers, user->pw_name);
    strv_free(&managers);
    return found;
}

/* A dry run has not made the directory. */
static int check_relay(const struct site *site, uid_t admin, bool as_root, struct error *err)
{
    const char *relay = site_jsv_path(geobject_get_or(&site->global, "jsv_url", ""));
    struct stat dir;

    if (!site_has_relay(site) || trust_path(relay, as_root ? 0 : admin, false, err) == 0 ||
        err->errnum == ENOENT)
        return 0;
    if (!as_root && stat(site->dir, &dir) == 0 && dir.st_uid != 0 && is_manager(dir.st_uid) &&
        trust_path(relay, dir.st_uid, false, err) == 0)
        return 0;
    return error_prefix(err, "%s runs the JSV (--state-dir names another place for it)",
                        as_root ? "root" : "qmaster");
}

int site_check_rights(const struct site *site, struct error *err)
{
    static const char *const pair[] = {PATH_RSH_DAEMON, NULL};
    static const char *const sensor[] = {PATH_SENSOR, PATH_SITE_SETTINGS, NULL};
    static const char *const jsv[] = {PATH_JSV, PATH_JSV_RELAY, NULL};
    const struct geobject *conf = &site->global;
    uid_t admin = admin_user();

    if (trust_installation(admin, err) < 0)
        return error_prefix(err, "every user's jobs run qtether's programs");
    if (strstr(geobject_get_or(conf, "rsh_daemon", ""), GESITE_PAIR_MARK) &&
        check_roots_own(pair, "the rsh pair's daemon", err) < 0)
        return -1;
    if (strstr(geobject_get_or(conf, "load_sensor", ""), GESITE_SENSOR_MARK) &&
        check_roots_own(sensor, "the load sensor", err) < 0)
        return -1;

    bool as_root = jsv_runs_as_root(site, admin);
    if (as_root && check_roots_own(jsv, "the JSV", err) < 0)
        return -1;
    return check_relay(site, admin, as_root, err);
}
