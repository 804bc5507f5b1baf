/* Putting the rsh pair in and taking it out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

enum {
    SETTLE_MARGIN_S = 5
};

static const char *const keys[] = {"rsh_command", "rsh_daemon"};
static const char *const programs[] = {PATH_RSH_COMMAND, PATH_RSH_DAEMON, PATH_RSH_SESSION};

static int check_programs(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (site_need_program(programs[i], err) < 0)
            return error_prefix(err, "--rsh needs a qtether that was built with libmunge");
    if (ask((char *[]){"munge", "--no-input", NULL}, NULL, change_deadline(), NULL, err) < 0)
        return error_prefix(err, "--rsh needs a running munged on every host");
    return 0;
}

/* An install that only brings the pair up to date must go on to its other changes. */
static int check_release(struct site *site, bool installed, struct error *err)
{
    if (gecell_shields_rsh_daemon(change_deadline(), err) == 0)
        return 0;
    if (!installed && !site->options->force)
        return error_prefix(err, "--rsh is refused without --force");
    strv_addf(&site->notes, "%s. 'qtether uninstall gridengine --rsh' takes the pair out.",
              err->text);
    return 0;
}

/* Notes the hosts that override the pair if TELL, and finds the longest load_report_time. */
static int read_host_configurations(struct site *site, bool tell, double *longest,
                                    struct error *err)
{
    struct strv hosts = {0};
    int result = gecell_names("-sconfl", change_deadline(), &hosts, err);

    *longest = site_report_time(&site->global);
    for (size_t i = 0; result == 0 && i < hosts.count; i++) {
        struct geobject conf = {0};

        result = gecell_object("-sconf", hosts.v[i], change_deadline(), &conf, err);
        *longest = MAX(*longest, site_report_time(&conf));
        for (size_t k = 0; tell && k < COUNT_OF(keys); k++)
            if (geobject_get(&conf, keys[k]))
                strv_addf(&site->notes,
                          "host %s overrides %s with '%s', which cannot talk to the pair. Remove "
                          "that line with 'qconf -mconf %s'.",
                          hosts.v[i], keys[k], geobject_get(&conf, keys[k]), hosts.v[i]);
        geobject_free(&conf);
    }
    strv_free(&hosts);
    return result;
}

/* An execd learns of a new pair at its next load report. Starters hold back until then. */
static void announce_switch(struct site *site, double report_seconds)
{
    const char *now = geobject_get_or(&site->global, "execd_params", "none");
    char *own = guard_list_without(now, GESITE_SETTLES);
    char *word = xasprintf(GESITE_SETTLES "%lld",
                           (long long)time(NULL) + (long long)report_seconds + SETTLE_MARGIN_S);
    char *value = guard_list_with(own ? own : now, word);

    if (!own)
        site_remember(site, CHANGE_CONF_KEY, "global", "execd_params", now, value);
    site_set_conf(site, "execd_params", value);
    free(value);
    free(word);
    free(own);
}

/* A job is given rsh_command when it starts, and is killed if that meets another kind of daemon. */
static int count_jobs_at_risk(const struct site *site, size_t *count, struct error *err)
{
    struct strv pes = {0};
    int result = site->options->force ? 0 : site_pes_in_use(true, &pes, err);

    *count = 0;
    for (size_t i = 0; i < pes.count; i++) {
        const struct geobject *pe = site_pe(site, pes.v[i]);

        *count += !pe || gevalue_is_true(geobject_get(pe, "control_slaves"));
    }
    strv_free(&pes);
    return result;
}

static bool is_ours(const struct site *site, const char *key)
{
    char *own = guard_rsh_site(geobject_get_or(&site->global, key, ""));
    bool ours = own != NULL;

    free(own);
    return ours;
}

static void install_one(struct site *site, const char *key, const char *program)
{
    const char *now = geobject_get(&site->global, key);
    char *own = guard_rsh_site(now ? now : "");
    char *value = guard_rsh(program, own ? own : now);

    if (!own)
        site_remember(site, CHANGE_CONF_KEY, "global", key, now, value);
    site_set_conf(site, key, value);
    free(value);
    free(own);
}

int site_install_rsh(struct site *site, struct error *err)
{
    bool installed = is_ours(site, keys[0]) && is_ours(site, keys[1]);
    double report_seconds;
    size_t jobs = 0;

    if (!site->options->rsh && !installed)
        return 0;
    if ((site->options->rsh && check_programs(err) < 0) ||
        check_release(site, installed, err) < 0 ||
        read_host_configurations(site, site->options->rsh, &report_seconds, err) < 0 ||
        (!installed && count_jobs_at_risk(site, &jobs, err) < 0))
        return -1;
    if (jobs)
        return error_set(err,
                         "running parallel jobs (%zu) would be killed at their next qrsh -inherit; "
                         "add --rsh when they have ended, or give --force",
                         jobs);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        install_one(site, keys[i], programs[i]);
    if (installed)
        return 0;
    announce_switch(site, report_seconds);
    strv_add(&site->notes, "without ssh, 'qrsh COMMAND' has no X11 forwarding. Where sshd ran "
                           "it, its account checks and PAM session are kept. qlogin, and qrsh with "
                           "no command, stay as they are.");
    strv_add(&site->notes,
             "every submit and execution host needs qtether, and munged with the same "
             "key. Only this host was checked; 'qtether doctor' tests the rest.");
    return 0;
}

static void uninstall_one(struct site *site, const char *key)
{
    const struct change *saved = changes_find(&site->saved, CHANGE_CONF_KEY, "global", key);
    char *own = guard_rsh_site(geobject_get_or(&site->global, key, ""));

    if (own)
        site_set_conf(site, key, saved && *own != '/' ? saved->before : own);
    changes_remove(&site->saved, CHANGE_CONF_KEY, "global", key);
    free(own);
}

int site_uninstall_rsh(struct site *site, struct error *err)
{
    bool installed = is_ours(site, keys[0]) || is_ours(site, keys[1]);
    double report_seconds = 0;
    size_t jobs = 0;

    if (installed && (count_jobs_at_risk(site, &jobs, err) < 0 ||
                      read_host_configurations(site, false, &report_seconds, err) < 0))
        return -1;
    if (jobs) {
        strv_addf(&site->notes,
                  "the rsh pair stays, since running parallel jobs (%zu) would be killed at their "
                  "next qrsh -inherit. Run this again when they have ended, or give --force.",
                  jobs);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        uninstall_one(site, keys[i]);
    if (installed)
        announce_switch(site, report_seconds);
    site->rsh_gone = true;
    return 0;
}

static void wait_until_settled(const char *params)
{
    const char *word = strstr(params, GESITE_SETTLES);
    long long wait = word ? strtoll(word + strlen(GESITE_SETTLES), NULL, 10) - time(NULL) : 0;

    if (wait > 0) {
        printf("Waiting %lld s, until every execd has dropped the rsh pair.\n", wait);
        sleep((unsigned)MIN(wait, SITE_REPORT_TIME_MAX + SETTLE_MARGIN_S));
    }
}

int site_settle_rsh(struct site *site, struct error *err)
{
    static const char key[] = "execd_params";

    if (!site->rsh_gone)
        return 0;
    if (!site->options->dry_run) {
        wait_until_settled(geobject_get_or(&site->global, key, ""));
        geobject_free(&site->global);
        if (gecell_object("-sconf", "global", change_deadline(), &site->global, err) < 0)
            return -1;
    }

    const struct change *saved = changes_find(&site->saved, CHANGE_CONF_KEY, "global", key);
    char *own = guard_list_without(geobject_get_or(&site->global, key, ""), GESITE_SETTLES);
    if (own) {
        bool as_before = saved && gevalue_is_none(own) && gevalue_is_none(saved->before);

        site_set_conf(site, key, as_before ? saved->before : own);
    }
    free(own);
    changes_remove(&site->saved, CHANGE_CONF_KEY, "global", key);
    return 0;
}
