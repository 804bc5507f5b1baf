#include "plugin/pbs/start/pbs_start.h"
#include "plugin/pbs/start/pbs_devices.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/net/net.h"
#include "lib/util/proc.h"
#include "plugin/common/given.h"
#include "plugin/pbs/nodefile.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_job_end.h"
#include "plugin/pbs/start/chunk_cpus.h"

enum {
    STAT_FIELDS_TO_START_TIME = 19 /* after the state */
};

enum whose {
    OURS,
    ANOTHERS,
    UNRESOLVED
};

/* Only an address of this host can be bound. */
static enum whose whose_name(const char *name)
{
    struct endpoints found;
    struct error ignored;
    bool ours = false;

    if (net_resolve(&found, name, 0, &ignored) < 0)
        return UNRESOLVED;
    for (unsigned i = 0; i < found.count && !ours; i++) {
        int fd = socket(found.at[i].any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        ours = fd >= 0 && bind(fd, &found.at[i].any, sizeof found.at[i]) == 0;
        if (fd >= 0)
            close(fd);
    }
    return ours ? OURS : ANOTHERS;
}

/* This host comes first, perhaps under an interface's name, unless its chunk has mpiprocs=0.
 * Returns -1 if it is not there at all. */
static int find_this_host(const struct allocation *hosts, const char *hostname)
{
    struct error ignored;
    int found = allocation_find(hosts, hostname, &ignored);

    if (found >= 0 || !allocation_hosts(hosts))
        return MAX(found, -1);
    if (whose_name(allocation_name(hosts, 0)) != ANOTHERS)
        return 0;
    for (unsigned i = 1; i < allocation_hosts(hosts); i++)
        if (whose_name(allocation_name(hosts, i)) == OURS)
            return (int)i;
    return -1;
}

static int add_host(struct grant *grant, const struct nodefile *nf, unsigned host,
                    struct error *err)
{
    const struct allocation *hosts = nodefile_hosts(nf);

    grant->places[allocation_hosts(grant->allocation)] = nodefile_node_id(nf, host);
    return allocation_add(grant->allocation, allocation_name(hosts, host),
                          allocation_slots(hosts, host), err);
}

static int add_hosts(struct grant *grant, const struct nodefile *nf, struct error *err)
{
    unsigned count = allocation_hosts(nodefile_hosts(nf));
    char hostname[HOST_NAME_MAX + 1] = "";

    gethostname(hostname, sizeof hostname - 1);
    grant->allocation = allocation_create();
    grant->places = xcalloc(count + 1, sizeof *grant->places);
    grant->places[0] = NO_PLACE;

    int master = find_this_host(nodefile_hosts(nf), hostname);
    int result = master < 0 ? allocation_add(grant->allocation, hostname, 0, err)
                            : add_host(grant, nf, (unsigned)master, err);
    for (unsigned i = 0; result == 0 && i < count; i++)
        if ((int)i != master)
            result = add_host(grant, nf, i, err);
    return result;
}

static int read_grant(const struct job *job, struct grant *grant, struct error *err)
{
    const char *path = getenv("PBS_NODEFILE");

    if (!path)
        return error_set(err, "PBS_NODEFILE is not set in job %s", job->id);

    struct nodefile *nf = nodefile_read(path, err);
    if (!nf)
        return -1;
    grant->only_master_starts = !pbs_flavour_of_job()->sisters_spawn;
    grant->extra_tasks = 1; /* PBS does not count tasks */
    snprintf(grant->rule, sizeof grant->rule, "%s",
             nodefile_rule(nf) == PLACE_ROUND_ROBIN ? "round_robin" : "fill_up");

    int result = add_hosts(grant, nf, err);
    if (result == 0 && pbs_flavour_of_job()->has_select)
        chunk_cpus_ask(nf, grant->allocation);
    nodefile_destroy(nf);
    return result;
}

static unsigned long long start_time(pid_t pid)
{
    struct buf stat = {0};
    const char *field = proc_read(pid, "stat", &stat) ? strrchr(buf_str(&stat), ')') : NULL;

    for (int i = 0; field && i <= STAT_FIELDS_TO_START_TIME; i++)
        field = strchr(field + 1, ' ');

    unsigned long long ticks = field ? strtoull(field, NULL, 10) : ULLONG_MAX;
    buf_free(&stat);
    return ticks;
}

static bool is_in_job(pid_t pid, const char *id)
{
    struct strv env = {0};

    given_read_process(pid, "environ", &env);

    const char *theirs = strv_get(env.v, "PBS_JOBID");
    bool same = theirs && !strcmp(theirs, id);
    strv_free(&env);
    return same;
}

/* PBS tells no task which process the script is. It is the job's oldest session leader. */
static pid_t find_script(void)
{
    const char *id = getenv("PBS_JOBID");
    const char *nodefile = getenv("PBS_NODEFILE");
    unsigned long long oldest = ULLONG_MAX;
    pid_t script = 0;

    if (nodefile && access(nodefile, F_OK) < 0 && errno == ENOENT)
        return -1;

    DIR *proc = id ? opendir("/proc") : NULL;
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct stat owner;

        if (pid <= 0 || getsid(pid) != pid || pid == getsid(0) ||
            fstatat(dirfd(proc), entry->d_name, &owner, 0) < 0 || owner.st_uid != getuid())
            continue;

        unsigned long long started = start_time(pid);
        if (started < oldest && is_in_job(pid, id)) {
            oldest = started;
            script = pid;
        }
    }
    if (proc)
        closedir(proc);
    return script;
}

static const char *const login_variables[] = {"PBS_*", "NCPUS", NULL};

const struct scheduler_start pbs_start = {
    .read_grant = read_grant,
    .find_script = find_script,
    .end_reader = &pbs_end_reader,
    .device_reader = &pbs_device_reader,
    .starter = &tm_starter,
    .login_variables = login_variables,
    .kills_by_session = true,
};
