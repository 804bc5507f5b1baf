/* What the caller of a launch shim asks for. Parsing looks at the arguments and nothing else. */
#pragma once

#include "lib/util/strv.h"
#include "shim/ssh_wishes.h"

struct call {
    /* Whether this is a command for a host, with no wish that only the real program can meet.
     * If not, OBSTACLE is the first argument in the way, or NULL if the host or command is missing.
     * ssh needs no command. */
    bool is_launch;
    const char *obstacle;
    const char *obstacle_value; /* the next argument, if that belongs to it */

    const char *host;
    char *const *words;
    char *own_host; /* what HOST points to, if that is not an argument */
    char *user;     /* NULL: the caller */

    bool no_input;
    bool no_shell;
    bool own_shell; /* see QT_LAUNCH_OWN_SHELL */
    bool no_config; /* ssh is to read no ssh_config */
    bool quiet;
    bool no_x11; /* -x, which an MPI gives only to what it takes for ssh */
    bool export_all;
    struct strv variables; /* NAME=VALUE, or NAME for the caller's value */
    struct strv patterns;  /* of SendEnv */
    const char *directory; /* "." for the caller's; NULL if none was named */
    struct ssh_wishes ssh;
};

/* ARGS follow the program's name and end with NULL. CALL borrows from them, and is to be freed
 * whatever it says. */
void call_parse_qrsh(char *const *args, struct call *call);
void call_parse_ssh(char *const *args, struct call *call);
void call_parse_rsh(char *const *args, struct call *call);
void call_parse_tmrsh(char *const *args, struct call *call);

/* WORDS are a setting of ssh's, which counts if it is SendEnv or SetEnv. Returns false for a value
 * that we cannot honour. */
bool call_take_environment(struct call *call, char *const *words);

/* From a value of ssh's LogLevel. */
void call_set_log_level(struct call *call, const char *level);

void call_free(struct call *call);
