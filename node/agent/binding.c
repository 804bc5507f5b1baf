#include "node/agent/binding.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    THREADS_A_CORE_MAX = 8
};

static bool meet(const cpu_set_t *a, const cpu_set_t *b)
{
    cpu_set_t both;

    CPU_AND(&both, a, b);
    return CPU_COUNT(&both);
}

/* Adds the CPUs that WORDS number, from word FIRST on. */
static void add_cpus(const struct strv *words, size_t first, cpu_set_t *cpus)
{
    uint64_t cpu;

    for (size_t i = first; i < words->count; i++)
        if (text_uint(words->v[i], CPU_SETSIZE - 1, &cpu))
            CPU_SET(cpu, cpus);
}

static void add_unit(struct core_map *m, const cpu_set_t *cpus, unsigned numa_node)
{
    m->units = xreallocarray(m->units, m->count + 1, sizeof *m->units);
    m->units[m->count++] = (struct core_unit){.cpus = *cpus, .numa_node = numa_node};
}

static void split_into_threads(struct core_map *m)
{
    struct core_map threads = {0};

    for (const struct core_unit *core = m->units; core < m->units + m->count; core++) {
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            cpu_set_t one;

            if (!CPU_ISSET(cpu, &core->cpus))
                continue;
            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            add_unit(&threads, &one, core->numa_node);
        }
    }
    free(m->units);
    *m = threads;
}

bool binding_may_divide(const cpu_set_t *granted, unsigned slots)
{
    unsigned cpus = (unsigned)CPU_COUNT(granted);

    return cpus >= slots && cpus <= (uint64_t)slots * THREADS_A_CORE_MAX;
}

unsigned binding_divide(struct core_map *m, const char *cores, const cpu_set_t *granted,
                        unsigned slots)
{
    struct strv lines = {0};

    *m = (struct core_map){0};
    strv_split(&lines, cores, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        struct strv words = {0};
        cpu_set_t cpus;

        CPU_ZERO(&cpus);
        strv_split(&words, lines.v[i], " ");
        add_cpus(&words, 1, &cpus);
        CPU_AND(&cpus, &cpus, granted);
        if (CPU_COUNT(&cpus))
            add_unit(m, &cpus, (unsigned)strtoul(words.v[0], NULL, 10));
        strv_free(&words);
    }
    strv_free(&lines);

    unsigned core_count = m->count;
    if (m->count != slots)
        split_into_threads(m);
    if (m->count != slots)
        m->count = 0;
    return core_count;
}

void binding_find_near(const char *gpus, const char *list, cpu_set_t *near)
{
    struct strv lines = {0};
    struct strv ids = {0};

    CPU_ZERO(near);
    strv_split(&ids, list, ",");
    strv_split(&lines, gpus, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        struct strv words = {0};

        strv_split(&words, lines.v[i], " ");
        if (words.count && strv_has(&ids, words.v[0]))
            add_cpus(&words, 1, near);
        strv_free(&words);
    }
    strv_free(&lines);
    strv_free(&ids);
}

struct core_wish {
    unsigned step, missing;
    const cpu_set_t *within, *near;
    cpu_set_t *chosen;
};

/* UINT_MAX for a unit that cannot be had. */
static unsigned load_of(const struct core_unit *u, const struct core_wish *w)
{
    if (!meet(&u->cpus, w->within) || meet(&u->cpus, w->chosen))
        return UINT_MAX;
    return 2 * u->ranks + (u->ranks && u->last_step == w->step);
}

/* Of the runs of units in one NUMA node, returns the start of the best that has one of LOAD. */
static unsigned best_run(const struct core_map *m, const struct core_wish *w, unsigned load)
{
    unsigned best = 0;
    unsigned best_score = 0;

    for (unsigned first = 0, end; first < m->count; first = end) {
        unsigned spare = 0;
        bool is_near = false;

        for (end = first; end < m->count && m->units[end].numa_node == m->units[first].numa_node;
             end++) {
            spare += load_of(&m->units[end], w) == load;
            is_near |= meet(&m->units[end].cpus, w->near);
        }

        unsigned score = spare ? 1 + 2 * is_near + (spare >= w->missing) : 0;
        if (score > best_score) {
            best = first;
            best_score = score;
        }
    }
    return best;
}

void binding_take(struct core_map *m, unsigned step, unsigned count, const cpu_set_t *within,
                  const cpu_set_t *near, struct binding *b)
{
    struct core_wish w = {step, count, within, near, &b->cpus};

    CPU_ZERO(&b->cpus);
    while (w.missing) {
        unsigned least = UINT_MAX;

        for (unsigned i = 0; i < m->count; i++)
            least = MIN(least, load_of(&m->units[i], &w));
        if (least == UINT_MAX)
            return;

        struct core_unit *first = m->units + best_run(m, &w, least);
        for (struct core_unit *u = first;
             w.missing && u < m->units + m->count && u->numa_node == first->numa_node; u++) {
            if (load_of(u, &w) != least)
                continue;
            CPU_OR(&b->cpus, &b->cpus, &u->cpus);
            u->ranks++;
            u->last_step = step;
            w.missing--;
        }
    }
}

void binding_give_back(struct core_map *m, const struct binding *b)
{
    for (struct core_unit *u = m->units; u < m->units + m->count; u++)
        u->ranks -= meet(&u->cpus, &b->cpus);
}
