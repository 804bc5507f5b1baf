#include "node/agent/binding.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool comes_after(const struct binding_cpu *a, const struct binding_cpu *b)
{
    if (a->package != b->package)
        return a->package > b->package;
    return a->core != b->core ? a->core > b->core : a->number > b->number;
}

/* By insertion, since qsort() may allocate. */
static void sort(struct binding_cpu *cpus, unsigned count)
{
    for (unsigned i = 1; i < count; i++) {
        struct binding_cpu moved = cpus[i];
        unsigned place = i;

        for (; place && comes_after(&cpus[place - 1], &moved); place--)
            cpus[place] = cpus[place - 1];
        cpus[place] = moved;
    }
}

static bool starts_a_core(const struct binding_cpu *cpus, unsigned i)
{
    return !i || cpus[i].core != cpus[i - 1].core;
}

bool binding_choose(const struct binding *b, struct binding_cpu *cpus, unsigned count,
                    cpu_set_t *chosen)
{
    unsigned cores = 0;
    unsigned slots_seen = 0;

    sort(cpus, count);
    for (unsigned i = 0; i < count; i++)
        cores += starts_a_core(cpus, i);
    if (cores != b->host_slots && count != b->host_slots)
        return false;
    CPU_ZERO(chosen);
    for (unsigned i = 0; i < count; i++) {
        slots_seen += cores != b->host_slots || starts_a_core(cpus, i);
        for (unsigned j = 0; j < b->slot_count; j++)
            if (b->slots[j] + 1 == slots_seen)
                CPU_SET(cpus[i].number, chosen);
    }
    return CPU_COUNT(chosen) > 0;
}

/* The first number in the file, or FALLBACK. */
static unsigned read_topology(unsigned cpu, const char *name, unsigned fallback)
{
    char path[128];
    char text[16] = "";

    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%u/topology/%s", cpu, name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fallback;

    ssize_t len = read(fd, text, sizeof text - 1);
    close(fd);
    return len > 0 ? (unsigned)strtoul(text, NULL, 10) : fallback;
}

void binding_apply(const struct binding *b)
{
    struct binding_cpu cpus[CPU_SETSIZE];
    cpu_set_t granted;
    cpu_set_t chosen;
    unsigned count = 0;

    if (sched_getaffinity(0, sizeof granted, &granted) < 0 ||
        (unsigned)CPU_COUNT(&granted) < b->host_slots)
        return;
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &granted))
            cpus[count++] = (struct binding_cpu){cpu, read_topology(cpu, "physical_package_id", 0),
                                                 read_topology(cpu, "thread_siblings_list", cpu)};
    if (binding_choose(b, cpus, count, &chosen))
        sched_setaffinity(0, sizeof chosen, &chosen);
}
