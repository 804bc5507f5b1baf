#include "lib/util/memory_holders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/util/cgroup_memory.h"
#include "lib/util/proc.h"
#include "lib/util/strv.h"

enum {
    PROCESSES_MAX = 65536,
    NAMED_MAX = 256 /* of the largest */
};

enum memory_measure {
    MEASURE_ADDRESS_SPACE,
    MEASURE_RESIDENT,
    MEASURES
};

struct holding {
    uint64_t size; /* first, for the sort: by the measure that counts */
    uint64_t sizes[MEASURES];
    pid_t pid;
};

static uint64_t soft_limit(pid_t pid, int resource)
{
    struct rlimit64 limit;

    return prlimit64(pid, resource, NULL, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

/* Appends a struct holding for ROOT and each descendant, and adds them up. */
static void measure_all(pid_t root, struct buf *all, uint64_t totals[MEASURES])
{
    struct buf pids = {0};
    struct buf text = {0};

    buf_add(&pids, &root, sizeof root);
    for (size_t i = 0; i < MIN(pids.len / sizeof root, PROCESSES_MAX); i++, text.len = 0) {
        struct holding h = {.pid = ((const pid_t *)(const void *)pids.data)[i]};

        proc_read(h.pid, "statm", &text);

        char *at = buf_str(&text);
        for (int m = 0; m < MEASURES; m++)
            totals[m] += h.sizes[m] = strtoull(at, &at, 10) * (uint64_t)getpagesize();
        buf_add(all, &h, sizeof h);
        proc_children(h.pid, &pids);
    }
    buf_free(&text);
    buf_free(&pids);
}

/* By its variables, so that the ranks of an MPI's own mpirun are known too. */
static void name_owner(pid_t pid, char *name, size_t size)
{
    static const char *const mpi_ranks[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
    struct buf packed = {0};
    struct strv env = {0};
    const char *rank = NULL;

    proc_read(pid, "environ", &packed);
    strv_unpack(&env, packed.data, packed.len);
    for (size_t i = 0; i < COUNT_OF(mpi_ranks) && !rank; i++)
        rank = strv_get(env.v, mpi_ranks[i]);
    if (strv_get(env.v, "QTETHER_RANK") && strv_get(env.v, "QTETHER_STEP"))
        snprintf(name, size, "rank %s of step %s", strv_get(env.v, "QTETHER_RANK"),
                 strv_get(env.v, "QTETHER_STEP"));
    else if (strv_get(env.v, "QTETHER_TASK_ID"))
        snprintf(name, size, "task %s of the farm", strv_get(env.v, "QTETHER_TASK_ID"));
    else if (rank)
        snprintf(name, size, "rank %s", rank);
    else
        snprintf(name, size, "process %d", (int)pid);
    strv_free(&env);
    buf_free(&packed);
}

static int largest_first(const void *a, const void *b)
{
    return (*(const uint64_t *)a < *(const uint64_t *)b) -
           (*(const uint64_t *)a > *(const uint64_t *)b);
}

static void find_holder(struct holding *all, size_t count, enum memory_measure measure,
                        struct memory_holders *m)
{
    char(*names)[64] = xcalloc(NAMED_MAX, sizeof *names);
    struct proc_state state = {0};

    for (size_t i = 0; i < count; i++)
        all[i].size = all[i].sizes[measure];
    qsort(all, count, sizeof *all, largest_first);
    for (size_t i = 0; i < MIN(count, NAMED_MAX); i++) {
        size_t first = 0;

        name_owner(all[i].pid, names[i], sizeof *names);
        while (strcmp(names[first], names[i]) != 0)
            first++;
        all[first].size += first < i ? all[i].size : 0;
        if (all[first].size > m->held) {
            m->held = all[first].size;
            proc_state(all[first].pid, &state);
            snprintf(m->holder, sizeof m->holder, "%s (%s)", names[first], state.name);
        }
    }
    free(names);
}

static double share(uint64_t part, uint64_t whole)
{
    return (double)part / (double)MAX(whole, 1);
}

void memory_holders_take(pid_t root, struct memory_holders *m)
{
    uint64_t limits[MEASURES] = {soft_limit(root, RLIMIT_AS),
                                 MIN(soft_limit(root, RLIMIT_RSS), cgroup_memory_limit(root))};
    uint64_t totals[MEASURES] = {0};
    struct buf all = {0};

    *m = (struct memory_holders){0};
    if (MIN(limits[0], limits[1]) == UINT64_MAX)
        return;
    measure_all(root, &all, totals);

    enum memory_measure nearest = share(totals[1], limits[1]) > share(totals[0], limits[0]);
    m->total = totals[nearest];
    m->allowed = limits[nearest];
    if (all.data && m->total >= m->allowed / 2)
        find_holder((void *)all.data, all.len / sizeof(struct holding), nearest, m);
    buf_free(&all);
}
