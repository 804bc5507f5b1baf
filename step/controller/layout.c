#include "step/controller/layout.h"

#include <stdlib.h>

#include "lib/job/hostrange.h"

enum {
    RANK_LIST_MAX = 200 /* characters */
};

static void add_hosts(struct layout *l, const struct allocation *a, const struct rank_request *r)
{
    unsigned *ranks = l->by_host;

    for (unsigned i = 0; i < r->host_count; i++) {
        unsigned count = r->ranks_on[i];
        bool over = (uint64_t)count * r->plan.slots_each > r->slots[i];

        if (!count)
            continue;
        l->hosts[l->host_count++] = (struct layout_host){
            .name = allocation_name(a, i),
            .node = i + 1,
            .slots = r->plan.slots_each > 1 ? r->slots[i] : allocation_slots(a, i),
            .ranks = ranks,
        };
        l->oversubscribed |= over;
        ranks += count;
    }
}

void layout_make(struct layout *l, const struct run_options *o, const struct allocation *a,
                 const struct rank_request *r)
{
    unsigned *host_of_rank = xcalloc(r->plan.ranks, sizeof *host_of_rank);
    unsigned program = 0;
    unsigned program_end = o->programs[0].ranks;

    *l = (struct layout){
        .size = r->plan.ranks,
        .ranks = xcalloc(r->plan.ranks, sizeof *l->ranks),
        .by_host = xcalloc(r->plan.ranks, sizeof *l->by_host),
        .hosts = xcalloc(r->host_count, sizeof *l->hosts),
    };
    add_hosts(l, a, r);
    placement_make(r->plan.rule, r->ranks_on, r->host_count, l->size, host_of_rank);
    for (unsigned rank = 0; rank < l->size; rank++) {
        unsigned index = (unsigned)(layout_host_of_node(l, host_of_rank[rank] + 1) - l->hosts);
        struct layout_host *host = &l->hosts[index];

        if (rank == program_end && program + 1 < o->program_count)
            program_end += o->programs[++program].ranks;
        l->ranks[rank] = (struct layout_rank){
            .host = index,
            .local_rank = host->rank_count,
            .program = program,
        };
        host->ranks[host->rank_count++] = rank;
    }
    free(host_of_rank);
}

void layout_free(struct layout *l)
{
    free(l->ranks);
    free(l->by_host);
    free(l->hosts);
}

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct layout_host *host = element;

    return node < host->node ? -1 : node > host->node;
}

const struct layout_host *layout_host_of_node(const struct layout *l, unsigned node)
{
    return bsearch(&node, l->hosts, l->host_count, sizeof *l->hosts, compare_node);
}

void layout_name_ranks(const unsigned *ranks, unsigned count, struct buf *out)
{
    size_t start = out->len;

    buf_printf(out, count == 1 ? "rank " : "ranks ");
    for (unsigned i = 0; i < count; i++) {
        unsigned first = i;

        if (out->len - start > RANK_LIST_MAX) {
            buf_printf(out, " and %u more", count - i);
            return;
        }
        while (i + 1 < count && ranks[i + 1] == ranks[i] + 1)
            i++;
        buf_printf(out, "%s%u", first ? "," : "", ranks[first]);
        if (i > first)
            buf_printf(out, "-%u", ranks[i]);
    }
}

void layout_name_hosts(const struct layout *l, const unsigned *ranks, unsigned count,
                       struct buf *out)
{
    const char **names = xcalloc(count, sizeof *names);

    for (unsigned i = 0; i < count; i++)
        names[i] = l->hosts[l->ranks[ranks[i]].host].name;
    hostrange_compress(names, count, out);
    free(names);
}

void layout_describe(const struct layout *l, const unsigned *ranks, unsigned count, struct buf *out)
{
    layout_name_ranks(ranks, count, out);
    if (l->spawn)
        buf_printf(out, " of spawn %u", l->spawn);
    buf_printf(out, " on ");
    layout_name_hosts(l, ranks, count, out);
}
