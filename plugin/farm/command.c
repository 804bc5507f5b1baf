#include "plugin/farm/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/shell.h"

const char *command_default_shell(void)
{
    return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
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

/* The shell's other words are on no PATH, so their exec fails and the shell gets the line. */
static bool shell_has_its_own(const char *word)
{
    static const char *const twins[] = {"echo", "kill", "printf", "pwd", "test", "time"};
    char function[128];

    for (size_t i = 0; i < COUNT_OF(twins); i++)
        if (!strcmp(word, twins[i]))
            return true;
    snprintf(function, sizeof function, "BASH_FUNC_%s%%%%", word);
    return strchr(word, '=') || getenv(function);
}

void command_make(struct command *c, const char *line, const char *shell, bool always)
{
    /* The space keeps it from being taken for an option. */
    char *spaced = *line == '-' || *line == '+' ? xasprintf(" %s", line) : NULL;

    *c = (struct command){0};
    if (!always && has_only_plain_characters(line))
        strv_split(&c->plain, line, " \t");
    if (c->plain.count && shell_has_its_own(c->plain.v[0]))
        strv_free(&c->plain);
    shell_command(&c->shelled, shell, spaced ? spaced : line);
    free(spaced);
}

void command_free(struct command *c)
{
    strv_free(&c->plain);
    strv_free(&c->shelled);
}
