/* What a task needs in order to run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

enum {
    SHAPE_COUNT_MAX = 1 << 20,
    SHAPE_MEMORY_MIN = 1 << 20 /* less is a number whose unit was forgotten */
};

#define SHAPE_TIME_MAX (400 * 86400000ULL)
#define SHAPE_MEMORY_MAX (1ULL << 44)

struct task_shape {
    unsigned cpus, gpus; /* of each rank, which has them on one host */
    unsigned ranks;      /* 0: it is no step, and counts as one rank */
    uint64_t memory;     /* bytes for each rank, or 0 */
    uint64_t time_ms;    /* its own "time", or 0 */
};

/* Fails for a shape that cannot run. */
typedef int task_shape_check(void *arg, const struct task_shape *s, struct error *err);

static inline unsigned task_shape_ranks(const struct task_shape *s)
{
    return s->ranks ? s->ranks : 1;
}

bool task_shape_equal(const struct task_shape *a, const struct task_shape *b);

/* Whether it needs anything but slots on one host. */
bool task_shape_exceeds_slots(const struct task_shape *s);

/* "4 ranks of 2 slots and 1 GPU" */
void task_shape_describe(const struct task_shape *s, struct buf *out);
