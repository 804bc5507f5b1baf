#include "step/pmix/pmix_facts.h"

#include <pmix.h>
#include <stdlib.h>
#include <string.h>

#include "node/agent/mpi_bootstrap.h"
#include "step/pmi/mapping.h"

#ifndef PMIX_REGEX /* before libpmix 3.1 */
#define PMIX_REGEX PMIX_STRING
#endif

/* A list of facts that remembers its first failure. libpmix has lists of its own only from 4.1. */
struct facts {
    pmix_info_t *list;
    size_t count, room;
    pmix_status_t status;
};

static void add(struct facts *f, const char *key, const void *value, pmix_data_type_t type)
{
    if (f->status != PMIX_SUCCESS)
        return;
    if (f->count == f->room) {
        f->room = 2 * f->room + 8;
        f->list = xcheck(reallocarray(f->list, f->room, sizeof *f->list));
    }

    pmix_info_t *fact = &f->list[f->count++];
    memset(fact, 0, sizeof *fact);
    PMIX_INFO_LOAD(fact, key, value, type);
}

static void add_u32(struct facts *f, const char *key, uint32_t value)
{
    add(f, key, &value, PMIX_UINT32);
}

static void add_rank(struct facts *f, const char *key, pmix_rank_t rank)
{
    add(f, key, &rank, PMIX_PROC_RANK);
}

static pmix_status_t end_list(struct facts *f, pmix_data_array_t *array)
{
    *array = (pmix_data_array_t){.type = PMIX_INFO, .size = f->count, .array = f->list};
    if (f->status != PMIX_SUCCESS)
        PMIX_DATA_ARRAY_DESTRUCT(array);
    return f->status;
}

/* Only a regex can fail, and no inner list has one. */
static void add_list(struct facts *f, const char *key, struct facts *inner)
{
    pmix_data_array_t array;

    end_list(inner, &array);
    add(f, key, &array, PMIX_DATA_ARRAY);
    PMIX_DATA_ARRAY_DESTRUCT(&array);
}

static void add_regex(struct facts *f, const char *key, struct buf *text,
                      pmix_status_t (*generate)(const char *input, char **regex))
{
    char *regex = NULL;

    if (f->status == PMIX_SUCCESS)
        f->status = generate(buf_str(text), &regex);
    add(f, key, regex, PMIX_REGEX);
    free(regex);
    buf_free(text);
}

static void add_maps(struct facts *f, const qt_map *map, unsigned host)
{
    const unsigned *host_of_rank = map->host_of_rank.host_of_rank_val;
    unsigned size = map->host_of_rank.host_of_rank_len;
    struct buf *peers = xcalloc(map->hosts.hosts_len, sizeof *peers);
    struct buf names = {0};
    struct buf ranks = {0};
    struct buf mapping = {0};

    for (unsigned rank = 0; rank < size; rank++)
        buf_printf(&peers[host_of_rank[rank]], peers[host_of_rank[rank]].len ? ",%u" : "%u", rank);
    if (host != PMIX_FACTS_NO_HOST)
        add(f, PMIX_LOCAL_PEERS, buf_str(&peers[host]), PMIX_STRING);
    for (unsigned i = 0; i < map->hosts.hosts_len; i++) {
        buf_printf(&names, "%s%s", i ? "," : "", map->hosts.hosts_val[i].host);
        buf_printf(&ranks, "%s%s", i ? ";" : "", buf_str(&peers[i]));
        buf_free(&peers[i]);
    }
    add_regex(f, PMIX_NODE_MAP, &names, PMIx_generate_regex);
    add_regex(f, PMIX_PROC_MAP, &ranks, PMIx_generate_ppn);
    if (mapping_format(host_of_rank, size, &mapping))
        add(f, PMIX_ANL_MAP, buf_str(&mapping), PMIX_STRING);
    buf_free(&mapping);
    free(peers);
}

static void add_programs(struct facts *f, const qt_map *map)
{
    unsigned first = 0;

    add_u32(f, PMIX_JOB_NUM_APPS, map->program_sizes.program_sizes_len);
    for (unsigned i = 0; i < map->program_sizes.program_sizes_len; i++) {
        struct facts program = {0};

        add_u32(&program, PMIX_APPNUM, i);
        add_u32(&program, PMIX_APP_SIZE, map->program_sizes.program_sizes_val[i]);
        add_rank(&program, PMIX_APPLDR, first);
        add_list(f, PMIX_APP_INFO_ARRAY, &program);
        first += map->program_sizes.program_sizes_val[i];
    }
}

static void add_process(struct facts *f, const qt_map *map, unsigned rank, uint16_t local_rank)
{
    unsigned host = map->host_of_rank.host_of_rank_val[rank];
    struct facts process = {0};
    unsigned first;

    add_rank(&process, PMIX_RANK, rank);
    add_rank(&process, PMIX_GLOBAL_RANK, rank);
    add_u32(&process, PMIX_APPNUM, mapping_program(map, rank, &first));
    add_rank(&process, PMIX_APP_RANK, rank - first);
    add(&process, PMIX_LOCAL_RANK, &local_rank, PMIX_UINT16);
    add(&process, PMIX_NODE_RANK, &local_rank, PMIX_UINT16);
    add_u32(&process, PMIX_NODEID, host);
    add(&process, PMIX_HOSTNAME, map->hosts.hosts_val[host].host, PMIX_STRING);
    add_list(f, PMIX_PROC_DATA, &process);
}

static void add_processes(struct facts *f, const qt_map *map, unsigned host)
{
    unsigned *counts = xcalloc(map->hosts.hosts_len, sizeof *counts);

    for (unsigned rank = 0; rank < map->host_of_rank.host_of_rank_len; rank++) {
        unsigned its_host = map->host_of_rank.host_of_rank_val[rank];

        if (its_host == host && !counts[host])
            add_rank(f, PMIX_LOCALLDR, rank);
        add_process(f, map, rank, (uint16_t)counts[its_host]++);
    }
    if (host != PMIX_FACTS_NO_HOST) {
        add_u32(f, PMIX_LOCAL_SIZE, counts[host]);
        add_u32(f, PMIX_NODE_SIZE, counts[host]);
    }
    free(counts);
}

pmix_status_t pmix_facts_make(const qt_map *map, unsigned host, const char *directory,
                              pmix_data_array_t *facts)
{
    unsigned size = map->host_of_rank.host_of_rank_len;
    struct facts f = {0};
    char name[MPI_BOOTSTRAP_NAME_MAX];

    mpi_bootstrap_name(map->step, name);
    add(&f, PMIX_JOBID, name, PMIX_STRING);
    add_u32(&f, PMIX_JOB_SIZE, size);
    add_u32(&f, PMIX_UNIV_SIZE, mapping_universe(map));
    add_u32(&f, PMIX_MAX_PROCS, mapping_universe(map));
    add_u32(&f, PMIX_NUM_NODES, map->hosts.hosts_len);
    add(&f, PMIX_TMPDIR, directory, PMIX_STRING);
    add(&f, PMIX_NSDIR, directory, PMIX_STRING);
    add(&f, PMIX_TDIR_RMCLEAN, &(bool){true}, PMIX_BOOL);
    add_maps(&f, map, host);
    add_programs(&f, map);
    add_processes(&f, map, host);
    return end_list(&f, facts);
}
