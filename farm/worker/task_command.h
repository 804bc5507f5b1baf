/* The words to exec for one line of a task file. */
#pragma once

#include "lib/util/strv.h"

struct task_shell {
    const char *path;
    bool skippable; /* it would pass our environment to a program unchanged, and run nothing else */
};

/* CHOSEN is the user's, or empty for bash where this host has it, else sh. Changes our environment
 * as that shell would, so call it before there are threads. */
struct task_shell task_command_shell(const char *chosen);

struct task_command {
    struct strv plain;   /* empty unless the line means the same without a shell */
    struct strv shelled; /* for the rest, and for a plain line whose program cannot be run */
};

void task_command_make(struct task_command *c, const char *line, const struct task_shell *shell);
void task_command_free(struct task_command *c);
