/* The schedulers, and the only way to their code from outside their folders.
 *
 * Each has four facets, which are separate objects in separate source files. A program links only
 * the facets that it asks for, which keeps OpenSSL and libevent out of the launch shims. */
#pragma once

#include "lib/job/job.h"
#include "lib/util/softlimits.h"
#include "lib/util/strv.h"

/* X(KIND, name, ...). The folder plugin/name defines name_detect, name_start, name_submit and
 * name_admin. Local jobs, which have no scheduler, have the first two. Add only at the end: the
 * kinds' numbers travel on the wire. */
#define SCHEDULERS(X, ...)                                                                         \
    X(SCHEDULER_GRIDENGINE, gridengine, __VA_ARGS__)                                               \
    X(SCHEDULER_PBS, pbs, __VA_ARGS__)

#define SCHEDULER_KIND(kind, ...) kind,
#define SCHEDULER_DECLARE(kind, name, facet) extern const struct scheduler_##facet name##_##facet;
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is one link in a chain of conditionals */
#define SCHEDULER_CHOOSE(kind, name, facet, wanted) (wanted) == (kind) ? &name##_##facet:

enum scheduler_kind {
    SCHEDULER_LOCAL,
    SCHEDULERS(SCHEDULER_KIND, ) SCHEDULER_COUNT
};

SCHEDULERS(SCHEDULER_DECLARE, detect)
SCHEDULERS(SCHEDULER_DECLARE, start)
SCHEDULERS(SCHEDULER_DECLARE, submit)
SCHEDULERS(SCHEDULER_DECLARE, admin)
extern const struct scheduler_detect local_detect;
extern const struct scheduler_start local_start;

/* What a process can learn of the job around it: below. */
static inline const struct scheduler_detect *scheduler_detect(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, detect, kind)(&local_detect);
}

/* The allocation, and agents on its hosts: plugin/common/starter.h. */
static inline const struct scheduler_start *scheduler_start(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, start, kind)(&local_start);
}

/* Checking, submitting and following jobs. NULL for local jobs. */
static inline const struct scheduler_submit *scheduler_submit(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, submit, kind) NULL;
}

/* Installing, uninstalling and examining a site. NULL for local jobs. */
static inline const struct scheduler_admin *scheduler_admin(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, admin, kind) NULL;
}

/* A scheduler also runs the site's procedures with a job's variables and PATH, as any user, and
 * their failure can put a queue in error. In rising order of distrust: */
enum caller_role {
    CALLER_ORDINARY,  /* the owner within the script's life, or no sign of a job */
    CALLER_PROCEDURE, /* the owner, before or after the script, or in a queue's method */
    CALLER_STRANGER   /* another user: the job's variables are not to be trusted */
};

/* Every launch pays for this facet, so it uses the C library alone and starts no process unasked.
 * Any member but NAME and ADD_MPI_VARIABLES may be zero. */
struct scheduler_detect {
    const char *name;

    /* Sets JOB if the environment names one of this scheduler's. It seldom reads a file. */
    bool (*find_job)(struct job *job);

    /* For job_find_variables(). Only inside one of its jobs may it run a command. */
    bool (*find_variables)(void);

    /* Whether the job found is certainly ours, though qsub -V has brought the variables of a
     * scheduler later in the list. */
    bool (*is_certain)(void);

    /* Goes by what the scheduler has recorded, and by nothing that a job sets. */
    enum caller_role (*caller_role)(void);

    /* Whether the job's script, or the task's command, has run and is over. */
    bool (*script_has_ended)(void);

    /* The path of a file written as the job's clock started, or NULL. The caller frees it. */
    char *(*first_file)(void);

    /* Where the scheduler's commands are, or NULL. The caller frees it. */
    char *(*command_directory)(void);

    /* Those that say which job this is, for job_variable_is_listed(). */
    const char *const *job_variables;

    /* Likewise, those that stay the target host's own, beside those common to all schedulers. */
    const char *const *host_variables;

    const char *array_variable; /* the index of an array's task */
    const char *pe_variable;    /* the job's parallel environment, which settings may depend on */

    /* For job_restore_variables(). */
    void (*restore_variables)(const struct job *job, struct strv *env);

    /* Appends what the scheduler or the site gave our script or task as it started. If no record of
     * that is left and MAY_ASK is set, it may run a program of the site's to find out. */
    void (*read_given)(const struct job *job, bool may_ask, struct strv *given);

    /* Appends what makes an MPI that is started from our environment launch through us. */
    void (*add_mpi_variables)(struct strv *added);

    /* Appends, packed, what the scheduler's launcher tells a task of its caller on HOST. */
    void (*describe_caller)(const char *host, struct buf *out);
    bool tasks_inherit_no_umask;

    /* The process name of what starts scripts and tasks, whose limits they inherit. */
    const char *daemon_name;

    /* Sets those that the daemon is on record to have changed for our script or task. */
    void (*add_limits)(struct softlimits *granted);

    /* Whether our limit on RESOURCE may be one that it changed without a record. */
    bool (*may_have_set_limit)(int resource);

    /* What its users call the soft and the hard RLIMIT_CPU that it sets. */
    const char *cpu_limit_names[2];

    /* RLIMIT_AS is that of all the host's slots, and their processes may not pass it together. */
    bool limits_memory_by_host;

    /* In the process that the scheduler runs as a task: creates the file from which it will take
     * the task's exit status, or returns -1. See node/keeper/clean_exit.h. */
    int (*create_status_file)(void);
};

/* "local", "gridengine" or "pbs". */
const char *scheduler_name(enum scheduler_kind kind);

/* Returns false outside a job. A local job counts only inside the scheduler's job that it was
 * made in, so that qsub -V cannot carry it into another. */
bool job_from_environment(struct job *job);

/* The shell of an interactive job may lack the job's variables. This sets them in our environment,
 * so call it before any thread. */
void job_find_variables(void);

/* As job_from_environment(), passing over a local job. Outside any, JOB is zeroed. */
bool job_of_scheduler(struct job *job);

/* Sets in ENV the variables by which the scheduler knows JOB, which a script may have changed. */
void job_restore_variables(const struct job *job, struct strv *env);

/* The variable, and its value, by which processes find the local JOB. The caller frees it. */
#define JOB_LOCAL_VARIABLE "QTETHER_LOCAL_JOB"
char *job_local_value(const struct job *job);

/* The soft limits with which the scheduler started the script or task that we are part of, as far
 * as they can be found. These two read files. */
void job_granted_limits(const struct job *job, struct softlimits *granted);

/* Our soft limits that differ from those. Returns a bit for each further one that has a value in
 * CHANGED, but may be the scheduler's own. */
uint32_t job_changed_limits(struct softlimits *changed);

/* These ask every scheduler, in a job or not. */

/* A shim acts for a job only as CALLER_ORDINARY. */
enum caller_role scheduler_caller_role(void);

bool scheduler_script_has_ended(void);

/* Whether ENTRY, a NAME=VALUE, says which job a process is in. */
bool scheduler_is_job_variable(const char *entry);

/* The index of an array's task, or "". A user may have set it to finish that task's work by hand.
 */
const char *scheduler_array_task(void);

/* The job's parallel environment, for settings_load(), or NULL. */
const char *scheduler_pe(void);

/* What the options of a scheduler's launcher ask for. */
struct launcher_options {
    bool is_task; /* of the running job, and not a new job */
    bool no_input, no_shell, export_all;
    struct strv variables; /* NAME=VALUE, or NAME for the caller's value */
    const char *directory; /* "." for the caller's; NULL if none was named */
};

/* A scheduler's command for starting a task, which a shim imitates in a job of any kind. */
struct launcher {
    const char *name;

    /* Whether ARGS ask for a task, whatever program they were given to. */
    bool (*asks_for_task)(char *const *args);

    /* Appends the options that it takes from files. */
    void (*add_default_options)(struct strv *words);

    /* Takes the option WORD, and any value from *NEXT. Returns false for one we cannot honour. */
    bool (*take_option)(struct launcher_options *o, const char *word, char *const **next);

    /* Appends the options of a task that gets the caller's whole environment. */
    void (*add_task_options)(bool no_input, struct strv *argv);

    /* Whether it ignores SIGNAL, by which the scheduler warns the job's own processes. */
    bool (*ignores_signal)(int signal);

    const char *wrapper_variable;   /* names a program that is given the task's words */
    const char *directory_variable; /* where a task starts if no option says */
    const char *caller_prefix;      /* of the variables that describe_caller() sets */
};

extern const struct launcher gridengine_launcher;
