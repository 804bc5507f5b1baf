#include "step/pmi/mapping.h"

#include <stdlib.h>

/* How many ranks from FIRST on share its host. */
static unsigned run_length(const unsigned *host_of_rank, unsigned size, unsigned first)
{
    unsigned end = first;

    while (end < size && host_of_rank[end] == host_of_rank[first])
        end++;
    return end - first;
}

static bool format(const unsigned *host_of_rank, unsigned size, struct buf *out)
{
    out->len = 0;
    buf_printf(out, "(vector");
    for (unsigned rank = 0; rank < size && out->len <= MAPPING_MAX;) {
        unsigned first = host_of_rank[rank];
        unsigned each = run_length(host_of_rank, size, rank);
        unsigned hosts = 0;

        for (; rank < size && host_of_rank[rank] == first + hosts &&
               run_length(host_of_rank, size, rank) == each;
             rank += each)
            hosts++;
        buf_printf(out, ",(%u,%u,%u)", first, hosts, each);
    }
    buf_printf(out, ")");
    return out->len <= MAPPING_MAX;
}

/* By the prefix function of Knuth, Morris and Pratt. */
static unsigned shortest_period(const unsigned *host_of_rank, unsigned size)
{
    unsigned *border = xcalloc(size, sizeof *border);
    unsigned len = 0;

    for (unsigned i = 1; i < size; i++) {
        while (len && host_of_rank[i] != host_of_rank[len])
            len = border[len - 1];
        len += host_of_rank[i] == host_of_rank[len];
        border[i] = len;
    }
    free(border);
    return size - len;
}

bool mapping_format(const unsigned *host_of_rank, unsigned size, struct buf *out)
{
    return format(host_of_rank, size, out) ||
           format(host_of_rank, shortest_period(host_of_rank, size), out);
}

unsigned mapping_universe(const qt_map *map)
{
    return MAX(map->universe, map->host_of_rank.host_of_rank_len);
}

unsigned mapping_program(const qt_map *map, unsigned rank, unsigned *first)
{
    const unsigned *sizes = map->program_sizes.program_sizes_val;
    unsigned program = 0;
    unsigned start = 0;

    while (program + 1 < map->program_sizes.program_sizes_len && rank - start >= sizes[program])
        start += sizes[program++];
    if (first)
        *first = start;
    return program;
}
