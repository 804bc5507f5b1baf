/* Putting the server JSV in and taking it out. A client JSV would leave jsv_allowed_mod alone, but
 * qsub refuses a job when its shell prints a warning, as for a user's locale or LD_PRELOAD. */
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

/* With any JSV, qalter may change only what jsv_allowed_mod lists. A release passes over the words
 * that it does not know, so one list has the switches of all. */
#define SWITCHES_OF_8_1                                                                            \
    "a,ac,ar,A,binding,c_interval,c_occasion,ckpt,cwd,dl,e,h,hold_jid,hold_jid_ad,i,j,js,l_hard,"  \
    "l_soft,m,M,masterq,N,notify,o,p,P,pe_min,pe_name,q_hard,q_soft,r,R,S,t,v,w,CMDNAME"
#define SWITCHES_OF_9                                                                              \
    "global_l_hard,global_l_soft,global_q_hard,global_q_soft,master_l_hard,master_q_hard,"         \
    "slave_l_hard,slave_q_hard"
#define EVERY_SWITCH SWITCHES_OF_8_1 "," SWITCHES_OF_9
#define STOCK_SWITCHES "ac,h,i,e,o,j,M,N,p,w"

#define URL "jsv_url"
#define ALLOWED "jsv_allowed_mod"

static const struct change *saved(const struct site *site, const char *key)
{
    return changes_find(&site->saved, CHANGE_CONF_KEY, "global", key);
}

bool site_qalter_is_open(const struct site *site)
{
    return text_starts_with(geobject_get_or(&site->global, ALLOWED, ""), SWITCHES_OF_8_1);
}

/* A list that the administrator has changed since stays. */
static void open_qalter(struct site *site)
{
    const struct change *old = saved(site, ALLOWED);
    const char *now = geobject_get(&site->global, ALLOWED);

    if (old && !install_same(now, old->after) && !install_same(now, old->before))
        return;
    site_remember(site, CHANGE_CONF_KEY, "global", ALLOWED, old ? old->before : now, EVERY_SWITCH);
    site_set_conf(site, ALLOWED, EVERY_SWITCH);
}

static void close_qalter(struct site *site)
{
    const struct change *old = saved(site, ALLOWED);

    if (site_qalter_is_open(site) && !old)
        strv_add(&site->notes,
                 ALLOWED " gets Grid Engine's default, since the record does not have "
                         "your former value.");
    if (site_qalter_is_open(site))
        site_set_conf(site, ALLOWED, old ? old->before : STOCK_SWITCHES);
    changes_remove(&site->saved, CHANGE_CONF_KEY, "global", ALLOWED);
}

/* The site's own jsv_url, which may be none. NULL if only the record that was lost could say. */
static const char *own_url(const struct site *site)
{
    const char *now = geobject_get_or(&site->global, URL, "none");
    const struct change *old = saved(site, URL);

    if (!site_has_relay(site))
        return now;
    if (old)
        return old->before ? old->before : "none";
    return strstr(now, GESITE_RELAY_CHAINED) ? NULL : "none";
}

static int record_is_lost(const struct site *site, struct error *err)
{
    return error_set(err, "%s/" GESITE_RECORD " is lost; set jsv_url to the JSV that %s names",
                     site->dir, site_jsv_path(geobject_get(&site->global, URL)));
}

int site_plan_relay(struct site *site, struct error *err)
{
    const char *own = own_url(site);
    bool chained = !gevalue_is_none(own);
    struct buf text = {0};

    if (!own)
        return record_is_lost(site, err);
    buf_printf(&text, "#!/bin/bash -p\nprogram=%s\nstate=%s/" GESITE_RECORD "\nsite=", PATH_JSV,
               site->dir);
    text_shell_quote(&text, chained ? site_jsv_path(own) : "");
    buf_printf(&text, "\n");

    int result = io_read_file(PATH_JSV_RELAY, SITE_DATA_FILE_MAX, &text, err);
    if (result == 0)
        result =
            site_set_file(site, chained ? GESITE_RELAY_CHAINED : GESITE_RELAY, buf_str(&text), err);
    buf_free(&text);
    return result;
}

int site_install_jsv(struct site *site, struct error *err)
{
    if (site_plan_relay(site, err) < 0)
        return -1;

    const char *own = own_url(site);
    bool chained = !gevalue_is_none(own);
    char *url = xasprintf("%.*s%s/%s", chained ? (int)(site_jsv_path(own) - own) : 0, own,
                          site->dir, chained ? GESITE_RELAY_CHAINED : GESITE_RELAY);

    if (!site_has_relay(site) || !saved(site, URL)) {
        site_remember(site, CHANGE_CONF_KEY, "global", URL, own, url);
        site_set_conf(site, URL, url);
    }
    if (chained)
        close_qalter(site);
    else
        open_qalter(site);
    free(url);
    return 0;
}

int site_uninstall_jsv(struct site *site, struct error *err)
{
    const struct change *old = saved(site, URL);
    const char *own = own_url(site);

    if (!own)
        return record_is_lost(site, err);
    if (site_has_relay(site))
        site_set_conf(site, URL, old ? old->before : own);
    else if (old && !install_same(own, old->before))
        strv_add(&site->notes, "jsv_url stays as you have set it.");
    changes_remove(&site->saved, CHANGE_CONF_KEY, "global", URL);
    close_qalter(site);
    return 0;
}
