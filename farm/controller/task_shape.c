#include "farm/controller/task_shape.h"

#include "lib/util/table.h"

bool task_shape_equal(const struct task_shape *a, const struct task_shape *b)
{
    return a->cpus == b->cpus && a->gpus == b->gpus && a->ranks == b->ranks &&
           a->memory == b->memory && a->time_ms == b->time_ms;
}

bool task_shape_exceeds_slots(const struct task_shape *s)
{
    return s->gpus || s->ranks || s->memory;
}

void task_shape_describe(const struct task_shape *s, struct buf *out)
{
    if (s->ranks)
        buf_printf(out, "%u rank%s of ", s->ranks, s->ranks == 1 ? "" : "s");
    buf_printf(out, "%u slot%s", s->cpus, s->cpus == 1 ? "" : "s");
    if (s->gpus)
        buf_printf(out, "%s%u GPU%s", s->memory ? ", " : " and ", s->gpus, s->gpus == 1 ? "" : "s");
    if (s->memory)
        buf_printf(out, " and %s", amount_of_bytes(s->memory).s);
    if (s->time_ms)
        buf_printf(out, " for %s", amount_of_us(s->time_ms * 1000).s);
}
