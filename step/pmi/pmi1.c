/* PMI-1: lines of KEY=VALUE, with spaces between them. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "step/pmi/pmi_peer.h"

enum {
    FIELDS_MAX = 16
};

PRINTF_LIKE(2, 3) static void reply(const struct pmi_peer *peer, const char *fmt, ...)
{
    char line[PMI1_LINE_MAX];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(line, sizeof line - 1, fmt, ap);
    va_end(ap);

    size_t len = strcspn(line, "\n"); /* PMI-2 can put one in a value */
    line[len++] = '\n';
    peer->host->ops->reply(peer->host->arg, peer->rank, line, len);
}

static void add_field(struct pmi_peer *peer, char *field)
{
    strv_add(&peer->fields, strsep(&field, "="));
    strv_add(&peer->fields, field ? field : "");
}

/* The field "value" may hold spaces, so it takes the rest of the line. */
static void split(char *line, struct pmi_peer *peer)
{
    for (size_t len = strlen(line); len && strchr(" \t", line[len - 1]); len--)
        line[len - 1] = '\0';
    for (unsigned count = 0; line && count < FIELDS_MAX; count++) {
        line += strspn(line, " \t");
        add_field(peer, strsep(&line, text_starts_with(line, "value=") ? "" : " \t"));
    }
}

static void on_init(struct pmi_peer *peer)
{
    bool is_second = !strcmp(pmi_field(peer, "pmi_version"), "2");
    bool known = is_second || !strcmp(pmi_field(peer, "pmi_version"), "1");

    if (known) {
        peer->phase = PMI_READY;
        peer->joined = false;
    }
    if (is_second)
        peer->protocol = &pmi2_protocol;
    reply(peer, "cmd=response_to_init rc=%d pmi_version=%d pmi_subversion=%d", known ? 0 : -1,
          is_second ? 2 : 1, is_second ? 0 : 1);
}

static void on_maxes(struct pmi_peer *peer)
{
    reply(peer, "cmd=maxes rc=0 kvsname_max=256 keylen_max=%d vallen_max=%d", PMI_KEY_MAX,
          PMI_VALUE_MAX);
}

static void on_universe(struct pmi_peer *peer)
{
    reply(peer, "cmd=universe_size rc=0 size=%u", mapping_universe(peer->host->map));
}

static void on_appnum(struct pmi_peer *peer)
{
    reply(peer, "cmd=appnum rc=0 appnum=%u", mapping_program(peer->host->map, peer->rank, NULL));
}

static void on_kvsname(struct pmi_peer *peer)
{
    reply(peer, "cmd=my_kvsname rc=0 kvsname=%s", peer->host->name);
}

static bool names_our_space(const struct pmi_peer *peer)
{
    return !strcmp(pmi_field(peer, "kvsname"), peer->host->name);
}

static void reply_result(const struct pmi_peer *peer, const char *command, const char *failure)
{
    reply(peer, "cmd=%s_result rc=%d msg=%s", command, failure ? -1 : 0, failure ?: "success");
}

static void on_put(struct pmi_peer *peer)
{
    reply_result(peer, "put",
                 names_our_space(peer)
                     ? pmi_put(peer, pmi_field(peer, "key"), pmi_field(peer, "value"))
                     : "invalid_argument");
}

static void on_get(struct pmi_peer *peer)
{
    const char *value = pmi_store_get(&peer->host->space, pmi_field(peer, "key"));

    if (value && names_our_space(peer))
        reply(peer, "cmd=get_result rc=0 msg=success value=%s", value);
    else
        reply(peer, "cmd=get_result rc=-1 msg=key_not_found value=unknown");
}

static void released(struct pmi_peer *peer, bool complete)
{
    reply(peer, "cmd=barrier_out rc=%d", complete ? 0 : -1);
}

static void on_finalize(struct pmi_peer *peer)
{
    pmi_finalize(peer);
    reply(peer, "cmd=finalize_ack rc=0");
}

static void on_abort(struct pmi_peer *peer)
{
    const char *code = pmi_field(peer, "exitcode");

    peer->host->ops->abort(peer->host->arg, peer->rank, *code ? (int)strtol(code, NULL, 10) : 1);
}

static const char *command_of(qt_call_type call)
{
    if (call == QT_CALL_PUBLISH || call == QT_CALL_UNPUBLISH)
        return call == QT_CALL_PUBLISH ? "publish" : "unpublish";
    return call == QT_CALL_LOOKUP ? "lookup" : "spawn";
}

static void call_name(struct pmi_peer *peer, qt_call_type type)
{
    const char *failure =
        pmi_call_name(peer, type, pmi_field(peer, "service"), pmi_field(peer, "port"));

    if (failure)
        reply_result(peer, command_of(type), failure);
}

static void on_publish(struct pmi_peer *peer)
{
    call_name(peer, QT_CALL_PUBLISH);
}

static void on_unpublish(struct pmi_peer *peer)
{
    call_name(peer, QT_CALL_UNPUBLISH);
}

static void on_lookup(struct pmi_peer *peer)
{
    call_name(peer, QT_CALL_LOOKUP);
}

static void answered(struct pmi_peer *peer, const qt_reply *answer)
{
    if (pmi_port(answer))
        reply(peer, "cmd=lookup_result rc=0 msg=success port=%s", pmi_port(answer));
    else
        reply_result(peer, command_of(peer->call), pmi_failure(answer));
}

/* A spawn is a block for each program, of one field a line, with one answer after the last. */
static int continue_spawn(struct pmi_peer *peer, char *line, struct error *err)
{
    uint64_t blocks = 0;
    uint64_t so_far = 0;

    peer->spawn_size += strlen(line) + 1;
    if (peer->spawn_size > PMI_REQUEST_MAX)
        return error_set(err, "a spawn is longer than %d bytes", PMI_REQUEST_MAX);
    if (strcmp(line, "endcmd") != 0) {
        add_field(peer, line);
        return 1;
    }
    text_uint(pmi_field(peer, "totspawns"), UINT32_MAX, &blocks);
    text_uint(pmi_field(peer, "spawnssofar"), UINT32_MAX, &so_far);
    if (so_far < blocks)
        return 1;
    peer->phase = PMI_READY;

    const char *failure = pmi_call_spawn(peer);
    if (failure)
        reply_result(peer, "spawn", failure);
    return 1;
}

static const struct pmi1_command {
    const char *name;
    unsigned phases;
    void (*serve)(struct pmi_peer *peer);
} commands[] = {
    {"init", 1 << PMI_NEW | 1 << PMI_READY, on_init},
    {"abort", ~0U, on_abort},
    {"get_maxes", 1 << PMI_READY, on_maxes},
    {"get_universe_size", 1 << PMI_READY, on_universe},
    {"get_appnum", 1 << PMI_READY, on_appnum},
    {"get_my_kvsname", 1 << PMI_READY, on_kvsname},
    {"put", 1 << PMI_READY, on_put},
    {"get", 1 << PMI_READY, on_get},
    {"barrier_in", 1 << PMI_READY, pmi_enter_barrier},
    {"finalize", 1 << PMI_READY, on_finalize},
    {"publish_name", 1 << PMI_READY, on_publish},
    {"unpublish_name", 1 << PMI_READY, on_unpublish},
    {"lookup_name", 1 << PMI_READY, on_lookup},
};

static const char *describe_phase(enum pmi_phase phase)
{
    if (phase == PMI_NEW)
        return "before 'init'";
    return phase == PMI_IN_BARRIER ? "during a barrier" : "before the last request was answered";
}

static int serve(struct pmi_peer *peer, struct error *err)
{
    char *line = text_take_line(&peer->in);

    if (!line && peer->in.len > PMI1_LINE_MAX)
        return error_set(err, "a request is longer than %d bytes", PMI1_LINE_MAX);
    if (!line)
        return 0;
    if (peer->phase == PMI_READY && text_starts_with(line, "mcmd=spawn")) {
        peer->phase = PMI_IN_SPAWN;
        peer->spawn_size = 0;
    }
    if (peer->phase == PMI_IN_SPAWN)
        return continue_spawn(peer, line, err);
    split(line, peer);
    for (const struct pmi1_command *c = commands; c < commands + COUNT_OF(commands); c++) {
        if (strcmp(c->name, pmi_field(peer, "cmd")) != 0)
            continue;
        if (!(c->phases & 1U << peer->phase))
            return error_set(err, "'%s' came %s", c->name, describe_phase(peer->phase));
        c->serve(peer);
        return 1;
    }
    return error_set(err, "'%.40s=%.40s' is not a PMI-1 request", peer->fields.v[0],
                     peer->fields.v[1]);
}

const struct pmi_protocol pmi1_protocol = {serve, released, answered};
