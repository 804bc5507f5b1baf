#include "plugin/gridengine/rsh/grant.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LIMITS = 7,
    CGROUPS_MAX = 16384
};

/* Those of queue_conf(5). */
static const int resources[LIMITS] = {RLIMIT_CORE,  RLIMIT_AS,  RLIMIT_CPU,  RLIMIT_DATA,
                                      RLIMIT_FSIZE, RLIMIT_RSS, RLIMIT_STACK};

static struct {
    struct rlimit limits[LIMITS];
    int niceness;
    cpu_set_t cores[8];
    bool has_cores;
    char cgroups_file[32], cgroups[CGROUPS_MAX];
} granted;

/* Lines of NUMBER:CONTROLLERS:PATH. */
static void read_cgroups(char text[CGROUPS_MAX])
{
    FILE *file = fopen(granted.cgroups_file, "re");

    text[file ? fread(text, 1, CGROUPS_MAX - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
}

void grant_set_aside(void)
{
    for (int i = 0; i < LIMITS; i++) {
        getrlimit(resources[i], &granted.limits[i]);

        rlim_t most = granted.limits[i].rlim_max;
        if (resources[i] != RLIMIT_CORE &&
            setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
            setrlimit(resources[i], &(struct rlimit){most, most});
    }
    granted.niceness = getpriority(PRIO_PROCESS, 0);
    granted.has_cores = sched_getaffinity(0, sizeof granted.cores, granted.cores) == 0;
    snprintf(granted.cgroups_file, sizeof granted.cgroups_file, "/proc/%d/cgroup", getpid());
    read_cgroups(granted.cgroups);
}

static void join_cgroup(char *line)
{
    char path[PATH_MAX];

    strsep(&line, ":");

    const char *mount = strsep(&line, ":");
    if (!line)
        return;
    if (strchr(mount, '='))
        mount = strchr(mount, '=') + 1;
    else if (!*mount && access("/sys/fs/cgroup/unified", F_OK) == 0)
        mount = "unified";
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/cgroup.procs", mount, line);

    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "%d\n", getpid());
        close(fd);
    }
}

/* pam_systemd moves its caller, our parent, to a login session's. */
static void rejoin_cgroups(void)
{
    static char now[CGROUPS_MAX];

    read_cgroups(now);
    if (strcmp(now, granted.cgroups) != 0)
        for (char *rest = granted.cgroups; rest;)
            join_cgroup(strsep(&rest, "\n"));
}

bool grant_restore(void)
{
    rejoin_cgroups();
    if (granted.has_cores)
        sched_setaffinity(0, sizeof granted.cores, granted.cores);
    if (getpriority(PRIO_PROCESS, 0) < granted.niceness &&
        setpriority(PRIO_PROCESS, 0, granted.niceness) < 0)
        return false;
    for (int i = 0; i < LIMITS; i++) {
        struct rlimit limit;

        getrlimit(resources[i], &limit);
        limit.rlim_cur = MIN(limit.rlim_cur, granted.limits[i].rlim_cur);
        limit.rlim_max = MIN(limit.rlim_max, granted.limits[i].rlim_max);
        if (setrlimit(resources[i], &limit) < 0)
            return false;
    }
    return true;
}
