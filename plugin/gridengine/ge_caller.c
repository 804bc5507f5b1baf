/* Whether we run as part of a job, or as one of the procedures around it, by the job's spool. */
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/proc.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/gespool.h"

static bool is_us(uid_t user)
{
    return user == getuid() && user == geteuid();
}

/* execd makes the job's directory for its owner, which spares the name service a question. */
static bool owns_job(char *const *config)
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
static bool is_procedure(void)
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

static bool job_is_over(void)
{
    struct job job;

    return gespool_is_gone() && job_from_environment(&job) && job.scheduler == SCHEDULER_GRIDENGINE;
}

enum caller_role ge_caller_role(void)
{
    struct strv config = {0};
    bool spooled = gespool_read("config", &config);
    bool stranger = spooled && !owns_job(config.v);

    strv_free(&config);
    if (stranger)
        return CALLER_STRANGER;
    return (spooled ? is_procedure() : job_is_over()) ? CALLER_PROCEDURE : CALLER_ORDINARY;
}
