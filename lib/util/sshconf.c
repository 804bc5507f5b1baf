#include "lib/util/sshconf.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    FILE_MAX = 4 << 20,
    FILES_MAX = 256 /* ends an Include that leads back to itself */
};

static void read_file(struct sshconf *conf, const char *path);

void sshconf_split(const char *line, struct strv *words)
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
static void include(struct sshconf *conf, const char *name)
{
    char *pattern = *name == '/'                   ? xstrdup(name)
                    : text_starts_with(name, "~/") ? xasprintf("%s%s", conf->home, name + 1)
                                                   : xasprintf("%s/%s", conf->directory, name);
    glob_t found = {0};

    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_file(conf, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void read_file(struct sshconf *conf, const char *path)
{
    struct buf text = {0};
    struct error err;
    bool applies = true;
    bool found = conf->files++ < FILES_MAX && io_read_file(path, FILE_MAX, &text, &err) == 0;

    buf_add(&text, "\n", 1);
    for (char *line; found && (line = text_take_line(&text));) {
        struct strv words = {0};

        sshconf_split(line, &words);

        const char *key = words.count > 1 ? *words.v : NULL;
        if (key && !strcasecmp(key, "Host"))
            applies = matches(words.v + 1, conf->host);
        else if (key && !strcasecmp(key, "Match"))
            applies = !strcasecmp(words.v[words.count - 1], "all");
        else if (key && applies && strcasecmp(key, "Include") != 0)
            conf->take(conf->arg, words.v);
        else
            for (size_t i = 1; applies && i < words.count; i++)
                include(conf, words.v[i]);
        strv_free(&words);
    }
    buf_free(&text);
}

void sshconf_read(struct sshconf *conf, const char *name)
{
    char *path = xasprintf("%s/%s", conf->directory, name);

    read_file(conf, path);
    free(path);
}
