#include "lib/util/memory_limit.h"

#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/clock.h"

enum {
    REST_FACTOR = 25, /* times the CPU time of a look, or of a count of shares */
    REST_MOST_MS = 5000
};

static uint64_t rest_after(uint64_t began_us)
{
    uint64_t rest_ms = (clock_thread_cpu_us() - began_us) * REST_FACTOR / 1000;

    return MIN(rest_ms, REST_MOST_MS);
}

static bool sum_lines(const char *text, const char *label, uint64_t *bytes)
{
    bool found = false;

    for (const char *at = text; (at = strstr(at, label)); at++, found = true)
        *bytes += strtoull(at + strlen(label), NULL, 10) * 1024;
    return found;
}

/* As a child does between vfork() and its exec. */
static bool uses_parents_memory(const struct proc_entry *p)
{
    return syscall(SYS_kcmp, p->pid, p->state.parent, KCMP_VM, 0, 0) == 0;
}

/* The kernel walks all of the process's pages for this. Before Linux 5.3 it does not say which part
 * of the share is of files, and a process that is not dumpable says nothing. */
static uint64_t share_of(const struct proc_entry *p)
{
    struct buf text = {0};
    struct proc_state now;
    uint64_t share = 0;

    if (uses_parents_memory(p))
        return 0;
    if (!proc_read(p->pid, "smaps_rollup", &text) && !proc_read(p->pid, "smaps", &text)) {
        share = proc_state(p->pid, &now) ? now.held_bytes : 0;
    } else if (sum_lines(buf_str(&text), "\nPss_Anon:", &share)) {
        sum_lines(buf_str(&text), "\nPss_Shmem:", &share);
    } else {
        sum_lines(buf_str(&text), "\nPss:", &share);
        share -= MIN(share, p->state.file_bytes);
    }
    buf_free(&text);
    return share;
}

static uint64_t sum_shares(const struct proc_table *table, const struct lineage *l)
{
    const struct proc_entry *p;
    uint64_t sum = 0;

    for (size_t at = 0; (p = descendants_next(table, l, &at));)
        sum += share_of(p);
    return sum;
}

/* A process that ends during a count leaves its pages to those that are counted later. */
static uint64_t count_again(const struct memory_use *u, uint64_t first)
{
    struct proc_table *table = proc_table_take_ours();
    uint64_t second = sum_shares(table, &u->lineage);

    proc_table_free(table);
    return MIN(first, second);
}

/* A count is costly, so a task rests from it unless its SUM has grown. */
static bool is_count_due(const struct memory_use *u, uint64_t sum)
{
    if (sum <= u->limit && sum <= u->peak + u->peak / 10)
        return false;
    return clock_ms() >= u->count_at || sum > u->counted_sum + u->counted_sum / 10 ||
           (sum > u->limit && u->counted_sum <= u->limit);
}

/* The task holds no more than the sum of its processes, and little less if one has nearly all.
 * Returns 0 if there is no news. */
static uint64_t measure(const struct proc_table *table, struct memory_use *u)
{
    const struct proc_entry *p;
    uint64_t largest = 0;
    uint64_t sum = 0;

    for (size_t at = 0; (p = descendants_next(table, &u->lineage, &at));) {
        sum += p->state.held_bytes;
        largest = MAX(largest, p->state.held_bytes);
    }
    if (sum <= u->limit && sum <= largest + largest / 10)
        return sum;
    if (!is_count_due(u, sum))
        return 0;

    uint64_t began_us = clock_thread_cpu_us();
    uint64_t held = sum_shares(table, &u->lineage);

    u->counted_sum = MAX(u->counted_sum, sum);
    u->count_at = clock_ms() + rest_after(began_us);
    return held > u->limit ? count_again(u, held) : held;
}

unsigned memory_limit_look(struct memory_use *uses, size_t count)
{
    uint64_t began_us = clock_thread_cpu_us();
    struct proc_table *table = proc_table_take_ours();
    uint64_t rest_ms = rest_after(began_us);

    for (struct memory_use *u = uses; u < uses + count; u++) {
        uint64_t held = memory_limit_is_passed(u) ? 0 : measure(table, u);

        u->peak = MAX(u->peak, held);
    }
    proc_table_free(table);
    return (unsigned)MAX(rest_ms, MEMORY_LIMIT_LOOK_MS);
}
