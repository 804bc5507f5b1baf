/* Grid Engine splits a command at blanks, knows no quotes, and in a procedure takes every $ for one
 * of its own variables. So the scripts here are one word: {a,b} is bash for "a b", and a $ is made
 * by printf. A job's own text, such as $job_name, only ever stands in the arguments that follow. */
#include "plugin/gridengine/admin/hook_line.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/strv.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

/* -p ignores BASH_ENV and exported functions, which a job can set. Without --norc, a bash reads
 * ~/.bashrc if its stdin is a socket or SSH_CLIENT is set. */
#define SHELL "/bin/bash --norc -pc "

/* Where the site had no procedure, no job could make one fail. So bash goes without the variables
 * that can keep it from loading, or make it write before it has come to SURVIVE. */
#define BARE_SHELL "/usr/bin/env -u LD_LIBRARY_PATH -u LD_PRELOAD -u LC_ALL -u SHLVL " SHELL

/* The job's h_fsize holds here too, and its error file may be over that already. */
#define SURVIVE "{trap,:,XFSZ};"

#define SITE_COMMAND "{eval,`{printf,'\"\\x24@\"'}`}"

/* Only 99 and 100 get through. A PIPESTATUS from the environment would hide bash's own. */
#define START_HOOK                                                                                 \
    "{unset,PIPESTATUS};{%s,start};((r=PIPESTATUS));((r==99))&&{exit,99};((r==100))&&{exit,100};:"

/* How the lines that go with a record of 0.2.0 begin, and how they name the site's user. */
#define STORED_SHELL "/bin/bash -pc "
#define STORED_USER "/sbin/runuser,-u,"

bool guard_is_plain(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";

    return *text && *text != '-' && !text[strspn(text, plain)];
}

char *guard_procedure(enum guard_stage stage, const char *hook, const char *site)
{
    if (gesite_user_prefix(site))
        return xstrdup(site);
    if (gevalue_is_none(site) && stage == GUARD_START)
        return xasprintf(BARE_SHELL SURVIVE START_HOOK " qtether", hook);
    if (gevalue_is_none(site))
        return xasprintf(BARE_SHELL SURVIVE "{%s,stop};: qtether", hook);
    if (stage == GUARD_START)
        return xasprintf(SHELL SURVIVE SITE_COMMAND "||exit;" START_HOOK " qtether %s", hook, site);
    return xasprintf(SHELL SURVIVE "{%s,stop};" SITE_COMMAND " qtether %s", hook, site);
}

/* If VALUE is SHELL, a script that holds MARK, and its $0: sets SCRIPT and returns what follows. */
static const char *split(const char *value, const char *shell, const char *mark, char **script)
{
    if (!text_starts_with(value, shell))
        return NULL;
    value += strlen(shell);

    const char *p = strchrnul(value, ' ');
    if (!memmem(value, (size_t)(p - value), mark, strlen(mark)))
        return NULL;
    if (script)
        *script = xstrndup(value, (size_t)(p - value));
    p = strchrnul(p + strspn(p, " "), ' ');
    return p + strspn(p, " ");
}

/* The user whom SCRIPT names outright, which is the site's. The job's owner is named by $0. */
static const char *site_user(const char *script)
{
    for (const char *p = script; (p = strstr(p, STORED_USER));)
        if (*(p += strlen(STORED_USER)) != '`')
            return p;
    return NULL;
}

char *guard_procedure_site(const char *value)
{
    static const char *const shells[] = {BARE_SHELL, SHELL, STORED_SHELL};
    size_t prefix = gesite_user_prefix(value);
    char *script = NULL;
    const char *site = NULL;

    for (size_t i = 0; !site && i < COUNT_OF(shells); i++)
        site = split(value + prefix, shells[i], GESITE_HOOK_MARK ",", &script);
    if (!site)
        return NULL;

    const char *user = site_user(script);
    char *result = !*site ? xstrdup("NONE")
                   : user ? xasprintf("%.*s@%s", (int)strcspn(user, ","), user, site)
                          : xasprintf("%.*s%s", (int)prefix, value, site);
    free(script);
    return result;
}

char *guard_rsh(const char *program, const char *site)
{
    struct strv words = {0};

    if (!site || *site != '/')
        return xasprintf(SHELL "{exec,%s,\"$@\"} qtether", program);
    strv_split(&words, site, " ");

    char *value = xasprintf(SHELL "{test,-x,%s}&&{exec,%s,\"${@:%zu}\"};{exec,\"$@\"} qtether %s",
                            program, program, words.count + 1, site);
    strv_free(&words);
    return value;
}

char *guard_rsh_site(const char *value)
{
    const char *site = split(value, SHELL, GESITE_PAIR_MARK, NULL);

    return site ? xstrdup(*site ? site : "builtin") : NULL;
}

char *guard_list_with(const char *list, const char *member)
{
    return gevalue_is_none(list) ? xstrdup(member) : xasprintf("%s,%s", list, member);
}

char *guard_list_without(const char *list, const char *mark)
{
    const char *start = strstr(list, mark);

    if (!start)
        return NULL;

    const char *end = start + strcspn(start, ", ");
    while (start > list && !strchr(", ", start[-1]))
        start--;
    if (start > list)
        start--;
    else
        end += strspn(end, ", ");
    if (start == list && !*end)
        return xstrdup("none");
    return xasprintf("%.*s%s", (int)(start - list), list, end);
}
