#include "step/controller/collapse.h"

#include <stdlib.h>
#include <string.h>

struct collapse {
    const struct layout *layout;
    struct buf *texts;
    size_t total;
};

/* A run of ranks with the same text. */
struct collapse_group {
    const unsigned *ranks;
    unsigned count;
};

struct collapse *collapse_create(const struct layout *layout)
{
    struct collapse *c = xcalloc(1, sizeof *c);

    c->layout = layout;
    c->texts = xcalloc(layout->size, sizeof *c->texts);
    return c;
}

void collapse_destroy(struct collapse *c)
{
    if (!c)
        return;
    for (unsigned rank = 0; rank < c->layout->size; rank++)
        buf_free(&c->texts[rank]);
    free(c->texts);
    free(c);
}

bool collapse_add(struct collapse *c, unsigned rank, const char *data, size_t len)
{
    if (c->total + len > COLLAPSE_MAX)
        return false;
    buf_add(&c->texts[rank], data, len);
    c->total += len;
    return true;
}

const struct buf *collapse_text(const struct collapse *c, unsigned rank)
{
    return &c->texts[rank];
}

static int compare_texts(const struct buf *a, const struct buf *b)
{
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return a->len ? memcmp(a->data, b->data, a->len) : 0;
}

static int by_text_then_rank(const void *a, const void *b, void *arg)
{
    const struct buf *texts = arg;
    unsigned x = *(const unsigned *)a;
    unsigned y = *(const unsigned *)b;
    int order = compare_texts(&texts[x], &texts[y]);

    if (order)
        return order;
    return x < y ? -1 : 1;
}

static void format_group(const struct collapse *c, const struct collapse_group *g, struct buf *out)
{
    const struct buf *text = &c->texts[g->ranks[0]];

    if (!text->len)
        return;
    buf_printf(out, "--- ");
    layout_name_hosts(c->layout, g->ranks, g->count, out);
    buf_printf(out, " (");
    layout_name_ranks(g->ranks, g->count, out);
    buf_printf(out, ") ---\n");
    buf_add(out, text->data, text->len);
    if (text->data[text->len - 1] != '\n')
        buf_add(out, "\n", 1);
}

void collapse_format(const struct collapse *c, struct buf *out)
{
    unsigned size = c->layout->size;
    unsigned *order = xcalloc(size, sizeof *order);
    struct collapse_group *by_first_rank = xcalloc(size, sizeof *by_first_rank);

    for (unsigned rank = 0; rank < size; rank++)
        order[rank] = rank;
    qsort_r(order, size, sizeof *order, by_text_then_rank, c->texts);
    for (unsigned first = 0, end = 0; first < size; first = end) {
        while (end < size && !compare_texts(&c->texts[order[first]], &c->texts[order[end]]))
            end++;
        by_first_rank[order[first]] = (struct collapse_group){order + first, end - first};
    }
    for (unsigned rank = 0; rank < size; rank++)
        if (by_first_rank[rank].count)
            format_group(c, &by_first_rank[rank], out);
    free(by_first_rank);
    free(order);
}
