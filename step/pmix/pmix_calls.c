#include "step/pmix/pmix_calls.h"

#include <pmix.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/pmi/spawn_call.h"

/* One of libpmix's requests that awaits its reply. */
struct upcall {
    void (*finish)(const struct upcall *u, pmix_status_t status, const qt_reply *reply);
    union {
        pmix_op_cbfunc_t op;
        pmix_modex_cbfunc_t modex;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
        pmix_info_cbfunc_t info;
    } done;
    void *arg;
    pmix_data_array_t members; /* of a group; owned */
};

/* libpmix's callbacks carry no argument of ours. */
static struct mpi_server *server;
static unsigned any_local_rank;

bool pmix_library_is_at_least(const char *release)
{
    const char *version = PMIx_Get_version();

    return strverscmp(version + strcspn(version, "0123456789"), release) >= 0;
}

static pmix_status_t status_of(qt_call_result result)
{
    switch (result) {
    case QT_CALL_DONE:
        return PMIX_SUCCESS;
    case QT_CALL_NOT_FOUND:
        return PMIX_ERR_NOT_FOUND;
    case QT_CALL_EXISTS:
        return PMIX_EXISTS;
    case QT_CALL_NO_ROOM:
        return PMIX_ERR_OUT_OF_RESOURCE;
    case QT_CALL_TIMED_OUT:
        return PMIX_ERR_TIMEOUT;
    default:
        return PMIX_ERROR;
    }
}

static void on_reply(void *arg, const qt_reply *reply)
{
    struct upcall *u = arg;

    if (reply && u->finish)
        u->finish(u, status_of(reply->result), reply);
    free(u->members.array);
    free(u);
}

static bool try_call(const qt_call *call, struct upcall upcall)
{
    struct upcall *u = xcalloc(1, sizeof *u);

    *u = upcall;
    if (mpi_server_call(server, call, on_reply, u))
        return true;
    free(u->members.array);
    free(u);
    return false;
}

static qt_call unserved(unsigned rank, const char *what)
{
    return (qt_call){
        .type = QT_CALL_UNSERVED, .rank = rank, .purpose = {(u_int)strlen(what), (char *)what}};
}

static pmix_status_t refuse(unsigned rank, const char *what)
{
    qt_call call = unserved(rank, what);

    try_call(&call, (struct upcall){0});
    return PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t make_call(const qt_call *call, struct upcall upcall)
{
    return try_call(call, upcall) ? PMIX_SUCCESS : refuse(call->rank, "so large a PMIx request");
}

/* NULL if there is none. */
static const pmix_value_t *find_info(const pmix_info_t info[], size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(info[i].key, key))
            return &info[i].value;
    return NULL;
}

static void *copy_of(const qt_words *data)
{
    char *copy = xcalloc(data->qt_words_len + 1, 1);

    return data->qt_words_len ? memcpy(copy, data->qt_words_val, data->qt_words_len) : copy;
}

static void finish_op(const struct upcall *u, pmix_status_t status, const qt_reply *reply)
{
    (void)reply;
    if (u->done.op)
        u->done.op(status, u->arg);
}

static void finish_modex(const struct upcall *u, pmix_status_t status, const qt_reply *reply)
{
    char *data = reply->data.qt_words_len ? copy_of(&reply->data) : NULL;

    u->done.modex(status, data, reply->data.qt_words_len, u->arg, free, data);
}

/* Names */

static bool describe_value(const pmix_info_t *info, qt_published *name)
{
    const pmix_value_t *value = &info->value;

    *name = (qt_published){.key = (char *)info->key, .is_binary = value->type == PMIX_BYTE_OBJECT};
    if (name->is_binary) {
        name->value.value_val = value->data.bo.bytes;
        name->value.value_len = (u_int)value->data.bo.size;
    } else if (value->type == PMIX_STRING && value->data.string) {
        name->value.value_val = value->data.string;
        name->value.value_len = (u_int)strlen(value->data.string) + 1;
    }
    return name->is_binary || name->value.value_val;
}

/* The standard's own keys are directives. */
static pmix_status_t on_publish(const pmix_proc_t *proc, const pmix_info_t info[], size_t count,
                                pmix_op_cbfunc_t done, void *arg)
{
    const pmix_value_t *persistence = find_info(info, count, PMIX_PERSISTENCE);
    qt_published names[QT_NAMES_MAX];
    qt_call call = {.type = QT_CALL_PUBLISH, .rank = proc->rank, .names = {0, names}};

    call.once = persistence && persistence->data.persist == PMIX_PERSIST_FIRST_READ;
    for (size_t i = 0; i < count; i++) {
        if (text_starts_with(info[i].key, "pmix."))
            continue;
        if (call.names.names_len == QT_NAMES_MAX)
            return refuse(proc->rank, "publishing more than 64 names at once");
        if (!describe_value(&info[i], &names[call.names.names_len++]))
            return refuse(proc->rank, "publishing a value that is neither text nor bytes");
    }
    return make_call(&call, (struct upcall){.finish = finish_op, .done.op = done, .arg = arg});
}

static pmix_status_t call_with_keys(qt_call call, char **keys, struct upcall upcall)
{
    qt_published names[QT_NAMES_MAX];

    call.names.names_val = names;
    for (; keys && *keys; keys++) {
        if (call.names.names_len == QT_NAMES_MAX)
            return refuse(call.rank, "a request for more than 64 names");
        names[call.names.names_len++] = (qt_published){.key = *keys};
    }
    return make_call(&call, upcall);
}

/* libpmix packs the values before it returns. */
static void finish_lookup(const struct upcall *u, pmix_status_t status, const qt_reply *reply)
{
    size_t count = reply->names.names_len;
    pmix_pdata_t *found = xcalloc(count + 1, sizeof *found);

    for (size_t i = 0; i < count; i++) {
        const qt_published *name = &reply->names.names_val[i];

        mpi_bootstrap_name(name->by.world, found[i].proc.nspace);
        found[i].proc.rank = name->by.rank;
        memcpy(found[i].key, name->key, strnlen(name->key, PMIX_MAX_KEYLEN));
        found[i].value.type = name->is_binary ? PMIX_BYTE_OBJECT : PMIX_STRING;
        if (name->is_binary)
            found[i].value.data.bo =
                (pmix_byte_object_t){name->value.value_val, name->value.value_len};
        else
            found[i].value.data.string = name->value.value_val;
    }
    u->done.lookup(status, count ? found : NULL, count, u->arg);
    free(found);
}

static pmix_status_t on_lookup(const pmix_proc_t *proc, char **keys, const pmix_info_t info[],
                               size_t count, pmix_lookup_cbfunc_t done, void *arg)
{
    const pmix_value_t *wait = find_info(info, count, PMIX_WAIT);
    const pmix_value_t *timeout = find_info(info, count, PMIX_TIMEOUT);
    qt_call call = {.type = QT_CALL_LOOKUP, .rank = proc->rank};

    call.waits = wait && (wait->type != PMIX_BOOL || wait->data.flag);
    call.timeout_s = timeout ? (unsigned)MAX(timeout->data.integer, 0) : 0;
    return call_with_keys(
        call, keys, (struct upcall){.finish = finish_lookup, .done.lookup = done, .arg = arg});
}

static pmix_status_t on_unpublish(const pmix_proc_t *proc, char **keys, const pmix_info_t info[],
                                  size_t count, pmix_op_cbfunc_t done, void *arg)
{
    (void)info, (void)count;
    return call_with_keys((qt_call){.type = QT_CALL_UNPUBLISH, .rank = proc->rank}, keys,
                          (struct upcall){.finish = finish_op, .done.op = done, .arg = arg});
}

/* Spawns */

static void add_hints(struct spawn_call *spawn, const pmix_info_t info[], size_t count)
{
    const pmix_value_t *directory = find_info(info, count, PMIX_WDIR);
    const pmix_value_t *hosts = find_info(info, count, PMIX_HOST);

    if (directory && directory->type == PMIX_STRING && directory->data.string)
        spawn_call_hint(spawn, "wdir", directory->data.string);
    if (hosts && hosts->type == PMIX_STRING && hosts->data.string)
        spawn_call_hint(spawn, "host", hosts->data.string);
}

static void add_program(struct spawn_call *spawn, const pmix_app_t *app)
{
    char **argv = app->argv;

    spawn_call_next_program(spawn);
    spawn_call_set_ranks(spawn, (unsigned)MAX(app->maxprocs, 0));
    if (app->cmd) {
        spawn_call_add_word(spawn, app->cmd);
        argv = argv && *argv ? argv + 1 : NULL;
    }
    for (; argv && *argv; argv++)
        spawn_call_add_word(spawn, *argv);
    for (char **variable = app->env; variable && *variable; variable++)
        if (!text_starts_with(*variable, "PMIX_") || text_starts_with(*variable, "PMIX_MCA_"))
            spawn_call_add_variable(spawn, *variable);
    if (app->cwd)
        spawn_call_hint(spawn, "wdir", app->cwd);
}

static void finish_spawn(const struct upcall *u, pmix_status_t status, const qt_reply *reply)
{
    char name[PMIX_MAX_NSLEN + 1] = "";

    if (status == PMIX_SUCCESS)
        mpi_bootstrap_name(reply->number, name);
    u->done.spawn(status, name, u->arg);
}

static pmix_status_t on_spawn(const pmix_proc_t *proc, const pmix_info_t info[], size_t count,
                              const pmix_app_t apps[], size_t app_count, pmix_spawn_cbfunc_t done,
                              void *arg)
{
    struct spawn_call spawn = {0};

    if (!pmix_library_is_at_least("3.2")) /* which asks for the data of another world's ranks */
        return refuse(proc->rank,
                      "a spawn needs a qtether that is built with libpmix 3.2 or later, and so");
    for (size_t i = 0; i < app_count; i++) {
        add_program(&spawn, &apps[i]);
        add_hints(&spawn, info, count);
        add_hints(&spawn, apps[i].info, apps[i].ninfo);
    }

    qt_call call = spawn_call_get(&spawn);
    call.rank = proc->rank;

    pmix_status_t status =
        spawn_call_is_valid(&spawn)
            ? make_call(&call,
                        (struct upcall){.finish = finish_spawn, .done.spawn = done, .arg = arg})
            : refuse(proc->rank, "so large a spawn");
    spawn_call_free(&spawn);
    return status;
}

/* Collectives */

static qt_process process_of(const pmix_proc_t *proc)
{
    return (qt_process){mpi_bootstrap_step(proc->nspace),
                        proc->rank == PMIX_RANK_WILDCARD ? QT_EVERY_RANK : proc->rank};
}

static pmix_status_t meet(const char *purpose, const pmix_proc_t procs[], size_t count,
                          qt_words data, struct upcall upcall)
{
    qt_process *members = xcalloc(count + 1, sizeof *members);

    for (size_t i = 0; i < count; i++)
        members[i] = process_of(&procs[i]);

    pmix_status_t status =
        make_call(&(qt_call){.type = QT_CALL_MEET,
                             .rank = any_local_rank,
                             .purpose = {(u_int)strlen(purpose), (char *)purpose},
                             .members = {(u_int)count, members},
                             .data = data},
                  upcall);
    free(members);
    return status;
}

pmix_status_t pmix_calls_fence(const pmix_proc_t procs[], size_t count, char *data, size_t len,
                               pmix_modex_cbfunc_t done, void *arg)
{
    return meet("fence", procs, count, (qt_words){(u_int)len, data},
                (struct upcall){.finish = finish_modex, .done.modex = done, .arg = arg});
}

static pmix_status_t on_connect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                size_t info_count, pmix_op_cbfunc_t done, void *arg)
{
    (void)info, (void)info_count;
    return meet("connect", procs, count, (qt_words){0},
                (struct upcall){.finish = finish_op, .done.op = done, .arg = arg});
}

static pmix_status_t on_disconnect(const pmix_proc_t procs[], size_t count,
                                   const pmix_info_t info[], size_t info_count,
                                   pmix_op_cbfunc_t done, void *arg)
{
    (void)info, (void)info_count;
    return meet("disconnect", procs, count, (qt_words){0},
                (struct upcall){.finish = finish_op, .done.op = done, .arg = arg});
}

#ifdef PMIX_GROUP_ENDPT_DATA /* from libpmix 4 */
enum {
    GROUP_RESULTS = 3
};

static void free_results(void *arg)
{
    pmix_info_t *results = arg;

    for (size_t i = 0; i < GROUP_RESULTS; i++)
        PMIX_INFO_DESTRUCT(&results[i]);
    free(results);
}

static void finish_group(const struct upcall *u, pmix_status_t status, const qt_reply *reply)
{
    pmix_info_t *results = xcalloc(GROUP_RESULTS, sizeof *results);
    pmix_byte_object_t data = {reply->data.qt_words_val, reply->data.qt_words_len};
    size_t context = reply->number;

    PMIX_INFO_LOAD(&results[0], PMIX_GROUP_CONTEXT_ID, &context, PMIX_SIZE);
    PMIX_INFO_LOAD(&results[1], PMIX_GROUP_MEMBERSHIP, &u->members, PMIX_DATA_ARRAY);
    if (data.size)
        PMIX_INFO_LOAD(&results[2], PMIX_GROUP_ENDPT_DATA, &data, PMIX_BYTE_OBJECT);
    u->done.info(status, results, data.size ? 3 : 2, u->arg, free_results, results);
}

/* libpmix 4.2.4 changed the messages for groups, and Open MPI 5 comes with a later one. */
static pmix_status_t on_group(pmix_group_operation_t operation, char name[],
                              const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                              size_t info_count, pmix_info_cbfunc_t done, void *arg)
{
    const pmix_value_t *given = find_info(info, info_count, PMIX_GROUP_ENDPT_DATA);
    qt_words data = {given ? (u_int)given->data.bo.size : 0, given ? given->data.bo.bytes : NULL};
    qt_words members = {(u_int)(count * sizeof *procs), (char *)procs};
    struct upcall upcall = {.finish = finish_group,
                            .done.info = done,
                            .arg = arg,
                            .members = {PMIX_PROC, count, copy_of(&members)}};

    if (!pmix_library_is_at_least("4.2.4")) {
        qt_call call =
            unserved(any_local_rank, "a communicator from an MPI session needs a qtether "
                                     "that is built with libpmix 4.2.4 or later, and so");

        return make_call(&call, upcall);
    }

    char *purpose = xasprintf("group %d %s", (int)operation, name);
    pmix_status_t status = meet(purpose, procs, count, data, upcall);
    free(purpose);
    return status;
}
#endif

/* One rank's data */

static pmix_status_t on_direct_modex(const pmix_proc_t *proc, const pmix_info_t info[],
                                     size_t count, pmix_modex_cbfunc_t done, void *arg)
{
    qt_process peer = process_of(proc);

    (void)info, (void)count;
    return make_call(
        &(qt_call){.type = QT_CALL_FETCH, .rank = any_local_rank, .members = {1, &peer}},
        (struct upcall){.finish = finish_modex, .done.modex = done, .arg = arg});
}

static void on_fetched(pmix_status_t status, char *data, size_t len, void *id)
{
    qt_reply reply = {.id = (unsigned)(uintptr_t)id, .result = QT_CALL_NOT_FOUND};

    if (status == PMIX_SUCCESS && len <= QT_CALL_DATA_MAX) {
        reply.result = QT_CALL_DONE;
        reply.data = (qt_words){(u_int)len, data};
    }
    mpi_server_reply(server, &reply);
}

void pmix_calls_serve_fetch(const pmix_proc_t *proc, unsigned id)
{
    void *arg = (void *)(uintptr_t)id; // NOLINT(performance-no-int-to-ptr): it is only carried
    pmix_status_t status = PMIx_server_dmodex_request(proc, on_fetched, arg);

    if (status != PMIX_SUCCESS)
        on_fetched(status, NULL, 0, arg);
}

void pmix_calls_install(pmix_server_module_t *callbacks, struct mpi_server *s, unsigned local_rank)
{
    server = s;
    any_local_rank = local_rank;
    callbacks->direct_modex = on_direct_modex;
    callbacks->publish = on_publish;
    callbacks->lookup = on_lookup;
    callbacks->unpublish = on_unpublish;
    callbacks->spawn = on_spawn;
    callbacks->connect = on_connect;
    callbacks->disconnect = on_disconnect;
#ifdef PMIX_GROUP_ENDPT_DATA
    callbacks->group = on_group;
#endif
}
