#include "step/controller/outcome.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"

enum {
    WAYS_MAX = 400, /* more than there are statuses and signals */
    WAYS_RECORDED = 20,
    NO_RANK = -1,
};

struct step_outcome {
    const struct layout *layout;
    int status;
    long first_rank; /* whose status it is */
    struct strv ways;
    unsigned *way_of_rank; /* from 1 */
};

struct step_outcome *outcome_create(const struct layout *layout)
{
    struct step_outcome *o = xcalloc(1, sizeof *o);

    o->layout = layout;
    o->first_rank = NO_RANK;
    o->way_of_rank = xcalloc(layout->size, sizeof *o->way_of_rank);
    return o;
}

void outcome_destroy(struct step_outcome *o)
{
    strv_free(&o->ways);
    free(o->way_of_rank);
    free(o);
}

void outcome_fail(struct step_outcome *o, int status)
{
    if (!o->status)
        o->status = status;
}

static unsigned find_way(struct step_outcome *o, const char *how)
{
    if (o->ways.count >= WAYS_MAX)
        how = "failed in other ways";
    for (size_t i = 0; i < o->ways.count; i++)
        if (!strcmp(o->ways.v[i], how))
            return (unsigned)i + 1;
    strv_add(&o->ways, how);
    return (unsigned)o->ways.count;
}

void outcome_rank_explained(struct step_outcome *o, unsigned rank, int status, const char *how)
{
    char *text = xstrdup(how);

    text_make_printable(text, strlen(text));
    o->way_of_rank[rank] = find_way(o, text);
    free(text);
    if (!o->status || o->first_rank == rank) {
        o->status = status;
        o->first_rank = rank;
    }
}

void outcome_rank_failed(struct step_outcome *o, unsigned rank, int status, const char *how, ...)
{
    char text[256];
    va_list ap;

    if (o->way_of_rank[rank])
        return;
    va_start(ap, how);
    vsnprintf(text, sizeof text, how, ap);
    va_end(ap);
    outcome_rank_explained(o, rank, status, text);
}

void outcome_rank_ended_by_us(struct step_outcome *o, unsigned rank)
{
    outcome_rank_failed(o, rank, EXIT_QTETHER, "ended by qtether");
}

int outcome_status(const struct step_outcome *o)
{
    return o->status;
}

static void summarize_way(const struct step_outcome *o, unsigned way, long but_for,
                          const char *prefix, struct buf *out)
{
    unsigned *ranks = xcalloc(o->layout->size, sizeof *ranks);
    unsigned count = 0;

    for (unsigned rank = 0; rank < o->layout->size; rank++)
        if (o->way_of_rank[rank] == way && rank != but_for)
            ranks[count++] = rank;
    if (count) {
        buf_printf(out, "%s", prefix);
        layout_describe(o->layout, ranks, count, out);
        buf_printf(out, ": %s\n", o->ways.v[way - 1]);
    }
    free(ranks);
}

void outcome_summarize(const struct step_outcome *o, struct buf *out)
{
    unsigned first = o->first_rank == NO_RANK ? 0 : o->way_of_rank[o->first_rank];

    if (first)
        summarize_way(o, first, NO_RANK, "qtether: ", out);
    for (unsigned way = 1; way <= o->ways.count; way++)
        if (way != first)
            summarize_way(o, way, NO_RANK, "qtether: ", out);
}

long outcome_tell_first_apart(const struct step_outcome *o, struct buf *first, struct buf *followed)
{
    unsigned rank = (unsigned)o->first_rank;

    if (o->first_rank != NO_RANK) {
        layout_describe(o->layout, &rank, 1, first);
        buf_printf(first, ": %s", o->ways.v[o->way_of_rank[rank] - 1]);
    }
    for (unsigned way = 1; way <= MIN(o->ways.count, WAYS_RECORDED); way++)
        summarize_way(o, way, o->first_rank, "", followed);
    return o->first_rank;
}
