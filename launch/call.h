/* What the caller of a launch shim asks for. */
#pragma once

#include "launch/ssh_wishes.h"
#include "lib/util/strv.h"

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

    bool by_our_name;   /* and not under that of a real program */
    bool from_open_mpi; /* with the options that we have told it to give */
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

void call_free(struct call *call);
