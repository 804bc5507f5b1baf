#include "shim/call.h"

#include <stdlib.h>
#include <string.h>

struct parser {
    char *const *next;
    struct call *call;
    bool inherit;
    bool host_ends_options;
};

/* Takes the option WORD, and its value from P. Returns false for one that we cannot honour. */
typedef bool take_option(struct parser *p, const char *word);

static const char *take_word(struct parser *p)
{
    return *p->next ? *p->next++ : NULL;
}

/* Options may stand on both sides of the host, until "--". An empty command asks for a login. */
static void parse(struct parser *p, take_option *take)
{
    struct call *call = p->call;
    bool options_ended = false;

    *call = (struct call){0};
    while (*p->next) {
        const char *word = *p->next;
        bool is_option = !options_ended && word[0] == '-' && word[1];

        if (!is_option && call->host)
            break;
        p->next++;
        if (!is_option) {
            call->host = word;
            options_ended |= p->host_ends_options;
        } else if (!strcmp(word, "--")) {
            options_ended = true;
        } else if (!take(p, word)) {
            call->obstacle = word;
            return;
        }
    }
    call->words = p->next;
    call->is_launch =
        call->host && *call->host && *call->words && (**call->words || call->words[1]);
}

/* qrsh */

/* "A=1,B". Releases of qrsh differ in what they make of quotes. */
static bool take_variables(struct strv *variables, const char *list)
{
    size_t first = variables->count;

    strv_split(variables, list, ",");
    for (size_t i = first; i < variables->count; i++)
        if (*variables->v[i] == '=')
            return false;
    return variables->count > first && !strpbrk(list, "'\"");
}

static bool take_qrsh_option(struct parser *p, const char *word)
{
    struct call *call = p->call;
    const char *value;

    if (!strcmp(word, "-inherit"))
        p->inherit = true;
    else if (!strcmp(word, "-V"))
        call->export_all = true;
    else if (!strcmp(word, "-nostdin"))
        call->no_input = true;
    else if (!strcmp(word, "-noshell"))
        call->no_shell = true;
    else if (!strcmp(word, "-cwd"))
        call->directory = ".";
    else if (!strcmp(word, "-wd"))
        return (call->directory = take_word(p)) && *call->directory;
    else if (!strcmp(word, "-v"))
        return (value = take_word(p)) && take_variables(&call->variables, value);
    else if (!strcmp(word, "-pty"))
        return (value = take_word(p)) && (*value == 'n' || *value == 'N');
    else
        return !strcmp(word, "-verbose");
    return true;
}

void call_parse_qrsh(char *const *args, struct call *call)
{
    struct parser p = {.next = args, .call = call, .host_ends_options = true};

    parse(&p, take_qrsh_option);
    call->is_launch = call->is_launch && p.inherit;
}

bool call_is_for_qrsh(char *const *args)
{
    for (; *args && **args == '-'; args++)
        if (!strcmp(*args, "-inherit"))
            return true;
    return false;
}

/* ssh and rsh */

/* As in ssh, the first user named is the one. */
static void set_user(struct call *call, const char *user, size_t len)
{
    if (!call->user)
        call->user = xstrndup(user, len);
}

static bool is_key(const char *setting, size_t len, const char *key)
{
    return strlen(key) == len && !strncasecmp(setting, key, len);
}

static bool is_off(const char *value)
{
    return !strcasecmp(value, "no") || !strcasecmp(value, "false") || !strcasecmp(value, "none");
}

/* -o KEY=VALUE. Most keys tune how ssh connects and logs in, and mean nothing here. These change
 * where the command runs, or what comes with it. */
static bool take_ssh_setting(struct call *call, const char *setting)
{
    static const char *const need_ssh[] = {
        "DynamicForward", "ForkAfterAuthentication",
        "ForwardAgent",   "ForwardX11",
        "Hostname",       "LocalCommand",
        "LocalForward",   "ProxyCommand",
        "ProxyJump",      "RemoteCommand",
        "RemoteForward",  "RequestTTY",
        "SendEnv",        "SetEnv",
        "Tunnel",
    };

    setting += strspn(setting, " \t");

    size_t len = strcspn(setting, "= \t");
    const char *value = setting + len + strspn(setting + len, "= \t");

    if (is_key(setting, len, "User"))
        set_user(call, value, strlen(value));
    if (is_key(setting, len, "StdinNull") && !is_off(value))
        call->no_input = true;
    if (is_key(setting, len, "LogLevel"))
        call->quiet |= !strcasecmp(value, "quiet") || !strcasecmp(value, "fatal") ||
                       !strcasecmp(value, "error");
    if (is_key(setting, len, "Port"))
        return !strcmp(value, "22");
    if (is_key(setting, len, "SessionType"))
        return !strcasecmp(value, "default");
    for (size_t i = 0; i < COUNT_OF(need_ssh); i++)
        if (is_key(setting, len, need_ssh[i]))
            return is_off(value);
    return true;
}

static bool take_ssh_value(struct call *call, char letter, const char *value)
{
    switch (letter) {
    case 'l':
        set_user(call, value, strlen(value));
        return true;
    case 'o':
        return take_ssh_setting(call, value);
    case 'p':
        return !strcmp(value, "22");
    case 'F': /* a file of settings can give the host's name another meaning */
        return call->no_config = !strcmp(value, "none") || !strcmp(value, "/dev/null");
    default:
        return true;
    }
}

/* A run of letters as getopt() reads it. FLAGS stand alone, and VALUED take a value. */
static bool take_letters(struct parser *p, const char *word, const char *flags, const char *valued)
{
    struct call *call = p->call;

    for (const char *letter = word + 1; *letter; letter++) {
        if (strchr(valued, *letter)) {
            const char *value = letter[1] ? letter + 1 : take_word(p);

            return value && take_ssh_value(call, *letter, value);
        }
        if (!strchr(flags, *letter) || (*letter == 't' && call->wants_terminal))
            return false;
        if (*letter == 'n')
            call->no_input = true;
        call->quiet |= *letter == 'q';
        if (*letter == 't' || *letter == 'T')
            call->wants_terminal = *letter == 't';
    }
    return true;
}

static bool take_ssh_option(struct parser *p, const char *word)
{
    return take_letters(p, word, "246CTaknqtvxy", "BEFISbceilmop");
}

static bool take_rsh_option(struct parser *p, const char *word)
{
    return take_letters(p, word, "468KTadnqx", "lo");
}

static void parse_remote_shell(char *const *args, struct call *call, take_option *take)
{
    struct parser p = {.next = args, .call = call};

    parse(&p, take);

    const char *at = call->is_launch ? strrchr(call->host, '@') : NULL;

    if (!at)
        return;

    size_t len = (size_t)(at - call->host);

    /* Two different users: let the real program choose. */
    set_user(call, call->host, len);
    if (strlen(call->user) != len || strncmp(call->user, call->host, len) != 0 || !at[1]) {
        call->is_launch = false;
        call->obstacle = call->host;
    }
    call->host = at + 1;
}

void call_parse_ssh(char *const *args, struct call *call)
{
    parse_remote_shell(args, call, take_ssh_option);
}

void call_parse_rsh(char *const *args, struct call *call)
{
    parse_remote_shell(args, call, take_rsh_option);
}

/* pbs_tmrsh */

static bool take_tmrsh_option(struct parser *p, const char *word)
{
    return take_letters(p, word, "n", "l");
}

/* The real one never reads its input, with -n or without. */
void call_parse_tmrsh(char *const *args, struct call *call)
{
    struct parser p = {.next = args, .call = call};

    parse(&p, take_tmrsh_option);
    call->no_shell = call->no_input = true;
}

void call_free(struct call *call)
{
    free(call->user);
    free(call->own_host);
    strv_free(&call->variables);
    *call = (struct call){0};
}
