#include "plugin/farm/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ARGUMENT_MAX = 131071 /* the kernel's, for one argument */
};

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

/* The pieces are passed as they are, for the shell to join. */
static void add_long_line(struct strv *argv, const char *line, size_t len, const char *shell)
{
    struct buf script = {0};

    buf_printf(&script, "eval \"set --;");
    for (size_t i = 1; (i - 1) * ARGUMENT_MAX < len; i++)
        buf_printf(&script, "${%zu}", i);
    buf_printf(&script, "\"");
    strv_add(argv, buf_str(&script));
    strv_add(argv, shell);
    for (size_t at = 0; at < len; at += ARGUMENT_MAX)
        strv_addf(argv, "%.*s", ARGUMENT_MAX, line + at);
    buf_free(&script);
}

void command_make(struct command *c, const char *line, const char *shell, bool always)
{
    size_t len = strlen(line);

    *c = (struct command){0};
    if (!always && has_only_plain_characters(line))
        strv_split(&c->plain, line, " \t");
    if (c->plain.count && shell_has_its_own(c->plain.v[0]))
        strv_free(&c->plain);
    strv_add(&c->shelled, shell);
    strv_add(&c->shelled, "-c");
    if (len > ARGUMENT_MAX)
        add_long_line(&c->shelled, line, len, shell);
    else /* the space keeps it from being taken for an option */
        strv_addf(&c->shelled, "%s%s", *line == '-' || *line == '+' ? " " : "", line);
}

void command_free(struct command *c)
{
    strv_free(&c->plain);
    strv_free(&c->shelled);
}
