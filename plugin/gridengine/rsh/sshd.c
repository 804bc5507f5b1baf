#include "plugin/gridengine/rsh/sshd.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <shadow.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define BLANKS " \t\r\n="
#define SEPARATORS BLANKS "\"',;"

enum {
    LINE_BYTES = 8192,
    INCLUDES_MAX = 16,
    DAY = 24 * 3600
};

enum {
    DENY_USERS,
    ALLOW_USERS,
    DENY_GROUPS,
    ALLOW_GROUPS,
    USE_PAM,
    USE_DNS,
    PAM_SERVICE,
    KEYWORDS
};

static const char *const keywords[KEYWORDS] = {
    "DenyUsers", "AllowUsers", "DenyGroups", "AllowGroups", "UsePAM", "UseDNS", "PAMServiceName"};

/* A Match block that applies puts its values in place of the global ones. */
enum scope {
    GLOBAL,
    MATCHED,
    UNMATCHED,
    SCOPES
};

struct value {
    char first[NAME_MAX + 1];
    bool names_user;
};

static struct {
    const struct passwd *user;
    const struct sshd_peer *peer;
    char program[NAME_MAX + 1], file[PATH_MAX];
    struct value values[SCOPES][KEYWORDS];
} sshd;

/* Of a command, in a shell's words or Perl's. */
static char *next_word(char **rest)
{
    char *word = strtok_r(NULL, SEPARATORS, rest);

    return word && *word != '#' ? word : NULL;
}

/* Of the configuration, without its quotes. */
static char *next_argument(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    char *from = word;
    char *to = word;
    char quote = '\0';

    if (!*word || *word == '#')
        return NULL;
    for (; *from && (quote || !strchr(BLANKS, *from)); from++) {
        if (*from == '\\' && from[1] && strchr("\"'\\ ", from[1]))
            *to++ = *++from;
        else if (!quote && strchr("\"'", *from))
            quote = *from;
        else if (*from == quote)
            quote = '\0';
        else
            *to++ = *from;
    }
    *rest = from + (*from != '\0');
    *to = '\0';
    return word;
}

static bool is_user(const char *pattern)
{
    return fnmatch(pattern, sshd.user->pw_name, FNM_NOESCAPE) == 0;
}

/* PATTERN is for the name or the address, or it is ADDRESS/BITS. */
static bool is_peer(const char *pattern)
{
    int family = strchr(pattern, ':') ? AF_INET6 : AF_INET;
    const char *slash = strchr(pattern, '/');
    unsigned char net[sizeof(struct in6_addr)] = {0};
    unsigned char address[sizeof net] = {0};
    char text[INET6_ADDRSTRLEN];

    if (!slash)
        return !fnmatch(pattern, sshd.peer->address, FNM_CASEFOLD) ||
               !fnmatch(pattern, sshd.peer->name, FNM_CASEFOLD);
    snprintf(text, sizeof text, "%.*s", (int)(slash - pattern), pattern);

    size_t bits = MIN(strtoul(slash + 1, NULL, 10), CHAR_BIT * sizeof net);
    bool inside = inet_pton(family, text, net) && inet_pton(family, sshd.peer->address, address);
    for (size_t i = 0; i < bits; i++)
        inside = inside && !((net[i / CHAR_BIT] ^ address[i / CHAR_BIT]) & 0x80 >> i % CHAR_BIT);
    return inside;
}

static bool matches_list(char *list, bool (*matches)(const char *pattern))
{
    bool found = false;

    for (const char *pattern; (pattern = strsep(&list, ","));) {
        if (*pattern == '!' && matches(pattern + 1))
            return false;
        found = found || matches(pattern);
    }
    return found;
}

static bool is_in_group(const char *pattern)
{
    static gid_t groups[NGROUPS_MAX];
    static int count;
    const struct group *group;

    if (!count) {
        count = NGROUPS_MAX;
        if (getgrouplist(sshd.user->pw_name, sshd.user->pw_gid, groups, &count) < 0)
            count = NGROUPS_MAX;
    }
    for (int i = 0; i < count; i++)
        if ((group = getgrgid(groups[i])) && fnmatch(pattern, group->gr_name, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static bool names_user(int key, char *pattern)
{
    char *host = strrchr(pattern, '@');

    if (key == DENY_GROUPS || key == ALLOW_GROUPS)
        return is_in_group(pattern);
    if (host)
        *host++ = '\0';
    return is_user(pattern) && (!host || matches_list(host, is_peer));
}

static void take_value(const char *keyword, char *text, enum scope scope)
{
    for (int key = 0; key < KEYWORDS; key++) {
        struct value *value = &sshd.values[scope][key];

        if (strcasecmp(keyword, keywords[key]) != 0)
            continue;
        if (!*value->first)
            snprintf(value->first, sizeof value->first, "%s", text);
        if (key <= ALLOW_GROUPS)
            value->names_user |= names_user(key, text);
    }
}

/* A block for a local address or port does not apply, since the shepherd chooses those. */
static enum scope judge_match(char *criteria)
{
    for (const char *name; (name = next_argument(&criteria));) {
        char *list = next_argument(&criteria);
        bool (*matches)(const char *) = !strcasecmp(name, "User")    ? is_user
                                        : !strcasecmp(name, "Group") ? is_in_group
                                        : !strcasecmp(name, "Address") || !strcasecmp(name, "Host")
                                            ? is_peer
                                            : NULL;

        if (list && !(matches && matches_list(list, matches)))
            return UNMATCHED;
    }
    return MATCHED;
}

static const struct value *value_of(int key)
{
    return &sshd.values[*sshd.values[MATCHED][key].first ? MATCHED : GLOBAL][key];
}

/* NOLINTNEXTLINE(misc-no-recursion): Include nests, at most INCLUDES_MAX deep. */
static void read_configuration(const char *pattern, enum scope outer, int depth)
{
    char line[LINE_BYTES];
    glob_t found;

    snprintf(line, sizeof line, "%s%s", *pattern == '/' ? "" : "/etc/ssh/", pattern);
    if (depth > INCLUDES_MAX || glob(line, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        enum scope scope = outer;
        char *text = NULL;
        size_t size = 0;

        while (file && getline(&text, &size, file) > 0) {
            char *rest = text;
            const char *keyword = next_argument(&rest);

            if (keyword && strcasecmp(keyword, "Match") == 0) {
                scope = outer == UNMATCHED ? outer : judge_match(rest);
                continue;
            }
            for (char *value; keyword && (value = next_argument(&rest));) {
                if (strcasecmp(keyword, "Include") == 0)
                    read_configuration(value, scope, depth + 1);
                else
                    take_value(keyword, value, scope);
            }
        }
        free(text);
        if (file)
            fclose(file);
    }
    globfree(&found);
}

/* If LINE runs "sshd -i", takes its options. For a file that a variable names, the usual one
 * stands. */
static bool take_command(char *line)
{
    const char *program = NULL;
    char *word;

    if (!strstr(line, "-i"))
        return false;
    while (!program && (word = next_word(&line)))
        if (strcasestr(basename(word), "sshd"))
            program = *word == '/' ? basename(word) : "sshd";
    if (!program)
        return false;
    snprintf(sshd.program, sizeof sshd.program, "%s", program);
    while ((word = next_word(&line))) {
        char *letter = *word == '-' ? word + 1 + strspn(word + 1, "46Ddeiq") : word + strlen(word);
        char *value = *letter != 'f' && *letter != 'o' ? NULL
                      : letter[1]                      ? letter + 1
                                                       : next_word(&line);

        if (value && *letter == 'f' && *value != '$')
            snprintf(sshd.file, sizeof sshd.file, "%s", value);
        else if (value && *letter == 'o' && (word = next_word(&line)))
            take_value(value, word, GLOBAL);
    }
    return true;
}

static bool take_script(const char *path)
{
    static char text[8 * LINE_BYTES];
    FILE *file = *path == '/' ? fopen(path, "re") : NULL;
    bool found = false;

    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    for (char *joint; (joint = strstr(text, "\\\n"));)
        joint[0] = joint[1] = ' ';
    for (char *rest = strncmp(text, "#!", 2) == 0 ? text : NULL; rest && !found;)
        found = take_command(strsep(&rest, "\n"));
    return found;
}

static bool find_sshd(const char *command)
{
    char line[LINE_BYTES];

    snprintf(line, sizeof line, "%s", command);
    for (char *rest = line, *word; (word = next_word(&rest));)
        if (take_script(word))
            return true;
    snprintf(line, sizeof line, "%s", command);
    return take_command(line);
}

static const char *check_lists(void)
{
    static const char *const denials[] = {"sshd's DenyUsers names the user",
                                          "sshd's AllowUsers does not name the user",
                                          "sshd's DenyGroups names a group of the user",
                                          "sshd's AllowGroups names no group of the user"};

    for (int key = 0; key <= ALLOW_GROUPS; key++)
        if (*value_of(key)->first &&
            value_of(key)->names_user == (key == DENY_USERS || key == DENY_GROUPS))
            return denials[key];
    return NULL;
}

/* What sshd checks itself when it has no PAM to ask. */
static const char *check_account(void)
{
    const struct spwd *shadow = getspnam(sshd.user->pw_name);

    if (*(shadow ? shadow->sp_pwdp : sshd.user->pw_passwd) == '!')
        return "the account is locked";
    if (shadow && shadow->sp_expire > 0 && shadow->sp_expire < time(NULL) / DAY)
        return "the account has expired";
    return sshd.user->pw_uid && access("/etc/nologin", F_OK) == 0 ? "/etc/nologin exists" : NULL;
}

struct sshd_verdict sshd_consult(const char *command, const struct passwd *user,
                                 const struct sshd_peer *peer)
{
    struct sshd_verdict verdict = {0};

    memset(&sshd, 0, sizeof sshd);
    sshd.user = user;
    sshd.peer = peer;
    snprintf(sshd.file, sizeof sshd.file, "/etc/ssh/sshd_config");
    if (!find_sshd(command) || access(sshd.file, R_OK) < 0)
        return verdict;
    read_configuration(sshd.file, GLOBAL, 0);

    const char *service = value_of(PAM_SERVICE)->first;
    verdict.use_dns = strcasecmp(value_of(USE_DNS)->first, "yes") == 0;
    verdict.denial = check_lists();
    if (strcasecmp(value_of(USE_PAM)->first, "yes") == 0)
        verdict.pam_service = *service ? service : sshd.program;
    else if (!verdict.denial)
        verdict.denial = check_account();
    return verdict;
}
