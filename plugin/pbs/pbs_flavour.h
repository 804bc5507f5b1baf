/* What differs between the schedulers that have PBS's variables and commands. Code asks a row,
 * never a name. */
#pragma once

#include "lib/util/error.h"

struct pbs_flavour {
    const char *name;
    const char *unsupported; /* why nothing of ours may start there, as a sentence, or NULL */

    /* How it is recognised. The last row, which has none of these, takes the rest. */
    const char *version_word;     /* in PBS_VERSION */
    const char *own_variables[2]; /* it sets both in a job... */
    const char *absent_variable;  /* ... and never this */
    const char *own_commands[2];  /* it has one or both */
    const char *own_symbol;       /* in its library, under whatever name that is installed */

    int not_published; /* another host's error for what a task has not yet posted */
};

/* None returns NULL. */

/* That of the PBS job around this process. Reads only the environment. */
const struct pbs_flavour *pbs_flavour_of_job(void);

/* That of PATH, a command such as qsub. It may block. */
const struct pbs_flavour *pbs_flavour_of_command(const char *path);

/* That of a task manager's LIBRARY. FIND is dlsym(). */
const struct pbs_flavour *pbs_flavour_of_library(void *library,
                                                 void *(*find)(void *library, const char *name));

/* Fails, saying why, if the commands that pbs_program() gives are unsupported. It may block. */
int pbs_flavour_check(struct error *err);
