#include "shim/call_parse.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/sshconf.h"
#include "plugin/scheduler.h"

struct parser {
    char *const *next;
    struct call *call;
    struct launcher_options options;
    bool host_ends_options;
    bool is_ssh; /* all of whose options are known, and which needs no command */
};

/* Takes the option WORD, and its value from P. Returns false for one that we cannot honour. */
typedef bool take_option(struct parser *p, const char *word);

static const char *take_word(struct parser *p)
{
    return *p->next ? *p->next++ : NULL;
}

/* Options may stand on both sides of the host, until "--". An empty command is none. */
static void parse(struct parser *p, take_option *take)
{
    struct call *call = p->call;
    bool options_ended = false;

    *call = (struct call){.ssh.escape = '~'};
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
        } else if (!take(p, word) && !call->obstacle) {
            call->obstacle = word;
            call->obstacle_value = p->next[-1] == word ? NULL : p->next[-1];
            if (!p->is_ssh)
                return;
        }
    }
    call->words = p->next;
    call->is_launch = !call->obstacle && call->host && *call->host &&
                      (p->is_ssh || (*call->words && (**call->words || call->words[1])));
}

/* Grid Engine's launcher */

static bool take_launcher_option(struct parser *p, const char *word)
{
    return gridengine_launcher.take_option(&p->options, word, &p->next);
}

void call_parse_qrsh(char *const *args, struct call *call)
{
    struct parser p = {.next = args, .call = call, .host_ends_options = true};

    parse(&p, take_launcher_option);
    call->is_launch = call->is_launch && p.options.is_task;
    call->no_input = p.options.no_input;
    call->no_shell = p.options.no_shell;
    call->export_all = p.options.export_all;
    call->variables = p.options.variables;
    call->directory = p.options.directory;
}

/* ssh and rsh */

/* As in ssh, the first user named is the one. */
static void set_user(struct call *call, const char *user, size_t len)
{
    if (!call->user)
        call->user = xstrndup(user, len);
}

static bool is_off(const char *value)
{
    return !strcasecmp(value, "no") || !strcasecmp(value, "false") || !strcasecmp(value, "none");
}

void call_set_log_level(struct call *call, const char *level)
{
    call->ssh.silent |= !strcasecmp(level, "quiet");
    call->quiet |= call->ssh.silent || !strcasecmp(level, "fatal") || !strcasecmp(level, "error");
}

/* Every SendEnv counts, and only the first SetEnv. */
bool call_take_environment(struct call *call, char *const *words)
{
    bool sends = !strcasecmp(*words, "SendEnv");
    bool sets = !strcasecmp(*words, "SetEnv") && ssh_wishes_settle(&call->ssh, *words);
    bool plain = true;

    for (char *const *word = words + 1; (sends || sets) && *word; word++) {
        bool valid = **word != '-' && **word != '=' && sets == (strchr(*word, '=') != NULL);

        if (valid)
            strv_add(sends ? &call->patterns : &call->variables, *word);
        plain = plain && valid && !strpbrk(*word, "'\\");
    }
    return plain;
}

/* Most keys tune how ssh connects and logs in, and mean nothing here. These change where the
 * command runs, or what comes with it. */
static bool take_ssh_key(struct call *call, const char *key, const char *value)
{
    static const char *const need_ssh[] = {
        "ForwardAgent", "ForwardX11", "Hostname",      "LocalCommand",
        "ProxyCommand", "ProxyJump",  "RemoteCommand", "Tunnel",
    };

    if (!strcasecmp(key, "User"))
        set_user(call, value, strlen(value));
    if (!strcasecmp(key, "StdinNull") && !is_off(value))
        call->no_input = true;
    if (!strcasecmp(key, "LogLevel"))
        call_set_log_level(call, value);
    if (!strcasecmp(key, "Port"))
        return !strcmp(value, "22");
    for (size_t i = 0; i < COUNT_OF(need_ssh); i++)
        if (!strcasecmp(key, need_ssh[i]))
            return is_off(value);
    return ssh_wishes_take(&call->ssh, key, value);
}

/* -o KEY=VALUE, which ssh_config can no longer change. */
static bool take_ssh_setting(struct call *call, const char *setting)
{
    setting += strspn(setting, " \t");

    size_t len = strcspn(setting, "= \t");
    char *key = xstrndup(setting, len);
    bool taken = take_ssh_key(call, key, setting + len + strspn(setting + len, "= \t"));
    struct strv words = {0};

    sshconf_split(setting, &words);
    if (words.count && !call_take_environment(call, words.v))
        taken = false;
    ssh_wishes_settle(&call->ssh, key);
    strv_free(&words);
    free(key);
    return taken;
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
    case 'L':
    case 'R':
        return ssh_wishes_take_forward(&call->ssh, letter, value);
    case 'e':
        return ssh_wishes_take(&call->ssh, "EscapeChar", value);
    case 'O': /* 255 is one of its answers */
        call->ssh.silent = true;
        return false;
    default:
        return !strchr("DJQWw", letter);
    }
}

/* A flag overrides any -o. */
static void take_ssh_flag(struct call *call, char letter)
{
    struct ssh_wishes *w = &call->ssh;

    switch (letter) {
    case 'n':
        call->no_input = true;
        break;
    case 'q':
        call_set_log_level(call, "quiet");
        break;
    case 'x':
        call->no_x11 = true;
        break;
    case 't':
    case 'T':
        ssh_wishes_settle(w, "RequestTTY");
        w->terminal = letter == 'T'                 ? TERMINAL_NO
                      : w->terminal >= TERMINAL_YES ? TERMINAL_FORCE
                                                    : TERMINAL_YES;
        break;
    case 'N':
    case 's':
        ssh_wishes_settle(w, "SessionType");
        w->no_session = letter == 'N';
        w->subsystem = letter == 's';
        break;
    case 'f':
        ssh_wishes_settle(w, "ForkAfterAuthentication");
        w->detaches = true;
        break;
    case 'g':
        ssh_wishes_settle(w, "GatewayPorts");
        w->opens_forwards = true;
        break;
    case '4':
    case '6':
        w->family = letter;
        break;
    default:
        break;
    }
}

/* A run of letters as getopt() reads it. FLAGS stand alone, and VALUED take a value. */
static bool take_letters(struct parser *p, const char *word, const char *flags, const char *valued)
{
    struct call *call = p->call;
    bool known = true;

    for (const char *letter = word + 1; *letter; letter++) {
        if (strchr(valued, *letter)) {
            const char *value = letter[1] ? letter + 1 : take_word(p);

            return value && take_ssh_value(call, *letter, value) && known;
        }
        known = known && strchr(flags, *letter);
        take_ssh_flag(call, *letter);
    }
    return known;
}

static bool take_ssh_option(struct parser *p, const char *word)
{
    return take_letters(p, word, "246CNTafgknqstvxy", "BDEFIJLOQRSWbceilmopw");
}

static bool take_rsh_option(struct parser *p, const char *word)
{
    return take_letters(p, word, "468KTadnqx", "lo");
}

static void parse_remote_shell(char *const *args, struct call *call, take_option *take)
{
    struct parser p = {.next = args, .call = call, .is_ssh = take == take_ssh_option};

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
