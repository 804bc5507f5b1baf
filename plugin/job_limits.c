/* Which of our soft limits are the scheduler's, and which the job has set since. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/proc.h"
#include "plugin/scheduler.h"

enum {
    ANCESTORS_MAX = 64,
    SOFT_COLUMN = 26 /* of /proc/PID/limits, whose lines are in the order of the resources */
};

/* The nearest ancestor that has NAME or is another user's, as sshd is. 0 if it is hidden. */
static pid_t find_daemon(const char *name)
{
    pid_t pid = getppid();

    for (int depth = 0; pid > 1 && depth < ANCESTORS_MAX; depth++) {
        struct proc_state state;

        if (!proc_state(pid, &state))
            return 0;
        if (state.user != getuid() || !strcmp(state.name, name))
            break;
        pid = state.parent;
    }
    return pid;
}

static void read_daemon_limits(const char *name, struct softlimits *l)
{
    struct buf text = {0};
    pid_t daemon = find_daemon(name);
    char *rest = daemon && proc_read(daemon, "limits", &text) ? buf_str(&text) : NULL;

    strsep(&rest, "\n");
    for (int resource = 0; rest && resource < SOFTLIMITS_COUNT; resource++) {
        const char *line = strsep(&rest, "\n");

        if (strlen(line) > SOFT_COLUMN)
            softlimits_set(l, resource,
                           line[SOFT_COLUMN] == 'u' ? RLIM64_INFINITY
                                                    : strtoull(line + SOFT_COLUMN, NULL, 10));
    }
    buf_free(&text);
}

void job_granted_limits(const struct job *job, struct softlimits *granted)
{
    const struct scheduler_detect *s = scheduler_detect(job->scheduler);

    *granted = (struct softlimits){0};
    if (s->daemon_name)
        read_daemon_limits(s->daemon_name, granted);
    if (s->add_limits)
        s->add_limits(granted);
}

uint32_t job_changed_limits(struct softlimits *changed)
{
    struct softlimits granted;
    struct job job;
    uint32_t unsure = 0;

    softlimits_read(changed);
    if (!job_from_environment(&job))
        return 0;

    const struct scheduler_detect *s = scheduler_detect(job.scheduler);
    job_granted_limits(&job, &granted);
    for (int resource = 0; resource < SOFTLIMITS_COUNT; resource++) {
        if (softlimits_has(&granted, resource) &&
            granted.value[resource] == changed->value[resource])
            changed->given &= ~(1U << resource);
        else if (s->may_have_set_limit && s->may_have_set_limit(resource))
            unsure |= 1U << resource;
    }
    changed->given &= ~unsure;
    return unsure;
}
