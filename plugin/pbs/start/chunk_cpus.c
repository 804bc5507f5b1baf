#include "plugin/pbs/start/chunk_cpus.h"

#include <stdio.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/common/ask.h"
#include "plugin/pbs/pbs_select.h"

enum {
    ASK_MS = 2000
};

/* Returns whether each chunk has its entries, all on one host. With A, also adds the CPUs. */
static bool walk(const struct pbs_select *s, const struct nodefile *nf, struct allocation *a)
{
    struct chunk_size size;
    struct error ignored;
    uint64_t entry = 0;

    for (size_t i = 0; pbs_select_chunks(s, i, &size); i++) {
        for (uint64_t left = size.mpiprocs ? size.count : 0; left; left--) {
            int host = nodefile_host_of_entry(nf, entry);

            for (unsigned j = 0; j < size.mpiprocs; j++)
                if (host < 0 || nodefile_host_of_entry(nf, entry++) != host)
                    return false;
            if (a)
                host = allocation_find(a, allocation_name(nodefile_hosts(nf), (unsigned)host),
                                       &ignored);
            if (a && host >= 0)
                allocation_add_cpus(a, (unsigned)host, size.ncpus);
        }
    }
    return nodefile_host_of_entry(nf, entry) < 0;
}

void chunk_cpus_add(const char *select, const struct nodefile *nf, struct allocation *a)
{
    json_t *resources = xcheck(json_object());

    json_put_text(resources, "select", select);

    struct pbs_select *s = pbs_select_create(resources);
    if (s && walk(s, nf, NULL))
        walk(s, nf, a);
    pbs_select_destroy(s);
    json_decref(resources);
}

void chunk_cpus_ask(const struct nodefile *nf, struct allocation *a)
{
    struct buf out = {0};
    struct error ignored;
    unsigned slots = 0;
    char number[16];

    for (unsigned host = 0; host < allocation_hosts(a); host++)
        slots += allocation_slots(a, host);
    snprintf(number, sizeof number, "%u", slots);

    int asked =
        ask((char *[]){PATH_TM, "select", number, NULL}, NULL, clock_ms() + ASK_MS, &out, &ignored);
    const char *select = asked == 0 ? text_take_line(&out) : NULL;

    if (select)
        chunk_cpus_add(select, nf, a);
    buf_free(&out);
}
