/* libpmix's callbacks come on its own thread and carry no argument of ours, so the state is global.
 */
#include "step/pmix/pmix_service.h"

#include <pmix.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/common/private_dir.h"
#include "step/pmi/mpi_server.h"
#include "step/pmix/pmix_calls.h"
#include "step/pmix/pmix_facts.h"
#include "step/pmix/pmix_proxy.h"

enum {
    SPARE_CONNECTIONS = 64
};

static struct {
    struct mpi_server *server;
    uint64_t world;
    unsigned size;
    char *directory;
    bool initialized;
    struct loop *loop;
    unsigned port, local_ranks;
    struct proxy *proxy;

    pthread_mutex_t lock; /* for the fence under way */
    pmix_modex_cbfunc_t fenced;
    void *fenced_arg;
} pmix = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg)
{
    (void)object, (void)done, (void)arg;
    mpi_server_changed(pmix.server, proc->rank, QT_MPI_JOINED);
    return PMIX_OPERATION_SUCCEEDED;
}

static void ignore_result(pmix_status_t status, void *arg)
{
    (void)status, (void)arg;
}

/* Before 4.1, libpmix counts one local rank fewer for each that has finalized, and the fences of
 * the ranks' next program would hang. It queues that with its answer, and this comes right after.
 */
static void restore_local_ranks(const pmix_proc_t *proc)
{
    static pmix_info_t only_the_count = {.key = PMIX_REGISTER_NODATA,
                                         .value = {.type = PMIX_BOOL, .data.flag = true}};

    PMIx_server_register_nspace(proc->nspace, (int)pmix.local_ranks, &only_the_count, 1,
                                ignore_result, NULL);
    if (!pmix_library_is_at_least("3.2")) /* which does not forget the rank as well */
        PMIx_server_register_client(proc, geteuid(), getegid(), NULL, ignore_result, NULL);
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg)
{
    (void)object;
    mpi_server_changed(pmix.server, proc->rank, QT_MPI_FINALIZED);
    if (!done || pmix_library_is_at_least("4.1"))
        return PMIX_OPERATION_SUCCEEDED;
    done(PMIX_SUCCESS, arg);
    restore_local_ranks(proc);
    return PMIX_SUCCESS;
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int code, const char message[],
                              pmix_proc_t procs[], size_t count, pmix_op_cbfunc_t done, void *arg)
{
    (void)object, (void)message, (void)procs, (void)count;
    mpi_server_abort(pmix.server, proc->rank, code);
    if (done)
        done(PMIX_SUCCESS, arg);
    return PMIX_SUCCESS;
}

static bool is_whole_world(const pmix_proc_t procs[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (mpi_bootstrap_step(procs[i].nspace) != pmix.world)
            return false;
    return count == pmix.size || (count == 1 && procs[0].rank == PMIX_RANK_WILDCARD);
}

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                              size_t info_count, char *data, size_t len, pmix_modex_cbfunc_t done,
                              void *arg)
{
    (void)info, (void)info_count;
    if (!is_whole_world(procs, count))
        return pmix_calls_fence(procs, count, data, len, done, arg);
    pthread_mutex_lock(&pmix.lock);

    bool accepted = !pmix.fenced;
    if (accepted) {
        pmix.fenced = done;
        pmix.fenced_arg = arg;
    }
    pthread_mutex_unlock(&pmix.lock);
    if (!accepted)
        return PMIX_ERR_NOT_SUPPORTED;
    mpi_server_fence(pmix.server, data, len);
    return PMIX_SUCCESS;
}

static void free_gathered(void *gathered)
{
    buf_free(gathered);
    free(gathered);
}

static void release(void *self, struct buf *data)
{
    (void)self;
    pthread_mutex_lock(&pmix.lock);

    pmix_modex_cbfunc_t done = pmix.fenced;
    void *arg = pmix.fenced_arg;
    pmix.fenced = NULL;
    pthread_mutex_unlock(&pmix.lock);
    if (!done)
        return;

    struct buf *gathered = xcalloc(1, sizeof *gathered);
    *gathered = *data;
    *data = (struct buf){0};
    done(PMIX_SUCCESS, gathered->data, gathered->len, arg, free_gathered, gathered);
}

static int check(pmix_status_t status, const char *what, struct error *err)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return 0;
    return error_set(err, "%s: libpmix says %s", what, PMIx_Error_string(status));
}

static int start_library(const struct mpi_server_setup *setup, struct error *err)
{
    static pmix_server_module_t callbacks = {
        .client_connected = on_connected,
        .client_finalized = on_finalized,
        .abort = on_abort,
        .fence_nb = on_fence,
    };
    const char *host = setup->map->hosts.hosts_val[setup->host].host;
    pmix_info_t info[5] = {0};
    unsigned rank = 0;

    while (rank + 1 < pmix.size && setup->map->host_of_rank.host_of_rank_val[rank] != setup->host)
        rank++;
    pmix_calls_install(&callbacks, pmix.server, rank);

    /* As the ranks were told, in mpi_bootstrap.c. */
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 1);
    PMIX_INFO_LOAD(&info[0], PMIX_SERVER_NSPACE, MPI_BOOTSTRAP_SERVER, PMIX_STRING);
    PMIX_INFO_LOAD(&info[1], PMIX_SERVER_RANK, &(pmix_rank_t){0}, PMIX_PROC_RANK);
    PMIX_INFO_LOAD(&info[2], PMIX_HOSTNAME, host, PMIX_STRING);
    PMIX_INFO_LOAD(&info[3], PMIX_SERVER_TMPDIR, pmix.directory, PMIX_STRING);
    PMIX_INFO_LOAD(&info[4], PMIX_SYSTEM_TMPDIR, pmix.directory, PMIX_STRING);

    pmix_status_t status = PMIx_server_init(&callbacks, info, COUNT_OF(info));
    for (size_t i = 0; i < COUNT_OF(info); i++)
        PMIX_INFO_DESTRUCT(&info[i]);
    pmix.initialized = status == PMIX_SUCCESS;
    return check(status, "start the PMIx server", err);
}

/* Returns the number of this host's ranks, and the last of them in PROC. */
static int register_step(const struct mpi_server_setup *setup, pmix_proc_t *proc, struct error *err)
{
    const unsigned *host_of_rank = setup->map->host_of_rank.host_of_rank_val;
    pmix_data_array_t facts;
    int count = 0;

    mpi_bootstrap_name(setup->map->step, proc->nspace);
    for (unsigned rank = 0; rank < pmix.size; rank++)
        count += host_of_rank[rank] == setup->host;

    pmix_status_t status = pmix_facts_make(setup->map, setup->host, pmix.directory, &facts);
    if (check(status, "describe the step", err) < 0)
        return -1;
    status = PMIx_server_register_nspace(proc->nspace, count, facts.array, facts.size, NULL, NULL);
    PMIX_DATA_ARRAY_DESTRUCT(&facts);
    for (unsigned rank = 0; rank < pmix.size && check(status, "", err) == 0; rank++) {
        if (host_of_rank[rank] != setup->host)
            continue;
        proc->rank = rank;
        status = PMIx_server_register_client(proc, geteuid(), getegid(), NULL, NULL, NULL);
    }
    return check(status, "register the step", err) < 0 ? -1 : count;
}

/* It has servers of its own, also on this host, so none of its ranks is local here. */
static void register_other_world(const qt_map *map)
{
    pmix_data_array_t facts;
    pmix_proc_t proc = {0};
    struct error err;
    pmix_status_t status = pmix_facts_make(map, PMIX_FACTS_NO_HOST, pmix.directory, &facts);

    mpi_bootstrap_name(map->step, proc.nspace);
    if (status == PMIX_SUCCESS) {
        status = PMIx_server_register_nspace(proc.nspace, 0, facts.array, facts.size, NULL, NULL);
        PMIX_DATA_ARRAY_DESTRUCT(&facts);
    }
    if (check(status, "register spawned ranks", &err) < 0)
        mpi_server_fail(pmix.server, err.text);
}

static void take_other(void *self, const qt_step_content *content)
{
    pmix_proc_t proc = {0};

    (void)self;
    if (content->type == QT_OTHER_WORLD) {
        register_other_world(&content->qt_step_content_u.map);
    } else if (content->type == QT_WORLD_GONE) {
        mpi_bootstrap_name(content->qt_step_content_u.world, proc.nspace);
        PMIx_server_deregister_nspace(proc.nspace, NULL, NULL);
    } else {
        mpi_bootstrap_name(pmix.world, proc.nspace);
        proc.rank = content->qt_step_content_u.call.rank;
        pmix_calls_serve_fetch(&proc, content->qt_step_content_u.call.id);
    }
}

/* Returns libpmix's port. */
static int find_port(const pmix_proc_t *proc, struct error *err)
{
    char **env = NULL;
    uint64_t port = 0;
    int result = check(PMIx_server_setup_fork(proc, &env), "find the PMIx server's port", err);
    const char *uri = strv_get(env, "PMIX_SERVER_URI21");
    const char *address = uri ? strstr(uri, ";tcp4://127.0.0.1:") : NULL;

    if (result == 0 && (!address || !text_uint(strrchr(address, ':') + 1, UINT16_MAX, &port)))
        result = error_set(err, "libpmix listens on %s, not on loopback", uri ? uri : "nothing");
    for (char **entry = env; entry && *entry; entry++)
        free(*entry);
    free(env);
    return result < 0 ? -1 : (int)port;
}

static void stop(void *self)
{
    (void)self;
    proxy_destroy(pmix.proxy);
    if (pmix.initialized)
        PMIx_server_finalize();
    private_dir_remove(pmix.directory);
}

static void *start(struct mpi_server *s, const struct mpi_server_setup *setup, struct error *err)
{
    pmix_proc_t proc = {0};
    int ranks = -1;
    int port = -1;

    pmix.server = s;
    pmix.world = setup->map->step;
    pmix.size = setup->map->host_of_rank.host_of_rank_len;
    pmix.directory = private_dir_create(err);
    if (pmix.directory && start_library(setup, err) == 0)
        ranks = register_step(setup, &proc, err);
    if (ranks >= 0)
        port = find_port(&proc, err);
    if (port < 0) {
        stop(NULL);
        return NULL;
    }
    pmix.loop = setup->loop;
    pmix.port = (unsigned)port;
    pmix.local_ranks = (unsigned)ranks;
    return &pmix;
}

static void take_socket(void *self, unsigned rank, int listener)
{
    (void)self, (void)rank;
    pmix.proxy =
        proxy_create(pmix.loop, listener, pmix.port, 2 * pmix.local_ranks + SPARE_CONNECTIONS);
}

#ifdef __SANITIZE_ADDRESS__
/* PMIx_server_finalize() leaves some of the library's own memory behind. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libpmix.so\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
#endif

const char *pmix_service_library(void)
{
    return PMIx_Get_version();
}

static void *create(struct step_helper *h)
{
    static const struct mpi_server_ops ops = {start, take_socket, release, NULL, stop, take_other};

    return mpi_server_create(h, &ops);
}

const struct step_service pmix_service = {
    .started_by = QT_MAP,
    .fd_kinds = 1U << HANDED_PMIX,
    .create = create,
    .take = mpi_server_take,
    .take_fd = mpi_server_take_fd,
    .destroy = mpi_server_destroy,
};
