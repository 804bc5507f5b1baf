/* What differs between the schedulers that have PBS's variables and commands. Code asks a row,
 * never a name. */
#pragma once

#include <stdbool.h>

struct pbs_flavour {
    const char *name;

    /* How it is recognised. The last row, which has none of these, takes the rest. */
    const char *version_word;     /* in PBS_VERSION */
    const char *own_variables[2]; /* it sets both in a job... */
    const char *absent_variable;  /* ... and never this */
    const char *own_commands[2];  /* it has one or both */
    const char *own_symbol;       /* in its library, under whatever name that is installed */

    const char *library; /* its task manager's, with the version */

    /* Another host's error for what a task has not yet posted. 0 where tm_publish() must never be
     * called, so that posts go through a mailbox. */
    int not_published;

    bool sisters_spawn;   /* tm_spawn() works between two hosts of which neither is the first */
    bool has_select;      /* whose chunks can have more CPUs than slots */
    const char *mom_path; /* how one MoM reaches another, as a cause of silence */
    const char *mom_logs; /* a command that would show it */

    /* Why its jobs get no hook, no check at submission and no trial job, or NULL. */
    const char *lacks;

    bool prints_json;         /* for -F json; otherwise it lists "NAME = VALUE" */
    const char *list_job;     /* qstat with each attribute on one line */
    const char *list_ended;   /* the same for a job that has ended */
    const char *ended_states; /* letters of job_state */
    int first_limit_status;   /* of a job that a MoM has killed for a limit; the others are below */
    const char *limits[6];    /* by those statuses */
    const char *chunks_option; /* for qsub, before a number of chunks */
    const char *chunk_cpus[2]; /* each is followed by the CPUs of a chunk */
    const char *chunk_gpus;    /* likewise */
};

/* The resource for which a MoM has killed a job that has this exit STATUS, or NULL. */
const char *pbs_limit_of_status(const struct pbs_flavour *f, long status);

/* None of these returns NULL. */

/* That of the PBS job around this process. Reads only the environment. */
const struct pbs_flavour *pbs_flavour_of_job(void);

/* That of PATH, a command such as qsub. It may block. */
const struct pbs_flavour *pbs_flavour_of_command(const char *path);

/* That of a task manager's LIBRARY. FIND is dlsym(). */
const struct pbs_flavour *pbs_flavour_of_library(void *library,
                                                 void *(*find)(void *library, const char *name));

/* That of the commands that pbs_program() gives. It may block. */
const struct pbs_flavour *pbs_flavour_of_commands(void);

/* Where those are installed, or NULL. The caller frees it. It may block. */
char *pbs_prefix(void);

/* Whether this host has the commands of a PBS that needs no pbs.conf. It may block. */
bool pbs_needs_no_conf(void);
