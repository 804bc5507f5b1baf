/* The words to exec for one line of a task file. */
#pragma once

#include "lib/util/strv.h"
#include "lib/wire/farm.h"

struct task_shell {
    const char *path;
    bool skippable; /* it would pass our environment to a program unchanged, and run nothing else */
};

/* CHOSEN is the user's, or empty for bash where this host has it, else sh. Changes our environment
 * as that shell would, so call it before there are threads. */
struct task_shell task_command_shell(const char *chosen);

struct task_command {
    struct strv plain;   /* empty unless it is given as words, or means the same without a shell */
    struct strv shelled; /* for any line, since a plain one's program may not run */
};

/* VARIABLES are those that the task has over ours. */
void task_command_make(struct task_command *c, const qt_run *run, const struct strv *variables,
                       const struct task_shell *shell);
void task_command_free(struct task_command *c);
