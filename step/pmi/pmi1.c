#include "step/pmi/pmi1.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/pmi/mapping.h"

enum {
    KEY_MAX = 256,
    VALUE_MAX = MAPPING_MAX + 1,
    FIELDS_MAX = 16,
    ENTRY_OVERHEAD = 64,
};

/* init leads from NEW to READY and finalize back, so a script can run one program after another.
 * A barrier or a spawn request leads from READY to its own phase, and back. */
enum pmi1_phase {
    NEW,
    READY,
    IN_BARRIER,
    IN_SPAWN
};

struct pmi1_peer {
    unsigned rank;
    enum pmi1_phase phase;
    bool joined;
    uint64_t spawns, spawns_so_far;
    struct buf in;
};

struct pmi1 {
    const qt_map *map;
    const struct pmi1_ops *ops;
    void *arg;
    char name[MPI_BOOTSTRAP_NAME_MAX];

    struct pmi1_peer *peers; /* by ascending rank */
    unsigned count, in_barrier;

    void *store; /* a search tree of entries: the key, a NUL, the value, a NUL */
    size_t stored;
    struct buf fresh; /* the entries that were put here since the last barrier */
};

struct pmi1_request {
    struct pmi1 *server;
    struct pmi1_peer *peer;
    const char *keys[FIELDS_MAX], *values[FIELDS_MAX];
    unsigned count;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static const char *value_of(const char *entry)
{
    return entry + strlen(entry) + 1;
}

static bool store(struct pmi1 *p, const char *key, const char *value)
{
    size_t size = strlen(key) + strlen(value) + ENTRY_OVERHEAD;

    if (p->stored + size > PMI1_STORE_MAX)
        return false;

    char *entry = xasprintf("%s%c%s", key, 0, value);
    char **place = xcheck(tsearch(entry, &p->store, compare_keys));
    p->stored += size;
    if (*place != entry) {
        p->stored -= strlen(key) + strlen(value_of(*place)) + ENTRY_OVERHEAD;
        free(*place);
        *place = entry;
    }
    return true;
}

struct pmi1 *pmi1_create(const qt_map *map, unsigned host, const struct pmi1_ops *ops, void *arg)
{
    const unsigned *host_of_rank = map->host_of_rank.host_of_rank_val;
    unsigned size = map->host_of_rank.host_of_rank_len;
    struct pmi1 *p = xcalloc(1, sizeof *p);
    struct buf mapping = {0};

    *p = (struct pmi1){.map = map, .ops = ops, .arg = arg};
    mpi_bootstrap_name(map->step, p->name);
    for (unsigned rank = 0; rank < size; rank++) {
        if (host_of_rank[rank] != host)
            continue;
        p->peers = xreallocarray(p->peers, p->count + 1, sizeof *p->peers);
        p->peers[p->count++] = (struct pmi1_peer){.rank = rank};
    }
    if (mapping_format(host_of_rank, size, &mapping))
        store(p, "PMI_process_mapping", buf_str(&mapping));
    buf_free(&mapping);
    return p;
}

void pmi1_destroy(struct pmi1 *p)
{
    if (!p)
        return;
    for (unsigned i = 0; i < p->count; i++)
        buf_free(&p->peers[i].in);
    tdestroy(p->store, free);
    buf_free(&p->fresh);
    free(p->peers);
    free(p);
}

PRINTF_LIKE(2, 3) static void reply(const struct pmi1_request *r, const char *fmt, ...)
{
    char line[PMI1_LINE_MAX];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(line, sizeof line - 1, fmt, ap);
    va_end(ap);

    size_t len = strlen(line);
    line[len++] = '\n';
    r->server->ops->reply(r->server->arg, r->peer->rank, line, len);
}

/* Empty if the request has no such field. */
static const char *field(const struct pmi1_request *r, const char *key)
{
    for (unsigned i = 0; i < r->count; i++)
        if (!strcmp(r->keys[i], key))
            return r->values[i];
    return "";
}

/* The field "value" may hold spaces, so it takes the rest of the line. */
static void split(char *line, struct pmi1_request *r)
{
    for (size_t len = strlen(line); len && strchr(" \t", line[len - 1]); len--)
        line[len - 1] = '\0';
    while (line && r->count < FIELDS_MAX) {
        line += strspn(line, " \t");

        char *value = strsep(&line, text_starts_with(line, "value=") ? "" : " \t");
        r->keys[r->count] = strsep(&value, "=");
        r->values[r->count++] = value ? value : "";
    }
}

static void on_init(struct pmi1_request *r)
{
    bool known = !strcmp(field(r, "pmi_version"), "1");

    if (known) {
        r->peer->phase = READY;
        r->peer->joined = false;
    }
    reply(r, "cmd=response_to_init rc=%d pmi_version=1 pmi_subversion=1", known ? 0 : -1);
}

static void on_maxes(struct pmi1_request *r)
{
    reply(r, "cmd=maxes rc=0 kvsname_max=256 keylen_max=%d vallen_max=%d", KEY_MAX, VALUE_MAX);
}

static void on_universe(struct pmi1_request *r)
{
    reply(r, "cmd=universe_size rc=0 size=%u", r->server->map->host_of_rank.host_of_rank_len);
}

static void on_appnum(struct pmi1_request *r)
{
    reply(r, "cmd=appnum rc=0 appnum=%u", mapping_program(r->server->map, r->peer->rank, NULL));
}

static void on_kvsname(struct pmi1_request *r)
{
    reply(r, "cmd=my_kvsname rc=0 kvsname=%s", r->server->name);
}

static void on_put(struct pmi1_request *r)
{
    struct pmi1 *p = r->server;
    const char *key = field(r, "key");
    const char *value = field(r, "value");

    if (!*key || strlen(key) > KEY_MAX || strlen(value) > VALUE_MAX ||
        strcmp(field(r, "kvsname"), p->name) != 0) {
        reply(r, "cmd=put_result rc=-1 msg=invalid_argument");
    } else if (p->fresh.len > PMI1_STORE_MAX || !store(p, key, value)) {
        reply(r, "cmd=put_result rc=-1 msg=no_room");
    } else {
        buf_printf(&p->fresh, "%s%c%s%c", key, 0, value, 0);
        reply(r, "cmd=put_result rc=0 msg=success");
    }
}

static void on_get(struct pmi1_request *r)
{
    char **entry = tfind(field(r, "key"), &r->server->store, compare_keys);

    if (entry && !strcmp(field(r, "kvsname"), r->server->name))
        reply(r, "cmd=get_result rc=0 msg=success value=%s", value_of(*entry));
    else
        reply(r, "cmd=get_result rc=-1 msg=key_not_found value=unknown");
}

static void on_barrier(struct pmi1_request *r)
{
    struct pmi1 *p = r->server;

    if (!r->peer->joined)
        p->ops->changed(p->arg, r->peer->rank, QT_MPI_JOINED);
    r->peer->joined = true;
    r->peer->phase = IN_BARRIER;
    if (++p->in_barrier < p->count)
        return;
    p->ops->fence(p->arg, p->fresh.data, p->fresh.len);
    buf_free(&p->fresh);
}

static void on_finalize(struct pmi1_request *r)
{
    r->peer->phase = NEW;
    r->server->ops->changed(r->server->arg, r->peer->rank, QT_MPI_FINALIZED);
    reply(r, "cmd=finalize_ack rc=0");
}

static void on_abort(struct pmi1_request *r)
{
    const char *code = field(r, "exitcode");

    r->server->ops->abort(r->server->arg, r->peer->rank, *code ? (int)strtol(code, NULL, 10) : 1);
}

static void refuse_name(struct pmi1_request *r)
{
    const char *command = field(r, "cmd");

    reply(r, "cmd=%.*s_result rc=-1 msg=not_supported", (int)strcspn(command, "_"), command);
}

/* A spawn is a block of lines for each program, with one answer after the last. */
static void refuse_spawn(struct pmi1_request *r)
{
    struct pmi1_peer *peer = r->peer;

    if (!strcmp(r->keys[0], "totspawns"))
        text_uint(r->values[0], UINT32_MAX, &peer->spawns);
    if (!strcmp(r->keys[0], "spawnssofar"))
        text_uint(r->values[0], UINT32_MAX, &peer->spawns_so_far);
    if (strcmp(r->keys[0], "endcmd") != 0)
        return;
    peer->phase = READY;
    if (peer->spawns_so_far >= peer->spawns)
        reply(r, "cmd=spawn_result rc=-1 msg=not_supported");
}

static const struct pmi1_command {
    const char *name;
    unsigned phases;
    void (*serve)(struct pmi1_request *r);
} commands[] = {
    {"init", 1 << NEW | 1 << READY, on_init},
    {"abort", 1 << NEW | 1 << READY | 1 << IN_BARRIER, on_abort},
    {"get_maxes", 1 << READY, on_maxes},
    {"get_universe_size", 1 << READY, on_universe},
    {"get_appnum", 1 << READY, on_appnum},
    {"get_my_kvsname", 1 << READY, on_kvsname},
    {"put", 1 << READY, on_put},
    {"get", 1 << READY, on_get},
    {"barrier_in", 1 << READY, on_barrier},
    {"finalize", 1 << READY, on_finalize},
    {"publish_name", 1 << READY, refuse_name},
    {"unpublish_name", 1 << READY, refuse_name},
    {"lookup_name", 1 << READY, refuse_name},
};

static int serve(struct pmi1 *p, struct pmi1_peer *peer, char *line, struct error *err)
{
    struct pmi1_request r = {.server = p, .peer = peer};

    split(line, &r);
    if (peer->phase == READY && !strcmp(field(&r, "mcmd"), "spawn"))
        peer->phase = IN_SPAWN;
    if (peer->phase == IN_SPAWN) {
        refuse_spawn(&r);
        return 0;
    }
    for (const struct pmi1_command *c = commands; c < commands + COUNT_OF(commands); c++) {
        if (strcmp(c->name, field(&r, "cmd")) != 0)
            continue;
        if (!(c->phases & 1U << peer->phase))
            return error_set(err, "'%s' came %s", c->name,
                             peer->phase == NEW ? "before 'init'" : "during a barrier");
        c->serve(&r);
        return 0;
    }
    return error_set(err, "'%.40s=%.40s' is not a PMI-1 request", r.keys[0], r.values[0]);
}

static int compare_rank(const void *key, const void *element)
{
    unsigned rank = *(const unsigned *)key;
    const struct pmi1_peer *peer = element;

    return rank < peer->rank ? -1 : rank > peer->rank;
}

int pmi1_receive(struct pmi1 *p, unsigned rank, const char *data, size_t len, struct error *err)
{
    struct pmi1_peer *peer = bsearch(&rank, p->peers, p->count, sizeof *p->peers, compare_rank);
    char *line;

    if (!peer)
        return error_set(err, "it is not on this host");
    buf_add(&peer->in, data, len);
    while ((line = text_take_line(&peer->in)))
        if (serve(p, peer, line, err) < 0)
            return -1;
    if (peer->in.len > PMI1_LINE_MAX)
        return error_set(err, "a request is longer than %d bytes", PMI1_LINE_MAX);
    return 0;
}

void pmi1_release(struct pmi1 *p, const char *data, size_t len)
{
    bool complete = true;

    for (size_t at = 0; at < len;) {
        size_t value_at = at + strnlen(data + at, len - at) + 1;
        const char *end = value_at < len ? memchr(data + value_at, 0, len - value_at) : NULL;

        if (!end)
            break;
        complete &= store(p, data + at, data + value_at);
        at = (size_t)(end - data) + 1;
    }
    for (unsigned i = 0; i < p->count; i++) {
        if (p->peers[i].phase != IN_BARRIER)
            continue;
        p->peers[i].phase = READY;
        reply(&(struct pmi1_request){.server = p, .peer = &p->peers[i]}, "cmd=barrier_out rc=%d",
              complete ? 0 : -1);
    }
    p->in_barrier = 0;
}
