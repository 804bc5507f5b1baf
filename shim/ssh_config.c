#include "shim/ssh_config.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/sshconf.h"
#include "shim/call_parse.h"

struct config_scan {
    struct call *call;
    bool is_users;
    char *hostname;
    char *obstacle;
};

static bool needs_ssh(const char *key, const char *value)
{
    static const char *const keys[] = {"LocalCommand", "RemoteCommand", "ProxyCommand",
                                       "ProxyJump"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!strcasecmp(key, keys[i]))
            return strcasecmp(value, "none") != 0;
    return !strcasecmp(key, "Port") && strcmp(value, "22") != 0;
}

static char *expand_hostname(const char *value, const char *host)
{
    const char *token = strstr(value, "%h");

    return token ? xasprintf("%.*s%s%s", (int)(token - value), value, host, token + 2)
                 : xstrdup(value);
}

static void give_up(struct config_scan *r, const char *key)
{
    if (!r->obstacle)
        r->obstacle = xstrdup(key);
}

static void take_setting(struct config_scan *r, const char *key, const char *value)
{
    struct call *call = r->call;

    if (!ssh_wishes_settle(&call->ssh, key))
        return;
    if (!strcasecmp(key, "Hostname"))
        r->hostname = expand_hostname(value, call->host);
    else if (!strcasecmp(key, "User") && !call->user)
        call->user = xstrdup(value);
    else if (!strcasecmp(key, "StdinNull"))
        call->no_input |= !strcasecmp(value, "yes");
    else if (!strcasecmp(key, "LogLevel"))
        call_set_log_level(call, value);
    else if (r->is_users && needs_ssh(key, value))
        give_up(r, key);
}

static void take_line(void *arg, char *const *words)
{
    struct config_scan *r = arg;
    struct buf value = {0};

    for (char *const *word = words + 1; *word; word++)
        buf_printf(&value, "%s%s", word == words + 1 ? "" : " ", *word);
    if (!ssh_wishes_take(&r->call->ssh, *words, buf_str(&value)) && r->is_users)
        give_up(r, *words);
    call_take_environment(r->call, words);
    for (char *const *word = words + 1; *word; word++)
        take_setting(r, *words, *word);
    buf_free(&value);
}

char *ssh_config_apply(struct call *call)
{
    const char *home = getenv("HOME");
    char *directory = xasprintf("%s/.ssh", home ? home : "");
    struct config_scan r = {.call = call, .is_users = true};
    struct sshconf conf = {.directory = directory,
                           .home = home ? home : "",
                           .host = call->host,
                           .take = take_line,
                           .arg = &r};

    if (home)
        sshconf_read(&conf, "config");
    r.is_users = false;
    conf.directory = "/etc/ssh";
    sshconf_read(&conf, "ssh_config");
    if (r.hostname)
        call->host = call->own_host = r.hostname;
    free(directory);
    return r.obstacle;
}
