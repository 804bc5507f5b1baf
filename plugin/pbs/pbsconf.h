/* This host's pbs.conf. The calls read a file, so they may block. */
#pragma once

enum {
    PBS_MOM_PORT = 15002
};

/* A setting such as "PBS_EXEC", where PBS's commands find it: in the environment, else in
 * $PBS_CONF_FILE or /etc/pbs.conf. NULL if it is in neither. The caller frees it. */
char *pbs_setting(const char *name);

/* The path of the command NAME under PBS_EXEC, since Grid Engine has commands of the same names, or
 * NAME itself if it is not there. The caller frees it. */
char *pbs_program(const char *name);

/* The port on which MoMs listen, unless a node has its own. */
unsigned pbs_mom_port(void);
