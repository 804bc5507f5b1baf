/* Which of our soft limits are the scheduler's, and which the job has set since. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/job.h"
#include "lib/util/proc.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/gevalue.h"

enum {
    ANCESTORS_MAX = 64,
    SOFT_COLUMN = 26 /* of /proc/PID/limits, whose lines are in the order of the resources */
};

/* The nearest ancestor of another user: the shepherd, pbs_mom or sshd. 0 if it is hidden. */
static pid_t find_daemon(void)
{
    pid_t pid = getppid();

    for (int depth = 0; pid > 1 && depth < ANCESTORS_MAX; depth++) {
        struct proc_state state;

        if (!proc_state(pid, &state))
            return 0;
        if (state.user != getuid() || !strcmp(state.name, "sge_shepherd") ||
            !strcmp(state.name, "pbs_mom"))
            break;
        pid = state.parent;
    }
    return pid;
}

static void read_daemon_limits(struct softlimits *l)
{
    struct buf text = {0};
    pid_t daemon = find_daemon();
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

/* NAN if it is missing or UNDEFINED. */
static double configured(const struct strv *config, const char *prefix, const char *name,
                         const char *suffix)
{
    char key[64];
    double value;

    snprintf(key, sizeof key, "%s%s%s", prefix, name, suffix);

    const char *text = strv_get(config->v, key);
    return text && gevalue_number(text, &value) ? value : NAN;
}

/* As the shepherd works them out, in its setrlimits(). */
static void add_gridengine_limits(struct softlimits *l)
{
    static const struct {
        const char *name;
        int resource;
        bool per_slot;
        double least;
    } known[] = {
        {"cpu", RLIMIT_CPU, true, 2},          {"fsize", RLIMIT_FSIZE, false, 15 << 10},
        {"data", RLIMIT_DATA, true, 10 << 20}, {"stack", RLIMIT_STACK, true, 1 << 20},
        {"core", RLIMIT_CORE, false, 0},       {"rss", RLIMIT_RSS, false, 10 << 20},
        {"vmem", RLIMIT_AS, true, 10 << 20},   {"descriptors", RLIMIT_NOFILE, true, 100},
        {"maxproc", RLIMIT_NPROC, true, 20},   {"memorylocked", RLIMIT_MEMLOCK, true, 4 << 10},
    };
    struct strv config = {0};

    gespool_read("config", &config);

    double slots = configured(&config, "", "host_slots", "");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        double soft = configured(&config, "s_", known[i].name, "");
        double hard = configured(&config, "h_", known[i].name, "");
        const char *side = isnan(soft) || hard < soft ? "h_" : "s_";
        double value = configured(&config, side, known[i].name, "");

        if (isnan(value))
            continue;
        value = MAX(value, known[i].least);
        if (known[i].per_slot && slots > 1 &&
            !(configured(&config, side, known[i].name, "_is_consumable_job") > 0))
            value *= slots;
        softlimits_set(l, known[i].resource, value < 0x1p63 ? (uint64_t)value : RLIM64_INFINITY);
    }
    strv_free(&config);
}

void job_granted_limits(const struct job *job, struct softlimits *granted)
{
    *granted = (struct softlimits){0};
    if (job->scheduler != SCHEDULER_LOCAL)
        read_daemon_limits(granted);
    if (job->scheduler == SCHEDULER_GRIDENGINE)
        add_gridengine_limits(granted);
}

/* pbs_mom sets these from the job's resources, soft and hard alike, and leaves no record of it. */
static bool may_be_from_pbs(int resource)
{
    struct rlimit64 own;

    return (resource == RLIMIT_AS || resource == RLIMIT_RSS || resource == RLIMIT_DATA ||
            resource == RLIMIT_CPU || resource == RLIMIT_FSIZE) &&
           getrlimit64(resource, &own) == 0 && own.rlim_cur == own.rlim_max;
}

uint32_t job_changed_limits(struct softlimits *changed)
{
    struct softlimits granted;
    struct job job;
    uint32_t unsure = 0;

    softlimits_read(changed);
    if (!job_from_environment(&job))
        return 0;
    job_granted_limits(&job, &granted);
    for (int resource = 0; resource < SOFTLIMITS_COUNT; resource++) {
        if (softlimits_has(&granted, resource) &&
            granted.value[resource] == changed->value[resource])
            changed->given &= ~(1U << resource);
        else if (job.scheduler == SCHEDULER_PBS && may_be_from_pbs(resource))
            unsure |= 1U << resource;
    }
    changed->given &= ~unsure;
    return unsure;
}
