/* The shell of qlogin, or of qrsh without a command, has none of its job's variables. It is a
 * descendant of the job's shepherd, whose spool has them. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "lib/util/clock.h"
#include "lib/util/proc.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gespool.h"

#define SPOOL_VARIABLE "SGE_JOB_SPOOL_DIR"

enum {
    ASK_MS = 10000
};

static pid_t find_shepherd(void)
{
    struct proc_state state;

    for (pid_t pid = getppid(); pid > 1 && proc_state(pid, &state); pid = state.parent)
        if (text_starts_with(state.name, "sge_shepherd"))
            return pid;
    return 0;
}

/* Leaves its name in our environment. */
static bool find_spool(const char *configuration, const char *host, pid_t shepherd)
{
    struct geobject conf = {0};
    struct error ignored;
    glob_t jobs = {0};
    bool found = false;

    gecell_object("-sconf", configuration, clock_ms() + ASK_MS, &conf, &ignored);

    const char *spool = geobject_get(&conf, "execd_spool_dir");
    char *pattern =
        spool ? xasprintf("%s/%.*s/active_jobs/*", spool, (int)hostname_short_length(host), host)
              : NULL;

    if (pattern)
        glob(pattern, GLOB_NOSORT, NULL, &jobs);
    for (size_t i = 0; !found && i < jobs.gl_pathc; i++) {
        setenv(SPOOL_VARIABLE, jobs.gl_pathv[i], 1);
        found = gespool_number("pid") == (unsigned)shepherd;
    }
    globfree(&jobs);
    geobject_free(&conf);
    free(pattern);
    return found;
}

static bool is_interactive_and_parallel(void)
{
    char *script = gespool_setting("script_file");
    bool is_interactive = script && (!strcmp(script, "QLOGIN") || !strcmp(script, "QRLOGIN"));

    free(script);
    return is_interactive && gespool_has("pe_hostfile");
}

static void take_variables(void)
{
    static const char *const others[] = {"PE_HOSTFILE", "QUEUE", "TMPDIR", "TMP", NULL};
    struct strv spooled = {0};

    gespool_read("environment", &spooled);
    for (size_t i = 0; i < spooled.count; i++) {
        char *value = spooled.v[i];

        if (job_variable_is_listed(value, gridengine_detect.job_variables) ||
            job_variable_is_listed(value, others)) {
            const char *name = strsep(&value, "=");

            setenv(name, value, 0);
        }
    }
    strv_free(&spooled);
}

bool ge_find_variables(void)
{
    pid_t shepherd = getenv(SPOOL_VARIABLE) ? 0 : find_shepherd();
    char host[256] = "";

    if (!shepherd)
        return false;
    gethostname(host, sizeof host - 1);

    bool found = (find_spool("global", host, shepherd) || find_spool(host, host, shepherd)) &&
                 is_interactive_and_parallel() && ge_caller_role() == CALLER_ORDINARY;
    if (found)
        take_variables();
    else
        unsetenv(SPOOL_VARIABLE);
    return found;
}
