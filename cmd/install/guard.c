/* Grid Engine splits a command at blanks, knows no quotes, and in a procedure takes every $ for one
 * of its own variables. So the scripts here are one word: {a,b} is bash for "a b", and a $ is made
 * by printf. A job's own text, such as $job_name, only ever stands in the arguments that follow. */
#include "cmd/install/guard.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/sched/gesite.h"
#include "lib/sched/gevalue.h"

/* -p ignores BASH_ENV and exported functions, which a job can set. Without --norc, a bash whose
 * stdin is a socket reads ~/.bashrc. */
#define PROCEDURE_SHELL "/bin/bash -pc "
#define RSH_SHELL "/bin/bash --norc -pc "

#define ARGUMENTS "`{printf,'\"\\x24@\"'}`"
#define ARGUMENT_0 "`{printf,'\"\\x240\"'}`"
#define AS_USER "/sbin/runuser,-u,"
#define KEEP_ONLY_99_AND_100 ";((r=PIPESTATUS));((r==99))&&{exit,99};((r==100))&&{exit,100};:"

bool guard_is_plain(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";

    return *text && *text != '-' && !text[strspn(text, plain)];
}

/* The length of "USER@" at the start of a procedure, or 0. */
static size_t user_prefix(const char *procedure)
{
    size_t len = strcspn(procedure, "@ ");

    return procedure[len] == '@' ? len + 1 : 0;
}

/* The hook always runs as the job's owner. Only root can start commands as two users. */
static void add_hook(struct buf *out, const char *hook, const char *stage, bool as_root)
{
    buf_printf(out, "{%s%s,%s}", as_root ? "eval," AS_USER ARGUMENT_0 ",--," : "", hook, stage);
}

static void add_site(struct buf *out, const char *site)
{
    size_t prefix = user_prefix(site);

    if (prefix && !text_starts_with(site, "root@"))
        buf_printf(out, "{eval," AS_USER "%.*s,--,%s}", (int)prefix - 1, site, ARGUMENTS);
    else
        buf_printf(out, "{eval,%s}", ARGUMENTS);
}

char *guard_procedure(enum guard_stage stage, const char *hook, const char *site)
{
    bool chained = !gevalue_is_none(site);
    size_t prefix = chained ? user_prefix(site) : 0;
    struct buf script = {0};

    if (stage == GUARD_START) {
        if (chained) {
            add_site(&script, site);
            buf_printf(&script, "||exit;");
        }
        add_hook(&script, hook, "start", prefix);
        buf_printf(&script, KEEP_ONLY_99_AND_100);
    } else {
        add_hook(&script, hook, "stop", prefix);
        buf_printf(&script, chained ? ";" : ";:");
        if (chained)
            add_site(&script, site);
    }

    char *value = xasprintf("%s" PROCEDURE_SHELL "%s %s%s%s", prefix ? "root@" : "",
                            buf_str(&script), prefix ? "$job_owner" : "qtether", chained ? " " : "",
                            chained ? site + prefix : "");
    buf_free(&script);
    return value;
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
    for (const char *p = script; (p = strstr(p, AS_USER));)
        if (*(p += strlen(AS_USER)) != '`')
            return p;
    return NULL;
}

char *guard_procedure_site(const char *value)
{
    size_t prefix = user_prefix(value);
    char *script = NULL;
    const char *site = split(value + prefix, PROCEDURE_SHELL, GESITE_HOOK_MARK ",", &script);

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
        return xasprintf(RSH_SHELL "{exec,%s,\"$@\"} qtether", program);
    strv_split(&words, site, " ");

    char *value =
        xasprintf(RSH_SHELL "{test,-x,%s}&&{exec,%s,\"${@:%zu}\"};{exec,\"$@\"} qtether %s",
                  program, program, words.count + 1, site);
    strv_free(&words);
    return value;
}

char *guard_rsh_site(const char *value)
{
    const char *site = split(value, RSH_SHELL, GESITE_PAIR_MARK, NULL);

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
