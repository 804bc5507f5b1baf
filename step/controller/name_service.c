#include "step/controller/name_service.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/util/strv.h"
#include "step/controller/known_ports.h"

struct published_name {
    TAILQ_ENTRY(published_name) link;
    qt_published is;
    bool once;
};

struct waiting_lookup {
    TAILQ_ENTRY(waiting_lookup) link;
    struct name_service *service;
    struct call_origin from;
    struct strv keys;
    struct timer *deadline;
};

struct name_service {
    struct loop *loop;
    const struct call_ops *ops;
    TAILQ_HEAD(, published_name) names;
    TAILQ_HEAD(, waiting_lookup) waiting;
    size_t name_count, waiting_count, bytes;
    struct known_ports ports;
};

static struct published_name *find_name(const struct name_service *n, const char *key)
{
    struct published_name *name;

    TAILQ_FOREACH (name, &n->names, link)
        if (!strcmp(name->is.key, key))
            break;
    return name;
}

static void add_name(struct name_service *n, const qt_published *given, qt_process by, bool once)
{
    struct published_name *name = xcalloc(1, sizeof *name);
    u_int len = given->value.value_len;

    name->is =
        (qt_published){xstrdup(given->key), {len, xcalloc(len + 1, 1)}, given->is_binary, by};
    name->once = once;
    if (len)
        memcpy(name->is.value.value_val, given->value.value_val, len);
    TAILQ_INSERT_TAIL(&n->names, name, link);
    n->name_count++;
    n->bytes += len;
}

static void remove_name(struct name_service *n, struct published_name *name)
{
    TAILQ_REMOVE(&n->names, name, link);
    n->name_count--;
    n->bytes -= name->is.value.value_len;
    free(name->is.key);
    free(name->is.value.value_val);
    free(name);
}

/* Replies with what there is of KEYS, unless that is fewer than LEAST. */
static bool answer(struct name_service *n, const struct call_origin *to, const struct strv *keys,
                   size_t least)
{
    qt_published found[QT_NAMES_MAX];
    struct published_name *name;
    size_t bytes = 0;
    u_int count = 0;

    for (size_t i = 0; i < keys->count; i++) {
        if ((name = find_name(n, keys->v[i]))) {
            found[count++] = name->is;
            bytes += name->is.value.value_len;
        }
    }
    if (count < least)
        return false;
    if (bytes > QT_CALL_DATA_MAX) {
        call_end(n->ops, to, QT_CALL_NO_ROOM, "the names of one lookup hold more than 15 MiB");
        return true;
    }
    n->ops->reply(n->ops->arg, to, (qt_reply){.names = {count, found}});
    for (size_t i = 0; i < keys->count; i++)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what was freed is off the list
        if ((name = find_name(n, keys->v[i])) && name->once)
            remove_name(n, name);
    return true;
}

static void end_lookup(struct waiting_lookup *l)
{
    TAILQ_REMOVE(&l->service->waiting, l, link);
    l->service->waiting_count--;
    timer_free(l->deadline);
    strv_free(&l->keys);
    free(l);
}

static void on_deadline(void *arg)
{
    struct waiting_lookup *l = arg;

    call_end(l->service->ops, &l->from, QT_CALL_TIMED_OUT,
             "nobody in this step has come to the port, or published the name, that it waited for");
    end_lookup(l);
}

static bool is_by(const struct published_name *name, qt_process process)
{
    return name->is.by.world == process.world && name->is.by.rank == process.rank;
}

static qt_call_result check_names(struct name_service *n, const struct call_origin *from,
                                  const qt_call *call, const char **why)
{
    size_t bytes = n->bytes;

    for (u_int i = 0; i < call->names.names_len; i++) {
        const qt_published *name = &call->names.names_val[i];
        const struct published_name *old = call->once ? NULL : find_name(n, name->key);

        if (old && !is_by(old, from->process))
            return QT_CALL_EXISTS;
        bytes += name->value.value_len;
    }
    if (bytes <= NAME_SERVICE_BYTES_MAX &&
        n->name_count + call->names.names_len <= NAME_SERVICE_NAMES_MAX)
        return QT_CALL_DONE;
    *why = "a step can publish at most 16384 names, of 64 MiB in all";
    return QT_CALL_NO_ROOM;
}

void name_service_publish(struct name_service *n, const struct call_origin *from,
                          const qt_call *call)
{
    const char *why = NULL;
    qt_call_result result = check_names(n, from, call, &why);

    if (result == QT_CALL_DONE && !known_ports_admit(&n->ports, call)) {
        result = QT_CALL_FAILED;
        why = "MPI_Comm_connect to a port outside this step is not served for Open MPI";
    }
    for (u_int i = 0; result == QT_CALL_DONE && i < call->names.names_len; i++) {
        const qt_published *name = &call->names.names_val[i];
        struct published_name *old = call->once ? NULL : find_name(n, name->key);

        if (old)
            remove_name(n, old);
        add_name(n, name, from->process, call->once);
    }
    call_end(n->ops, from, result, why);
    for (struct waiting_lookup *l = TAILQ_FIRST(&n->waiting), *next; l; l = next) {
        next = TAILQ_NEXT(l, link);
        if (!n->ops->find(n->ops->arg, l->from.process.world) ||
            answer(n, &l->from, &l->keys, l->keys.count))
            end_lookup(l);
    }
}

void name_service_expect_spawn(struct name_service *n, const qt_call *spawn)
{
    known_ports_add_parent(&n->ports, spawn);
}

static struct strv keys_of(const qt_call *call)
{
    struct strv keys = {0};

    for (u_int i = 0; i < call->names.names_len; i++)
        strv_add(&keys, call->names.names_val[i].key);
    return keys;
}

/* Takes over KEYS. */
static void wait_for(struct name_service *n, const struct call_origin *from, struct strv *keys,
                     unsigned timeout_s)
{
    struct waiting_lookup *l = xcalloc(1, sizeof *l);

    *l = (struct waiting_lookup){.service = n, .from = *from, .keys = *keys};
    *keys = (struct strv){0};
    l->deadline = timer_new(n->loop, on_deadline, l);
    if (timeout_s)
        timer_in(l->deadline, (uint64_t)timeout_s * 1000);
    TAILQ_INSERT_TAIL(&n->waiting, l, link);
    n->waiting_count++;
}

void name_service_look_up(struct name_service *n, const struct call_origin *from,
                          const qt_call *call)
{
    struct strv keys = keys_of(call);
    bool answered = answer(n, from, &keys, call->waits ? keys.count : 1);

    if (!answered && !call->waits)
        call_end(n->ops, from, QT_CALL_NOT_FOUND, NULL);
    else if (!answered && n->waiting_count == NAME_SERVICE_NAMES_MAX)
        call_end(n->ops, from, QT_CALL_NO_ROOM, "at most 16384 lookups can wait in a step");
    else if (!answered)
        wait_for(n, from, &keys, call->timeout_s);
    strv_free(&keys);
}

void name_service_unpublish(struct name_service *n, const struct call_origin *from,
                            const qt_call *call)
{
    struct strv keys = keys_of(call);
    bool found = !keys.count;

    for (struct published_name *name = TAILQ_FIRST(&n->names), *next; name; name = next) {
        next = TAILQ_NEXT(name, link);
        if (keys.count ? strv_has(&keys, name->is.key) : is_by(name, from->process)) {
            remove_name(n, name);
            found = true;
        }
    }
    call_end(n->ops, from, found ? QT_CALL_DONE : QT_CALL_NOT_FOUND, NULL);
    strv_free(&keys);
}

struct name_service *name_service_create(struct loop *loop, const struct call_ops *ops)
{
    struct name_service *n = xcalloc(1, sizeof *n);

    *n = (struct name_service){.loop = loop, .ops = ops};
    TAILQ_INIT(&n->names);
    TAILQ_INIT(&n->waiting);
    return n;
}

void name_service_destroy(struct name_service *n)
{
    for (struct published_name *name = TAILQ_FIRST(&n->names), *next; name; name = next) {
        next = TAILQ_NEXT(name, link);
        remove_name(n, name);
    }
    for (struct waiting_lookup *l = TAILQ_FIRST(&n->waiting), *next; l; l = next) {
        next = TAILQ_NEXT(l, link);
        end_lookup(l);
    }
    known_ports_free(&n->ports);
    free(n);
}
