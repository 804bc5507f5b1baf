#include "farm/worker/task_command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/shell.h"
#include "lib/util/text.h"

/* Whether WORD is in LIST, which has a space before and after each. */
static bool is_among(const char *word, size_t len, const char *list)
{
    for (const char *at = list; len && (at = memmem(at + 1, strlen(at + 1), word, len));)
        if (at[-1] == ' ' && at[len] == ' ')
            return true;
    return false;
}

/* With one of these, bash reads a file, looks for programs in another way, or changes the value. */
static bool is_active(const char *entry)
{
    static const char active[] =
        " BASH_ENV SHELLOPTS BASHOPTS EXECIGNORE SSH_CLIENT SSH2_CLIENT BASH BASH_VERSION BASHPID "
        "IFS OPTIND OPTERR PPID LINENO RANDOM SECONDS PS4 ";

    if (text_starts_with(entry, "PATH="))
        return !entry[strlen("PATH=")] || strchr(entry, '~');
    return is_among(entry, strcspn(entry, "="), active);
}

static bool is_environment_inert(void)
{
    for (char **entry = environ; *entry; entry++)
        if (is_active(*entry))
            return false;
    return getenv("PATH") != NULL;
}

static bool are_inert(const struct strv *variables)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *entry = variables->v[i];

        if (is_active(entry) || text_starts_with(entry, "BASH_FUNC_") ||
            is_among(entry, strcspn(entry, "="), " OLDPWD SHLVL PS1 PS2 _ "))
            return false;
    }
    return true;
}

static void change_environment_as_bash_would(void)
{
    const char *last = getenv("OLDPWD");
    struct stat st;

    if (last && (stat(last, &st) < 0 || !S_ISDIR(st.st_mode)))
        unsetenv("OLDPWD");
    setenv("SHLVL", "0", 0);
    unsetenv("PS1");
    unsetenv("PS2");
    unsetenv("_");
}

struct task_shell task_command_shell(const char *chosen)
{
    if (*chosen)
        return (struct task_shell){chosen, false};
    if (!strcmp(shell_bash_or_sh(), "/bin/sh"))
        return (struct task_shell){"/bin/sh", false};
    change_environment_as_bash_would();
    return (struct task_shell){"/bin/bash", is_environment_inert()};
}

static bool has_only_plain_characters(const char *line)
{
    for (const unsigned char *p = (const unsigned char *)line; *p; p++) {
        bool letter = (*p | 0x20) >= 'a' && (*p | 0x20) <= 'z';

        if (!letter && !(*p >= '0' && *p <= '9') && !strchr(" \t_-+./:,=@%", *p))
            return false;
    }
    return true;
}

/* Red Hat 7 spells an exported one in its own way. */
static bool is_function(const char *word)
{
    char name[256];

    snprintf(name, sizeof name, "BASH_FUNC_%s%%%%", word);
    if (getenv(name))
        return true;
    snprintf(name, sizeof name, "BASH_FUNC_%s()", word);
    return getenv(name) != NULL;
}

/* Many have a namesake on some PATH. */
static bool shell_has_its_own(const char *word)
{
    static const char own[] =
        " . : alias bg bind break builtin caller case cd command compgen complete compopt continue "
        "coproc declare dirs disown do done echo elif else enable esac eval exec exit export false "
        "fc fg fi for function getopts hash help history if in jobs kill let local logout mapfile "
        "popd printf pushd pwd read readarray readonly return select set shift shopt source "
        "suspend test then time times trap true type typeset ulimit umask unalias unset until wait "
        "while ";

    return strchr(word, '=') || *word == '%' || is_among(word, strlen(word), own) ||
           is_function(word);
}

static void make_from_line(struct task_command *c, const char *line, const char *shell,
                           bool skippable)
{
    /* The space keeps it from being taken for an option. */
    char *spaced = *line == '-' || *line == '+' ? xasprintf(" %s", line) : NULL;

    if (skippable && has_only_plain_characters(line))
        strv_split(&c->plain, line, " \t");
    if (c->plain.count && shell_has_its_own(c->plain.v[0]))
        strv_free(&c->plain);
    if (skippable && !strcmp(line, "true") && !is_function(line))
        strv_add(&c->plain, "/bin/true"); /* without arguments, it does what the builtin does */
    shell_command(&c->shelled, shell, spaced ? spaced : line);
    free(spaced);
}

void task_command_make(struct task_command *c, const qt_run *run, const struct strv *variables,
                       const struct task_shell *shell)
{
    *c = (struct task_command){0};
    if (run->argv.qt_words_len)
        strv_unpack(&c->plain, run->argv.qt_words_val, run->argv.qt_words_len);
    else
        make_from_line(c, run->command, shell->path, shell->skippable && are_inert(variables));
}

void task_command_free(struct task_command *c)
{
    strv_free(&c->plain);
    strv_free(&c->shelled);
}
