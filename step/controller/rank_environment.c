#include "step/controller/rank_environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostrange.h"
#include "lib/util/text.h"
#include "plugin/common/given.h"
#include "step/controller/rank_resources.h"

enum {
    HOST_LIST_MAX = 4096 /* bytes; a longer one is given as ranges */
};

static void add_number(struct buf *out, const char *name, unsigned number)
{
    buf_printf(out, "%s=%u%c", name, number, 0);
}

/* Whether LIST has ENTRY's name, alone or with a value. */
static bool names(const struct strv *list, const char *entry)
{
    size_t len = strcspn(entry, "=");

    for (size_t i = 0; i < list->count; i++)
        if (strcspn(list->v[i], "=") == len && !strncmp(list->v[i], entry, len))
            return true;
    return false;
}

/* Inside a rank of another step, that step's hosts and MPI server are not ours. */
static void pack_inherited(const struct exported *e, struct buf *out)
{
    static const char *const stale[] = {
        "PMI_FD=", "PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_SERVER_URI", "QTETHER_HOSTS="};

    for (char **entry = environ; *entry; entry++) {
        bool keep = !names(&e->values, *entry);

        for (size_t i = 0; i < COUNT_OF(stale); i++)
            keep &= !text_starts_with(*entry, stale[i]);
        if (keep)
            buf_add_word(out, *entry);
    }
}

/* Ours stay, since a rank's own launches must find the job. */
static void keep_named(const struct exported *e, struct buf *environment)
{
    struct buf kept = {0};

    for (size_t at = 0; at < environment->len; at += strlen(environment->data + at) + 1)
        if (names(&e->names, environment->data + at) ||
            text_starts_with(environment->data + at, "QTETHER_"))
            buf_add_word(&kept, environment->data + at);
    buf_free(environment);
    *environment = kept;
}

static void pack_open_mpi_defaults(const struct step_spec *spec, struct buf *out)
{
    if (spec->layout->oversubscribed && !getenv("OMPI_MCA_mpi_yield_when_idle"))
        buf_add_word(out, "OMPI_MCA_mpi_yield_when_idle=1");

    /* It takes local hosts for separate machines. Their shared memory would get the same names,
     * and it would not connect them by loopback. */
    if (!step_hosts_share_a_machine(spec))
        return;
    if (!getenv("OMPI_MCA_btl"))
        buf_add_word(out, "OMPI_MCA_btl=self,tcp");
    if (!getenv("OMPI_MCA_btl_tcp_if_include") && !getenv("OMPI_MCA_btl_tcp_if_exclude"))
        buf_add_word(out, "OMPI_MCA_btl_tcp_if_include=lo");
}

static void pack_hosts(const struct layout *l, struct buf *out)
{
    const char **hosts = xcalloc(l->host_count, sizeof *hosts);

    buf_printf(out, "QTETHER_HOSTS=");

    size_t start = out->len;
    for (unsigned i = 0; i < l->host_count; i++) {
        hosts[i] = l->hosts[i].name;
        if (out->len - start <= HOST_LIST_MAX)
            buf_printf(out, "%s%s", i ? "," : "", hosts[i]);
    }
    if (out->len - start > HOST_LIST_MAX) {
        out->len = start;
        hostrange_compress(hosts, l->host_count, out);
    }
    buf_add(out, "", 1);
    free(hosts);
}

void rank_environment_shared(const struct step_spec *spec, struct buf *environment,
                             struct buf *unchanged)
{
    const struct exported *e = &spec->options->exported;

    pack_inherited(e, environment);
    if (!client_is_guest(spec->client)) /* to whom the job has given nothing */
        given_sort(spec->job, environment, unchanged);
    if (e->only_named)
        keep_named(e, environment);
    if (spec->options->mpi & QT_MPI_PMIX)
        pack_open_mpi_defaults(spec, environment);
    /* After a spawn, MPICH 5 would wait for ever in memory that it shares with other local hosts.
     */
    if (spec->options->mpi & QT_MPI_PMI && step_hosts_share_a_machine(spec) &&
        !getenv("MPIR_CVAR_NOLOCAL"))
        buf_add_word(environment, "MPIR_CVAR_NOLOCAL=1");
    for (size_t i = 0; i < e->values.count; i++)
        buf_add_word(environment, e->values.v[i]);
    if (!spec->options->claim)
        pack_hosts(spec->layout, environment);
}

/* PBS sets it for every job, and that is not the user's choice. */
static bool user_has_chosen_threads(const struct step_spec *spec)
{
    const struct exported *e = &spec->options->exported;
    const char *value = getenv("OMP_NUM_THREADS");
    struct buf chosen = {0};
    struct buf given = {0};

    if (value && (!e->only_named || names(&e->names, "OMP_NUM_THREADS"))) {
        buf_printf(&chosen, "OMP_NUM_THREADS=%s%c", value, 0);
        if (!client_is_guest(spec->client))
            given_sort(spec->job, &chosen, &given);
    }

    bool has_chosen = chosen.len || names(&e->values, "OMP_NUM_THREADS");
    buf_free(&chosen);
    buf_free(&given);
    return has_chosen;
}

bool rank_environment_sets_threads(const struct step_spec *spec)
{
    return spec->options->sets_threads && !user_has_chosen_threads(spec);
}

void rank_environment_own(const struct step_spec *spec, unsigned rank, struct buf *out)
{
    const struct run_options *o = spec->options;
    const struct layout *l = spec->layout;
    const struct layout_rank *r = &l->ranks[rank];
    const struct layout_host *host = &l->hosts[r->host];
    const char *first = job_is_local(spec->job) ? "127.0.0.1" : l->hosts[l->ranks[0].host].name;

    rank_resources_pack_variables(spec, rank, out);
    if (o->claim) {
        strv_pack(spec->grant->script_variables->v, out);
        return;
    }
    add_number(out, "QTETHER_STEP", spec->number);
    add_number(out, "QTETHER_RANK", rank);
    add_number(out, "QTETHER_SIZE", l->size);
    add_number(out, "QTETHER_LOCAL_RANK", r->local_rank);
    add_number(out, "QTETHER_LOCAL_SIZE", host->rank_count);
    buf_printf(out, "QTETHER_HOST=%s%c", host->name, 0);
    add_number(out, "QTETHER_HOST_RANK", r->host);
    add_number(out, "QTETHER_HOST_COUNT", l->host_count);
    add_number(out, "QTETHER_CPUS_PER_TASK", o->cpus_per_task);
    buf_printf(out, "QTETHER_MASTER_ADDR=%s%c", first, 0);
    add_number(out, "QTETHER_MASTER_PORT", spec->master_port);
    if (spec->sets_threads)
        add_number(out, "OMP_NUM_THREADS", o->cpus_per_task);
    if (!o->torch)
        return;
    add_number(out, "RANK", rank);
    add_number(out, "WORLD_SIZE", l->size);
    add_number(out, "LOCAL_RANK", r->local_rank);
    add_number(out, "LOCAL_WORLD_SIZE", host->rank_count);
    buf_printf(out, "MASTER_ADDR=%s%c", first, 0);
    add_number(out, "MASTER_PORT", spec->master_port);
}
