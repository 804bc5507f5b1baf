#include "plugin/gridengine/rsh/sshd.h"

#include <fnmatch.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <shadow.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SEPARATORS " \t\r\n=\"',;"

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

static struct {
    const struct passwd *user;
    char program[NAME_MAX + 1], file[PATH_MAX];
    struct {
        char first[NAME_MAX + 1];
        bool names_user, depends; /* on a Match block */
    } values[KEYWORDS];
} sshd;

static char *next_word(char **rest)
{
    char *word = strtok_r(NULL, SEPARATORS, rest);

    return word && *word != '#' ? word : NULL;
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

/* USER@HOST allows that user from anywhere, and denies nobody. */
static bool names_user(int key, char *pattern)
{
    char *host = strrchr(pattern, '@');

    if (key == DENY_GROUPS || key == ALLOW_GROUPS)
        return is_in_group(pattern);
    if (host && key == ALLOW_USERS)
        *host = '\0';
    return fnmatch(pattern, sshd.user->pw_name, FNM_NOESCAPE) == 0;
}

static void take_value(const char *keyword, char *value, bool in_match)
{
    for (int key = 0; key < KEYWORDS; key++) {
        if (strcasecmp(keyword, keywords[key]) != 0)
            continue;
        sshd.values[key].depends |= in_match;
        if (!in_match && !*sshd.values[key].first)
            snprintf(sshd.values[key].first, sizeof sshd.values[key].first, "%s", value);
        if (key <= ALLOW_GROUPS)
            sshd.values[key].names_user |= names_user(key, value);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): Include nests, at most INCLUDES_MAX deep. */
static void read_configuration(const char *pattern, bool in_match, int depth)
{
    char line[LINE_BYTES];
    glob_t found;

    snprintf(line, sizeof line, "%s%s", *pattern == '/' ? "" : "/etc/ssh/", pattern);
    if (depth > INCLUDES_MAX || glob(line, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        bool matching = in_match;
        char *text = NULL;
        size_t size = 0;

        while (file && getline(&text, &size, file) > 0) {
            char *rest = text;
            const char *keyword = next_word(&rest);

            for (char *value; keyword && (value = next_word(&rest));) {
                if (strcasecmp(keyword, "Match") == 0)
                    matching = strcasecmp(value, "all") != 0 || in_match;
                else if (strcasecmp(keyword, "Include") == 0)
                    read_configuration(value, matching, depth + 1);
                else
                    take_value(keyword, value, matching);
            }
        }
        free(text);
        if (file)
            fclose(file);
    }
    globfree(&found);
}

/* If LINE runs "sshd -i", in a shell's words or Perl's, takes its options. */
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

        if (value && *letter == 'f')
            snprintf(sshd.file, sizeof sshd.file, "%s", value);
        else if (value && (word = next_word(&line)))
            take_value(value, word, false);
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
        if (*sshd.values[key].first && !sshd.values[key].depends &&
            sshd.values[key].names_user == (key == DENY_USERS || key == DENY_GROUPS))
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

struct sshd_verdict sshd_consult(const char *command, const struct passwd *user)
{
    struct sshd_verdict verdict = {0};
    const char *service = sshd.values[PAM_SERVICE].first;

    sshd.user = user;
    snprintf(sshd.file, sizeof sshd.file, "/etc/ssh/sshd_config");
    if (!find_sshd(command) || access(sshd.file, R_OK) < 0)
        return verdict;
    read_configuration(sshd.file, false, 0);
    verdict.use_dns = strcasecmp(sshd.values[USE_DNS].first, "yes") == 0;
    verdict.denial = check_lists();
    if (strcasecmp(sshd.values[USE_PAM].first, "yes") == 0)
        verdict.pam_service = *service ? service : sshd.program;
    else if (!verdict.denial)
        verdict.denial = check_account();
    return verdict;
}
