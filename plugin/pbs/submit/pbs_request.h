/* What a PBS submission asks for, from its arguments and directives. This module does no I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A zeroed request is empty. Strings are NULL where the option was not given. */
struct pbs_request {
    json_t *resources; /* -l, with strings for values; NULL if there are none */
    char *queue;
    char *variables; /* the one -v that counts */
    char *prefix;    /* -C */
    bool all_variables;
    bool interactive;

    size_t operand; /* the index in ARGS at which the options end */
    bool command;   /* the operands are "--" and a command, not a script */
    bool surplus;   /* words follow the script, and qsub will refuse them */
};

/* Each returns false for what it does not understand. ARGS follow the program's name and end with
 * NULL. They are read first, and hold over the directives in SCRIPT that start with PREFIX. */
bool pbs_request_read_command(struct pbs_request *r, char *const *args);
bool pbs_request_read_script(struct pbs_request *r, const char *script, const char *prefix);

void pbs_request_free(struct pbs_request *r);
