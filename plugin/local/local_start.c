/* No scheduler: the hosts are real agents on this machine, linked over loopback. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/wire/proto.h"
#include "plugin/common/held_command.h"

enum {
    LOCAL_HOSTS_MAX = 4096
};

static int grant_this_machine(struct allocation *a, struct error *err)
{
    char name[256] = "localhost";
    cpu_set_t cpus;

    gethostname(name, sizeof name - 1);
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return allocation_add(a, name, (unsigned)sysconf(_SC_NPROCESSORS_ONLN), err);
    return allocation_add(a, name, (unsigned)CPU_COUNT(&cpus), err);
}

static int read_grant(const struct job *job, struct grant *grant, struct error *err)
{
    const char *spec = grant->local_hosts;
    uint64_t hosts;
    uint64_t slots;

    (void)job;
    grant->allocation = allocation_create();
    grant->extra_tasks = 1;
    if (!spec)
        return grant_this_machine(grant->allocation, err);
    if (job_local_hosts(spec, &hosts, &slots, err) < 0 || hosts > LOCAL_HOSTS_MAX ||
        slots > QT_TASKS_MAX)
        return error_set(err, "--local-hosts %s: expected HOSTS[xSLOTS], at most %dx%d", spec,
                         LOCAL_HOSTS_MAX, QT_TASKS_MAX);
    for (unsigned i = 1; i <= hosts; i++) {
        char name[16];

        snprintf(name, sizeof name, "local%u", i);
        if (allocation_add(grant->allocation, name, (unsigned)slots, err) < 0)
            return -1;
    }
    return 0;
}

static pid_t find_script(void)
{
    return 0; /* the leader is told which process made the job */
}

static void *start(const struct start_request *request, const struct start_events *events,
                   void *arg)
{
    return held_command_start(request, NULL, events, arg);
}

static const struct starter local_starter = {.start = start, .free = held_command_free};

const struct scheduler_start local_start = {
    .read_grant = read_grant,
    .find_script = find_script,
    .starter = &local_starter,
};
