/* The variables that Grid Engine, and a queue's starter_method, gave our script or task. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/proc.h"
#include "plugin/common/given.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/gespool.h"

static bool runs_script(pid_t pid, const char *script, const char *starter)
{
    struct strv words = {0};

    given_read_process(pid, "cmdline", &words);

    bool runs = strv_has(&words, script) && !strv_has(&words, starter);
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

void ge_read_given(const struct job *job, struct strv *given)
{
    char *starter = gespool_starter_method();

    (void)job;
    gespool_read("environment", given);
    if (starter)
        given_read_process(gespool_is_of_task() ? given_find_keeper()
                                                : find_started_script(starter),
                           "environ", given);
    free(starter);
}
