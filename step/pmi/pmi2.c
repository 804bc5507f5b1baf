/* PMI-2: six characters for a length, and so many bytes of "KEY=VALUE;", in which a semicolon of
 * the value is doubled. A reply repeats the "thrid" of its request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "step/pmi/pmi_peer.h"

enum {
    LENGTH_WIDTH = 6,
    THREAD_MAX = 64,
    NUMBER_MAX = 16
};

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void add_field(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, "%s=", key);
    for (; *value; value++)
        buf_add(out, *value == ';' ? ";;" : value, *value == ';' ? 2 : 1);
    buf_add(out, ";", 1);
}

/* FIELDS are keys and values in turn, or NULL. */
static void send_reply(const struct pmi_peer *peer, const char *command, const char *thread,
                       const char *failure, const char *const *fields)
{
    struct buf body = {0};
    struct buf whole = {0};

    buf_printf(&body, "cmd=%s-response;", command);
    if (*thread)
        add_field(&body, "thrid", thread);
    for (; fields && *fields && !failure; fields += 2)
        add_field(&body, fields[0], fields[1]);
    add_field(&body, "rc", failure ? "-1" : "0");
    if (failure)
        add_field(&body, "errmsg", failure);
    buf_printf(&whole, "%*zu%s", LENGTH_WIDTH, body.len, buf_str(&body));
    peer->host->ops->reply(peer->host->arg, peer->rank, whole.data, whole.len);
    buf_free(&whole);
    buf_free(&body);
}

static void reply(const struct pmi_peer *peer, const char *failure, const char *const *fields)
{
    send_reply(peer, pmi_field(peer, "cmd"), pmi_field(peer, "thrid"), failure, fields);
}

static void reply_found(const struct pmi_peer *peer, const char *value)
{
    reply(peer, NULL, value ? FIELDS("found", "TRUE", "value", value) : FIELDS("found", "FALSE"));
}

static const char *number_text(char text[NUMBER_MAX], unsigned number)
{
    snprintf(text, NUMBER_MAX, "%u", number);
    return text;
}

static void on_init(struct pmi_peer *peer)
{
    const qt_map *map = peer->host->map;
    char rank[NUMBER_MAX], size[NUMBER_MAX], program[NUMBER_MAX];
    char parent[MPI_BOOTSTRAP_NAME_MAX];

    mpi_bootstrap_name(map->parent, parent);
    reply(peer, NULL,
          FIELDS("pmi-version", "2", "pmi-subversion", "0", "rank", number_text(rank, peer->rank),
                 "size", number_text(size, map->host_of_rank.host_of_rank_len), "appnum",
                 number_text(program, mapping_program(map, peer->rank, NULL)), "debugged", "FALSE",
                 "pmiverbose", "FALSE", map->parent ? "spawner-jobid" : NULL, parent));
}

static void on_finalize(struct pmi_peer *peer)
{
    pmi_finalize(peer);
    reply(peer, NULL, NULL);
}

/* Only MPICH's own client sends a code. */
static void on_abort(struct pmi_peer *peer)
{
    const char *code = pmi_field(peer, "exitcode");

    peer->host->ops->abort(peer->host->arg, peer->rank, *code ? (int)strtol(code, NULL, 10) : 1);
}

static void on_job_id(struct pmi_peer *peer)
{
    reply(peer, NULL, FIELDS("jobid", peer->host->name));
}

static void on_put(struct pmi_peer *peer)
{
    reply(peer, pmi_put(peer, pmi_field(peer, "key"), pmi_field(peer, "value")), NULL);
}

static void on_get(struct pmi_peer *peer)
{
    const char *job = pmi_field(peer, "jobid");
    bool is_ours = !*job || !strcmp(job, peer->host->name);

    reply_found(peer, is_ours ? pmi_store_get(&peer->host->space, pmi_field(peer, "key")) : NULL);
}

static void released(struct pmi_peer *peer, bool complete)
{
    send_reply(peer, "kvs-fence", peer->thread, complete ? NULL : "no_room", NULL);
}

static void on_job_attribute(struct pmi_peer *peer)
{
    const char *key = pmi_field(peer, "key");
    char number[NUMBER_MAX];

    if (!strcmp(key, "universeSize"))
        reply_found(peer, number_text(number, mapping_universe(peer->host->map)));
    else if (!strcmp(key, "hasNameServ"))
        reply_found(peer, "TRUE");
    else
        reply_found(peer, pmi_store_get(&peer->host->space, key));
}

static void on_get_node_attribute(struct pmi_peer *peer)
{
    const char *key = pmi_field(peer, "key");
    const char *value = pmi_store_get(&peer->host->attributes, key);

    if (value || strcasecmp(pmi_field(peer, "wait"), "TRUE") != 0) {
        reply_found(peer, value);
        return;
    }
    free(peer->attribute);
    peer->attribute = xstrdup(key);
    peer->phase = PMI_AWAITS_ATTRIBUTE;
}

static void on_put_node_attribute(struct pmi_peer *peer)
{
    struct pmi_host *p = peer->host;
    const char *key = pmi_field(peer, "key");
    const char *value = pmi_field(peer, "value");

    if (strlen(value) > PMI_VALUE_MAX || !pmi_store_put(&p->attributes, key, value)) {
        reply(peer, "no_room", NULL);
        return;
    }
    reply(peer, NULL, NULL);
    for (struct pmi_peer *other = p->peers; other < p->peers + p->count; other++) {
        if (other->phase != PMI_AWAITS_ATTRIBUTE || strcmp(other->attribute, key) != 0)
            continue;
        other->phase = PMI_READY;
        send_reply(other, "info-getnodeattr", other->thread, NULL,
                   FIELDS("found", "TRUE", "value", value));
    }
}

static void reply_if_failed(struct pmi_peer *peer, const char *failure)
{
    if (failure)
        reply(peer, failure, NULL);
}

static void on_publish(struct pmi_peer *peer)
{
    reply_if_failed(peer, pmi_call_name(peer, QT_CALL_PUBLISH, pmi_field(peer, "name"),
                                        pmi_field(peer, "port")));
}

static void on_unpublish(struct pmi_peer *peer)
{
    reply_if_failed(peer, pmi_call_name(peer, QT_CALL_UNPUBLISH, pmi_field(peer, "name"), ""));
}

static void on_lookup(struct pmi_peer *peer)
{
    reply_if_failed(peer, pmi_call_name(peer, QT_CALL_LOOKUP, pmi_field(peer, "name"), ""));
}

static void on_spawn(struct pmi_peer *peer)
{
    reply_if_failed(peer, pmi_call_spawn(peer));
}

static void on_unserved(struct pmi_peer *peer)
{
    char *what = xasprintf("PMI-2's '%s'", peer->command);

    pmi_call_unserved(peer, what);
    free(what);
}

/* MPICH reads a port from "port", and Slurm's library from "value". */
static void answered(struct pmi_peer *peer, const qt_reply *answer)
{
    const char *port = pmi_port(answer);
    char job[MPI_BOOTSTRAP_NAME_MAX];

    mpi_bootstrap_name(answer->number, job);
    send_reply(peer, peer->command, peer->thread, pmi_failure(answer),
               port ? FIELDS("found", "TRUE", "port", port, "value", port)
                    : FIELDS(peer->call == QT_CALL_SPAWN ? "jobid" : NULL, job));
}

static const struct pmi2_command {
    const char *name;
    bool may_wait; /* a rank's threads can have one such request at a time */
    void (*serve)(struct pmi_peer *peer);
} commands[] = {
    {"fullinit", false, on_init},
    {"finalize", true, on_finalize},
    {"abort", false, on_abort},
    {"job-getid", false, on_job_id},
    {"kvs-put", false, on_put},
    {"kvs-get", false, on_get},
    {"kvs-fence", true, pmi_enter_barrier},
    {"info-getjobattr", false, on_job_attribute},
    {"info-getnodeattr", true, on_get_node_attribute},
    {"info-putnodeattr", false, on_put_node_attribute},
    {"name-publish", true, on_publish},
    {"name-unpublish", true, on_unpublish},
    {"name-lookup", true, on_lookup},
    {"spawn", true, on_spawn},
    {"job-connect", true, on_unserved},
    {"job-disconnect", true, on_unserved},
    {"ring", true, on_unserved},
};

/* Returns false if the LEN bytes of TEXT are not whole fields. */
static bool split(const char *text, size_t len, struct strv *fields)
{
    struct buf word = {0};
    bool in_value = false;

    for (const char *end = text + len; text < end; text++) {
        bool doubled = in_value && *text == ';' && text + 1 < end && text[1] == ';';

        if (doubled || *text != (in_value ? ';' : '=')) {
            buf_add(&word, text, 1);
            text += doubled;
            continue;
        }
        strv_add(fields, buf_str(&word));
        word.len = 0;
        in_value = !in_value;
    }

    bool whole = !in_value && !word.len;
    buf_free(&word);
    return whole;
}

static int dispatch(struct pmi_peer *peer, struct error *err)
{
    for (const struct pmi2_command *c = commands; c < commands + COUNT_OF(commands); c++) {
        if (strcmp(c->name, pmi_field(peer, "cmd")) != 0)
            continue;
        if (c->may_wait && peer->phase != PMI_READY)
            return error_set(err, "'%s' came while another request waits, which is not served",
                             c->name);
        if (c->may_wait) {
            free(peer->thread);
            peer->thread = xstrdup(pmi_field(peer, "thrid"));
            peer->command = c->name;
        }
        c->serve(peer);
        return 1;
    }
    return error_set(err, "'cmd=%.40s' is not a PMI-2 request", pmi_field(peer, "cmd"));
}

static int serve(struct pmi_peer *peer, struct error *err)
{
    char head[LENGTH_WIDTH + 1] = "";
    char *rest;

    if (peer->in.len < LENGTH_WIDTH)
        return 0;
    memcpy(head, peer->in.data, LENGTH_WIDTH);
    if (!strcmp(head, "cmd=in")) { /* the next program, after one that did not finalize */
        peer->protocol = &pmi1_protocol;
        return 1;
    }

    unsigned long len = strtoul(head, &rest, 10);
    if (rest == head || rest[strspn(rest, " ")] || len > PMI_REQUEST_MAX)
        return error_set(err, "a PMI-2 request must start with a length of at most %d",
                         PMI_REQUEST_MAX);
    if (peer->in.len < LENGTH_WIDTH + len)
        return 0;
    if (!split(peer->in.data + LENGTH_WIDTH, len, &peer->fields) ||
        strlen(pmi_field(peer, "thrid")) > THREAD_MAX)
        return error_set(err, "a PMI-2 request is not well formed");
    buf_drop(&peer->in, LENGTH_WIDTH + len);
    return dispatch(peer, err);
}

const struct pmi_protocol pmi2_protocol = {serve, released, answered};
