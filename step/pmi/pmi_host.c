#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "step/pmi/pmi_peer.h"
#include "step/pmi/spawn_call.h"

struct pmi_host *pmi_host_create(const qt_map *map, unsigned host, const struct pmi_host_ops *ops,
                                 void *arg)
{
    const unsigned *host_of_rank = map->host_of_rank.host_of_rank_val;
    unsigned size = map->host_of_rank.host_of_rank_len;
    struct pmi_host *p = xcalloc(1, sizeof *p);
    struct buf mapping = {0};

    *p = (struct pmi_host){.map = map, .ops = ops, .arg = arg};
    mpi_bootstrap_name(map->step, p->name);
    for (unsigned rank = 0; rank < size; rank++) {
        if (host_of_rank[rank] != host)
            continue;
        p->peers = xreallocarray(p->peers, p->count + 1, sizeof *p->peers);
        p->peers[p->count++] =
            (struct pmi_peer){.host = p, .rank = rank, .protocol = &pmi1_protocol};
    }
    if (mapping_format(host_of_rank, size, &mapping))
        pmi_store_put(&p->space, "PMI_process_mapping", buf_str(&mapping));
    pmi_store_load(&p->space, map->preput.qt_words_val, map->preput.qt_words_len);
    buf_free(&mapping);
    return p;
}

void pmi_host_destroy(struct pmi_host *p)
{
    if (!p)
        return;
    for (struct pmi_peer *peer = p->peers; peer < p->peers + p->count; peer++) {
        buf_free(&peer->in);
        strv_free(&peer->fields);
        free(peer->thread);
        free(peer->attribute);
    }
    pmi_store_free(&p->space);
    pmi_store_free(&p->attributes);
    buf_free(&p->fresh);
    free(p->peers);
    free(p);
}

const char *pmi_field(const struct pmi_peer *peer, const char *key)
{
    for (size_t i = peer->fields.count; i >= 2; i -= 2)
        if (!strcmp(peer->fields.v[i - 2], key))
            return peer->fields.v[i - 1];
    return "";
}

const char *pmi_put(struct pmi_peer *peer, const char *key, const char *value)
{
    struct pmi_host *p = peer->host;

    if (!*key || strlen(key) > PMI_KEY_MAX || strlen(value) > PMI_VALUE_MAX)
        return "invalid_argument";
    if (p->fresh.len > PMI_STORE_MAX || !pmi_store_put(&p->space, key, value))
        return "no_room";
    buf_printf(&p->fresh, "%s%c%s%c", key, 0, value, 0);
    return NULL;
}

static void make_call(struct pmi_peer *peer, qt_call call)
{
    call.rank = peer->rank;
    peer->call = call.type;
    peer->phase = PMI_IN_CALL;
    peer->host->ops->call(peer->host->arg, &call);
}

const char *pmi_call_name(struct pmi_peer *peer, qt_call_type type, const char *name,
                          const char *port)
{
    qt_published entry = {.key = (char *)name, .value = {(u_int)strlen(port) + 1, (char *)port}};

    if (!*name || strlen(name) > QT_KEY_MAX || strlen(port) > PMI_VALUE_MAX)
        return "invalid_argument";
    make_call(peer, (qt_call){.type = type, .names = {1, &entry}});
    return NULL;
}

/* Whether KEY is one of the two names, with or without a number after it. */
static bool is_field(const char *key, const char *in_pmi1, const char *in_pmi2)
{
    size_t len = strcspn(key, "0123456789");

    return (len == strlen(in_pmi1) && !strncmp(key, in_pmi1, len)) ||
           (len == strlen(in_pmi2) && !strncmp(key, in_pmi2, len));
}

/* In PMI-1 each program starts with "mcmd", and in PMI-2 with its name. */
static bool read_spawn(const struct strv *fields, struct spawn_call *spawn)
{
    const char *held = ""; /* the key for a value that follows */
    uint64_t ranks;

    for (size_t i = 0; i + 1 < fields->count; i += 2) {
        const char *key = fields->v[i];
        const char *value = fields->v[i + 1];

        if (is_field(key, "mcmd", "subcmd"))
            spawn_call_next_program(spawn);
        if (is_field(key, "execname", "subcmd") || is_field(key, "arg", "argv"))
            spawn_call_add_word(spawn, value);
        if (is_field(key, "nprocs", "maxprocs") && text_uint(value, UINT32_MAX, &ranks))
            spawn_call_set_ranks(spawn, (unsigned)ranks);
        if (is_field(key, "preput_key_", "ppkey") || is_field(key, "info_key_", "infokey"))
            held = value;
        if (is_field(key, "preput_val_", "ppval"))
            spawn_call_preput(spawn, held, value);
        if (is_field(key, "info_val_", "infoval"))
            spawn_call_hint(spawn, held, value);
    }
    return spawn_call_is_valid(spawn);
}

const char *pmi_call_spawn(struct pmi_peer *peer)
{
    struct spawn_call spawn = {0};
    bool valid = read_spawn(&peer->fields, &spawn);

    if (valid)
        make_call(peer, spawn_call_get(&spawn));
    spawn_call_free(&spawn);
    return valid ? NULL : "invalid_argument";
}

void pmi_call_unserved(struct pmi_peer *peer, const char *what)
{
    make_call(peer,
              (qt_call){.type = QT_CALL_UNSERVED, .purpose = {(u_int)strlen(what), (char *)what}});
}

const char *pmi_failure(const qt_reply *reply)
{
    switch (reply->result) {
    case QT_CALL_DONE:
        return NULL;
    case QT_CALL_NOT_FOUND:
        return "service_not_found";
    case QT_CALL_EXISTS:
        return "key_already_present";
    case QT_CALL_NO_ROOM:
        return "no_room";
    default:
        return "failed";
    }
}

const char *pmi_port(const qt_reply *reply)
{
    const qt_published *name = reply->names.names_val;

    if (reply->result != QT_CALL_DONE || !reply->names.names_len || !name->value.value_len)
        return NULL;
    return name->value.value_val[name->value.value_len - 1] ? NULL : name->value.value_val;
}

void pmi_enter_barrier(struct pmi_peer *peer)
{
    struct pmi_host *p = peer->host;

    if (!peer->joined)
        p->ops->changed(p->arg, peer->rank, QT_MPI_JOINED);
    peer->joined = true;
    peer->phase = PMI_IN_BARRIER;
    if (++p->in_barrier < p->count)
        return;
    p->ops->fence(p->arg, p->fresh.data, p->fresh.len);
    buf_free(&p->fresh);
}

void pmi_finalize(struct pmi_peer *peer)
{
    peer->phase = PMI_NEW;
    peer->protocol = &pmi1_protocol;
    peer->host->ops->changed(peer->host->arg, peer->rank, QT_MPI_FINALIZED);
}

static int compare_rank(const void *key, const void *element)
{
    unsigned rank = *(const unsigned *)key;
    const struct pmi_peer *peer = element;

    return rank < peer->rank ? -1 : rank > peer->rank;
}

static struct pmi_peer *find_peer(const struct pmi_host *p, unsigned rank)
{
    return bsearch(&rank, p->peers, p->count, sizeof *p->peers, compare_rank);
}

int pmi_host_receive(struct pmi_host *p, unsigned rank, const char *data, size_t len,
                     struct error *err)
{
    struct pmi_peer *peer = find_peer(p, rank);
    int served;

    if (!peer)
        return error_set(err, "it is not on this host");
    buf_add(&peer->in, data, len);
    while ((served = peer->protocol->serve(peer, err)) > 0)
        if (peer->phase != PMI_IN_SPAWN)
            strv_free(&peer->fields);
    return served;
}

void pmi_host_release(struct pmi_host *p, const char *data, size_t len)
{
    bool complete = pmi_store_load(&p->space, data, len);

    for (struct pmi_peer *peer = p->peers; peer < p->peers + p->count; peer++) {
        if (peer->phase != PMI_IN_BARRIER)
            continue;
        peer->phase = PMI_READY;
        peer->protocol->released(peer, complete);
    }
    p->in_barrier = 0;
}

void pmi_host_answer(struct pmi_host *p, unsigned rank, const qt_reply *reply)
{
    struct pmi_peer *peer = find_peer(p, rank);

    if (!peer || peer->phase != PMI_IN_CALL)
        return;
    peer->phase = PMI_READY;
    peer->protocol->answered(peer, reply);
}
