/* The words to exec for one line of a task file. */
#pragma once

#include "lib/base/strv.h"

struct command {
    struct strv plain;   /* empty unless the line means the same without a shell */
    struct strv shelled; /* for the rest, and for a plain line whose program cannot be run */
};

/* bash where this host has it, else sh. */
const char *command_default_shell(void);

/* With ALWAYS, no line is plain. */
void command_make(struct command *c, const char *line, const char *shell, bool always);
void command_free(struct command *c);
