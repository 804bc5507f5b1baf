/* The variables that Grid Engine, and a queue's starter_method, gave our script or task. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/spawn.h"
#include "plugin/common/given.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/gespool.h"

/* Set for a starter that we run, in case that runs a program of ours. */
#define ASKING_VARIABLE "QTETHER_ASKING_STARTER"
#define SLEEP_S "29.9989" /* ends by itself, should a daemon have started it out of our reach */

enum {
    STARTER_WAIT_S = 10
};

/* As its program, or as what its interpreter reads. A script may name itself in a later word. */
static bool runs_script(pid_t pid, const char *script, const char *starter)
{
    struct strv words = {0};
    size_t operand = 1;

    given_read_process(pid, "cmdline", &words);
    while (operand < words.count && *words.v[operand] == '-')
        operand++;

    bool runs = words.count && !strv_has(&words, starter) &&
                (!strcmp(words.v[0], script) ||
                 (operand < words.count && !strcmp(words.v[operand], script)));
    strv_free(&words);
    return runs;
}

/* The process that STARTER made of the script, or 0. One that has gone on to exec another program
 * will not do, since its first environment has the script's exports. */
static pid_t find_started_script(const char *starter)
{
    const char *script = getenv("JOB_SCRIPT");
    pid_t first = (pid_t)gespool_number("job_pid");
    pid_t found = 0;
    struct proc_state state;

    if (!script || (first && runs_script(first, script, starter)))
        return script ? first : 0;
    for (pid_t pid = getpid(); pid > 1 && pid != first && proc_state(pid, &state);) {
        if (runs_script(pid, script, starter))
            found = pid;
        pid = state.parent;
    }
    return found;
}

/* Whether the command that the starter was given runs among L, and its first environment. */
static bool read_command(const struct proc_table *table, const struct lineage *l,
                         struct strv *given)
{
    size_t known = given->count;
    size_t index = 0;

    for (const struct proc_entry *p;
         given->count == known && (p = descendants_next(table, l, &index));) {
        struct strv words = {0};

        if (!strcmp(p->state.name, "sleep"))
            given_read_process(p->pid, "cmdline", &words);
        if (strv_has(&words, SLEEP_S))
            given_read_process(p->pid, "environ", given);
        strv_free(&words);
    }
    return given->count > known;
}

/* The starter is killed while its command runs. What it does after that, such as removing a scratch
 * directory, is meant for the job's end. */
static void follow_starter(const char *starter, pid_t pid, struct strv *given)
{
    struct lineage l = {.pid = pid};
    uint64_t began = clock_ms();

    for (bool over = false; !over && waitpid(pid, NULL, WNOHANG) == 0;) {
        usleep((useconds_t)(2 + (clock_ms() - began) / 8) * 1000);

        struct proc_table *table = proc_table_take();
        bool found = read_command(table, &l, given);

        over = found || clock_ms() - began > STARTER_WAIT_S * UINT64_C(1000);
        if (over) {
            descendants_signal(table, &l, SIGSTOP); /* so that none sees another's end */
            descendants_signal(table, &l, SIGKILL);
        }
        if (found)
            waitpid(pid, NULL, 0);
        else if (over)
            fprintf(stderr,
                    "qtether: the starter_method %s did not run a command within %d s; the "
                    "variables that it sets count as the script's\n",
                    starter, STARTER_WAIT_S);
        proc_table_free(table);
    }
}

/* Runs STARTER as for a task on this host, to see what it sets. */
static void ask_starter(char *starter, struct strv *given)
{
    struct strv env = {0};
    struct error ignored;

    if (!getenv(ASKING_VARIABLE) && gespool_starter_environment(&env)) {
        strv_set(&env, ASKING_VARIABLE, "1");

        struct spawn s = {.argv = (char *[]){starter, "/bin/sleep", SLEEP_S, NULL},
                          .env = env.v,
                          .cwd = strv_get(env.v, "SGE_CWD_PATH"),
                          .fallback_cwd = "/",
                          .fds = {-1, -1, -1},
                          .fd_count = 3};
        pid_t pid = spawn(&s, NULL, &ignored);

        if (pid > 0)
            follow_starter(starter, pid, given);
    }
    strv_free(&env);
}

void ge_read_given(const struct job *job, bool may_ask, struct strv *given)
{
    char *starter = gespool_starter_method();
    bool of_task = gespool_is_of_task();
    pid_t started = !starter ? 0 : of_task ? given_find_keeper() : find_started_script(starter);

    (void)job;
    gespool_read("environment", given);
    given_read_process(started, "environ", given);
    if (starter && !started && !of_task && may_ask)
        ask_starter(starter, given);
    free(starter);
}
