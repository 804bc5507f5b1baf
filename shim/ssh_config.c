#include "shim/ssh_config.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/text.h"

enum {
    FILE_MAX = 4 << 20,
    FILES_MAX = 256 /* ends an Include that leads back to itself */
};

struct reader {
    struct call *call;
    const char *home;
    char *directory; /* of the files that Include names */
    bool is_users;
    unsigned files;
    struct strv settled; /* keys that have had their first value, which is the one that counts */
    char *hostname;
};

static void read_file(struct reader *r, const char *path);

/* KEY VALUE... or KEY=VALUE..., where double quotes keep blanks in a word. */
static void split_line(char *line, struct strv *words)
{
    line += strspn(line, " \t");
    while (*line && *line != '#') {
        struct buf word = {0};
        const char *ends = words->count ? " \t\r" : " \t\r=";

        for (bool quoted = false; *line && (quoted || !strchr(ends, *line)); line++) {
            if (*line == '"')
                quoted = !quoted;
            else
                buf_add(&word, line, 1);
        }
        strv_add(words, buf_str(&word));
        buf_free(&word);
        line += strspn(line, ends);
    }
}

static bool matches(char *const *patterns, const char *host)
{
    bool found = false;

    for (; *patterns; patterns++) {
        bool negated = **patterns == '!';

        if (fnmatch(*patterns + negated, host, 0) != 0)
            continue;
        if (negated)
            return false;
        found = true;
    }
    return found;
}

// NOLINTNEXTLINE(misc-no-recursion): FILES_MAX bounds it
static void include(struct reader *r, const char *name)
{
    char *pattern = *name == '/'                   ? xstrdup(name)
                    : text_starts_with(name, "~/") ? xasprintf("%s%s", r->home, name + 1)
                                                   : xasprintf("%s/%s", r->directory, name);
    glob_t found = {0};

    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_file(r, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

static void send_variables(struct call *call, const char *pattern)
{
    for (char **entry = environ; *entry; entry++) {
        char *name = xstrndup(*entry, strcspn(*entry, "="));

        if (!fnmatch(pattern, name, 0))
            strv_add(&call->variables, name);
        free(name);
    }
}

static bool needs_ssh(const char *key, const char *value)
{
    static const char *const keys[] = {
        "DynamicForward", "LocalForward", "RemoteForward", "LocalCommand",
        "RemoteCommand",  "ProxyCommand", "ProxyJump",
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!strcasecmp(key, keys[i]))
            return strcasecmp(value, "none") != 0;
    return (!strcasecmp(key, "Port") && strcmp(value, "22") != 0) ||
           (!strcasecmp(key, "RequestTTY") && !strcasecmp(value, "force"));
}

static char *expand_hostname(const char *value, const char *host)
{
    const char *token = strstr(value, "%h");

    return token ? xasprintf("%.*s%s%s", (int)(token - value), value, host, token + 2)
                 : xstrdup(value);
}

static bool is_first(struct reader *r, const char *key)
{
    for (size_t i = 0; i < r->settled.count; i++)
        if (!strcasecmp(r->settled.v[i], key))
            return false;
    strv_add(&r->settled, key);
    return true;
}

static void take_setting(struct reader *r, const char *key, const char *value)
{
    struct call *call = r->call;

    if (!strcasecmp(key, "SendEnv"))
        send_variables(call, value);
    else if (!strcasecmp(key, "SetEnv") && strchr(value, '='))
        strv_add(&call->variables, value);
    else if (!is_first(r, key))
        return;
    else if (!strcasecmp(key, "Hostname"))
        r->hostname = expand_hostname(value, call->host);
    else if (!strcasecmp(key, "User") && !call->user)
        call->user = xstrdup(value);
    else if (!strcasecmp(key, "StdinNull"))
        call->no_input |= !strcasecmp(value, "yes");
    else if (r->is_users && needs_ssh(key, value))
        call->is_launch = false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void read_file(struct reader *r, const char *path)
{
    struct buf text = {0};
    struct error err;
    bool applies = true;
    bool found = r->files++ < FILES_MAX && io_read_file(path, FILE_MAX, &text, &err) == 0;

    buf_add(&text, "\n", 1);
    for (char *line; found && (line = text_take_line(&text));) {
        struct strv words = {0};

        split_line(line, &words);
        for (size_t i = 1; i < words.count; i++) {
            if (!strcasecmp(*words.v, "Host"))
                applies = matches(words.v + 1, r->call->host);
            else if (!strcasecmp(*words.v, "Match"))
                applies = !strcasecmp(words.v[i], "all");
            else if (applies && !strcasecmp(*words.v, "Include"))
                include(r, words.v[i]);
            else if (applies)
                take_setting(r, *words.v, words.v[i]);
        }
        strv_free(&words);
    }
    buf_free(&text);
}

/* Frees DIRECTORY. */
static void read_config(struct reader *r, char *directory, const char *name)
{
    char *path = xasprintf("%s/%s", directory, name);

    r->directory = directory;
    read_file(r, path);
    free(path);
    free(directory);
}

void ssh_config_apply(struct call *call)
{
    const char *home = getenv("HOME");
    struct reader r = {.call = call, .home = home ? home : "", .is_users = true};

    if (home)
        read_config(&r, xasprintf("%s/.ssh", home), "config");
    r.is_users = false;
    read_config(&r, xstrdup("/etc/ssh"), "ssh_config");
    if (r.hostname)
        call->host = call->own_host = r.hostname;
    strv_free(&r.settled);
}
