#include "shim/shim_guard.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/job.h"
#include "lib/util/proc.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gespool.h"

static bool is_us(uid_t user)
{
    return user == getuid() && user == geteuid();
}

/* execd makes the job's directory for its owner, which spares the name service a question. */
static bool owns_gridengine_job(char *const *config)
{
    const char *tmpdir = strv_get(config, "tmpdir");
    const char *name = strv_get(config, "job_owner");
    struct stat st;

    if (tmpdir && lstat(tmpdir, &st) == 0 && st.st_uid && is_us(st.st_uid))
        return true;

    const struct passwd *owner = name ? getpwnam(name) : NULL;
    return owner && is_us(owner->pw_uid);
}

/* The shepherd takes on the job's group just before it starts the script or task, writes "job_pid"
 * just after, and "usage" when that has ended. Its other children are the site's. */
static bool is_gridengine_procedure(void)
{
    if (gespool_has("usage"))
        return true;

    pid_t script = (pid_t)gespool_number("job_pid");
    if (!script)
        return !gespool_has_marked_us();

    pid_t pid = getppid();
    struct proc_state state;

    if (script == getpid() || script == pid)
        return false;
    for (pid_t shepherd = (pid_t)gespool_number("pid"); pid != shepherd; pid = state.parent)
        if (pid == script || pid <= 1 || !proc_state(pid, &state))
            return false;
    return true;
}

/* PBS gives its own procedures no variables of the job's, but sudo -E does. */
static bool is_in_pbs_job_of_another(void)
{
    const char *tmpdir = getenv("TMPDIR");
    struct stat st;

    return tmpdir && getenv("PBS_JOBID") && text_starts_with(basename(tmpdir), "pbs.") &&
           stat(tmpdir, &st) == 0 && !is_us(st.st_uid);
}

static bool gridengine_job_is_over(void)
{
    struct job job;

    return gespool_is_gone() && job_from_environment(&job) && job.scheduler == SCHEDULER_GRIDENGINE;
}

enum standing shim_guard_check(void)
{
    struct strv config = {0};
    bool spooled = gespool_read("config", &config);
    bool stranger = spooled ? !owns_gridengine_job(config.v) : is_in_pbs_job_of_another();

    strv_free(&config);
    if (stranger)
        return STANDING_STRANGER;
    if (spooled ? is_gridengine_procedure() : gridengine_job_is_over())
        return STANDING_PROCEDURE;
    return STANDING_FREE;
}
