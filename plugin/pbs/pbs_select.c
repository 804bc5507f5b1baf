#include "plugin/pbs/pbs_select.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/json.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    CHUNK_KINDS_MAX = 4096,
    CHUNK_COUNT_MAX = 1 << 30
};

enum counted {
    NCPUS,
    MEM,
    NGPUS, /* only where the site's scheduler is told to */
    COUNTED
};

static const char *const counted_names[COUNTED] = {"ncpus", "mem", "ngpus"};

struct select_chunk {
    uint64_t count;
    json_t *resources;
    char *text;
};

struct pbs_select {
    struct select_chunk *chunks;
    size_t kinds;
    uint64_t count;
    bool scatter, pack, counts_gpus;
};

static bool size_unit(const char *suffix, double *unit)
{
    static const char prefixes[] = "kmgtp";
    const char *prefix = *suffix ? strchr(prefixes, tolower((unsigned char)*suffix)) : NULL;

    *unit = prefix ? (double)(1ULL << (10 * (prefix - prefixes + 1))) : 1;
    suffix += prefix != NULL;
    if (!strcasecmp(suffix, "w"))
        *unit *= 8;
    return !*suffix || !strcasecmp(suffix, "b") || !strcasecmp(suffix, "w");
}

bool pbs_amount(const json_t *value, double *amount)
{
    const char *text = json_string_value(value);
    double unit;
    char *end;

    *amount = json_number_value(value);
    if (!text)
        return json_is_number(value);
    for (;; text = end + 1) {
        size_t digits = strspn(text, "0123456789.");

        *amount = *amount * 60 + strtod(text, &end);
        if (!digits || end != text + digits)
            return false;
        if (*end != ':')
            break;
    }
    if (!size_unit(end, &unit))
        return false;
    *amount *= unit;
    return true;
}

void pbs_value_format(const json_t *value, struct buf *out)
{
    if (json_is_string(value))
        buf_printf(out, "%s", json_string_value(value));
    else
        buf_printf(out, "%.15g", json_number_value(value));
}

/* In nodes=2:ppn=16:native, a first word may also be a host, and a bare word is a property. */
static bool take_word(struct select_chunk *c, char *word, bool first, bool old_form)
{
    char *equals = strchr(word, '=');
    uint64_t count;

    if (first && text_uint(word, CHUNK_COUNT_MAX, &count)) {
        c->count = count;
        return count > 0;
    }
    if (!equals)
        return old_form;
    *equals = '\0';
    if (old_form && !strcmp(word, "ppn")) {
        json_put_text(c->resources, "ncpus", equals + 1);
        json_put_text(c->resources, "mpiprocs", equals + 1);
    } else if (!old_form) {
        json_put_text(c->resources, word, equals + 1);
    }
    return true;
}

static bool add_chunk(struct pbs_select *s, const char *text, bool old_form)
{
    struct strv words = {0};
    bool valid = true;

    s->chunks = xreallocarray(s->chunks, s->kinds + 1, sizeof *s->chunks);

    struct select_chunk *c = &s->chunks[s->kinds++];
    *c = (struct select_chunk){1, xcheck(json_object()), xstrdup(text)};
    strv_split(&words, text, ":");
    for (size_t i = 0; valid && i < words.count; i++)
        valid = take_word(c, words.v[i], i == 0, old_form);
    s->count += c->count;
    strv_free(&words);
    return valid;
}

static bool add_chunks(struct pbs_select *s, const char *text, bool old_form)
{
    struct strv parts = {0};

    strv_split(&parts, text, "+");

    /* A quoted value may hold either separator. */
    bool valid = parts.count > 0 && parts.count <= CHUNK_KINDS_MAX && !strpbrk(text, "\"'");
    for (size_t i = 0; valid && i < parts.count; i++)
        valid = add_chunk(s, parts.v[i], old_form);
    strv_free(&parts);
    return valid;
}

/* Without chunks, the job's own ncpus and mem make one. */
static bool add_whole_job(struct pbs_select *s, const json_t *resources)
{
    struct buf text = {0};

    buf_printf(&text, "1");
    for (int r = 0; r < NGPUS; r++)
        if (*json_get_text(resources, counted_names[r]))
            buf_printf(&text, ":%s=%s", counted_names[r],
                       json_get_text(resources, counted_names[r]));

    bool valid = add_chunks(s, buf_str(&text), false);
    buf_free(&text);
    return valid;
}

struct pbs_select *pbs_select_create(const json_t *resources)
{
    struct pbs_select *s = xcalloc(1, sizeof *s);
    const char *select = json_get_text(resources, "select");
    const char *nodes = json_get_text(resources, "nodes");
    struct strv place = {0};
    bool valid = *select  ? add_chunks(s, select, false)
                 : *nodes ? add_chunks(s, nodes, true)
                          : add_whole_job(s, resources);

    strv_split(&place, json_get_text(resources, "place"), ":");
    s->scatter = strv_has(&place, "scatter") || (!*select && *nodes && !place.count);
    s->pack = strv_has(&place, "pack");
    strv_free(&place);
    if (valid)
        return s;
    pbs_select_destroy(s);
    return NULL;
}

void pbs_select_destroy(struct pbs_select *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < s->kinds; i++) {
        json_decref(s->chunks[i].resources);
        free(s->chunks[i].text);
    }
    free(s->chunks);
    free(s);
}

static unsigned count_in(const struct select_chunk *c, const char *name, unsigned otherwise)
{
    uint64_t count;

    return text_uint(json_get_text(c->resources, name), CHUNK_COUNT_MAX, &count) ? (unsigned)count
                                                                                 : otherwise;
}

bool pbs_select_chunks(const struct pbs_select *s, size_t index, struct chunk_size *size)
{
    if (index >= s->kinds)
        return false;
    size->count = s->chunks[index].count;
    size->ncpus = count_in(&s->chunks[index], "ncpus", 1);
    size->mpiprocs = count_in(&s->chunks[index], "mpiprocs", size->ncpus > 0);
    return true;
}

bool pbs_select_may_spread(const struct pbs_select *s)
{
    const char *host = json_get_text(s->chunks[0].resources, "host");
    bool one_host = *host;

    for (size_t i = 1; i < s->kinds; i++)
        one_host &= !strcmp(host, json_get_text(s->chunks[i].resources, "host"));
    return s->count > 1 && !s->pack && !one_host;
}

bool pbs_select_lacks_mpiprocs(const struct pbs_select *s)
{
    double ncpus;

    return s->count == 1 && !json_object_get(s->chunks[0].resources, "mpiprocs") &&
           pbs_select_total(s, "ncpus", &ncpus) && ncpus > 1;
}

bool pbs_select_total(const struct pbs_select *s, const char *name, double *total)
{
    bool found = !strcmp(name, "nodect");

    *total = found ? (double)s->count : 0;
    for (size_t i = 0; i < s->kinds; i++) {
        double each;

        if (pbs_amount(json_object_get(s->chunks[i].resources, name), &each)) {
            *total += each * (double)s->chunks[i].count;
            found = true;
        }
    }
    return found;
}

/* A chunk may be spread over the vnodes of one host, so they are added up. */
struct host_resources {
    const char *name;
    double has[COUNTED];
};

struct cluster {
    struct host_resources *hosts;
    size_t count;
    bool counts_gpus;
};

static int counted_in(const struct cluster *cluster)
{
    return cluster->counts_gpus ? COUNTED : NGPUS;
}

/* Returns false if a value is missing or points at another vnode's, so that nothing is certain. */
static bool read_cluster(json_t *nodes, struct cluster *cluster)
{
    json_t *indexes = xcheck(json_object());
    bool certain = json_object_size(nodes) > 0;
    const char *vnode;
    json_t *node;

    cluster->hosts = xcalloc(json_object_size(nodes) + 1, sizeof *cluster->hosts);
    json_object_foreach(nodes, vnode, node)
    {
        const json_t *available = json_object_get(node, "resources_available");
        const char *name =
            *json_get_text(available, "host") ? json_get_text(available, "host") : vnode;

        if (!json_object_get(indexes, name))
            json_put_count(indexes, name, cluster->count++);

        struct host_resources *host = &cluster->hosts[json_get_count(indexes, name)];
        host->name = name;
        for (int r = 0; r < counted_in(cluster); r++) {
            const json_t *value = json_object_get(available, counted_names[r]);
            double amount;

            certain &= pbs_amount(value, &amount) || (r == NGPUS && !value);
            host->has[r] += amount;
        }
    }
    json_decref(indexes);
    return certain;
}

static void format_amount(enum counted r, double amount, struct buf *out)
{
    if (r == MEM)
        buf_printf(out, "mem=%.0fmb", amount / (1 << 20));
    else
        buf_printf(out, "%s=%.0f", counted_names[r], amount);
}

static bool host_allowed(const struct select_chunk *c, const struct host_resources *host)
{
    const char *wanted = json_get_text(c->resources, "host");
    return !*wanted || hostname_same_short(wanted, host->name);
}

/* How many chunks like C the host could take. */
static uint64_t room_on(const struct cluster *cluster, const struct host_resources *host,
                        const struct select_chunk *c, uint64_t at_most)
{
    uint64_t room = host_allowed(c, host) ? at_most : 0;

    for (int r = 0; r < counted_in(cluster); r++) {
        double each;

        if (pbs_amount(json_object_get(c->resources, counted_names[r]), &each) && each > 0 &&
            host->has[r] / each < (double)room)
            room = (uint64_t)(host->has[r] / each);
    }
    return room;
}

static double largest(const struct cluster *cluster, enum counted r)
{
    double most = 0;

    for (size_t h = 0; h < cluster->count; h++)
        most = MAX(most, cluster->hosts[h].has[r]);
    return most;
}

static void explain_no_room(const struct select_chunk *c, const struct cluster *cluster,
                            struct buf *why)
{
    buf_printf(why, "no host can hold the chunk %s", c->text);
    for (int r = 0; r < counted_in(cluster); r++) {
        double each;

        if (pbs_amount(json_object_get(c->resources, counted_names[r]), &each) &&
            each > largest(cluster, r)) {
            buf_printf(why, "; the largest has ");
            format_amount(r, largest(cluster, r), why);
        }
    }
}

static bool chunk_impossible(const struct pbs_select *s, const struct select_chunk *c,
                             const struct cluster *cluster, struct buf *why)
{
    uint64_t room = 0;

    for (size_t h = 0; h < cluster->count && room < c->count; h++)
        room += room_on(cluster, &cluster->hosts[h], c, s->scatter ? 1 : c->count);
    if (room == 0)
        explain_no_room(c, cluster, why);
    else if (room < c->count)
        buf_printf(why, "%s needs %llu chunks, and the hosts can hold %llu%s", c->text,
                   (unsigned long long)c->count, (unsigned long long)room,
                   s->scatter ? " with one on each" : "");
    return room < c->count;
}

static bool total_impossible(const struct pbs_select *s, enum counted r,
                             const struct cluster *cluster, struct buf *why)
{
    double there = s->pack ? largest(cluster, r) : 0;
    double total;

    for (size_t h = 0; !s->pack && h < cluster->count; h++)
        there += cluster->hosts[h].has[r];
    if (!pbs_select_total(s, counted_names[r], &total) || total <= there)
        return false;
    buf_printf(why, s->pack ? "place=pack needs one host with " : "the chunks add up to ");
    format_amount(r, total, why);
    buf_printf(why, s->pack ? ", and the largest has " : ", and all hosts together have ");
    format_amount(r, there, why);
    return true;
}

static bool impossible_on(const struct pbs_select *s, const struct cluster *cluster,
                          struct buf *why)
{
    for (size_t i = 0; i < s->kinds; i++)
        if (chunk_impossible(s, &s->chunks[i], cluster, why))
            return true;
    if (s->scatter && s->count > cluster->count) {
        buf_printf(why, "place=scatter needs %llu hosts, and there are %zu",
                   (unsigned long long)s->count, cluster->count);
        return true;
    }
    return total_impossible(s, NCPUS, cluster, why) || total_impossible(s, MEM, cluster, why);
}

void pbs_select_count_gpus(struct pbs_select *s)
{
    s->counts_gpus = true;
}

bool pbs_select_impossible(const struct pbs_select *s, json_t *nodes, struct buf *why)
{
    struct cluster cluster = {.counts_gpus = s->counts_gpus};
    bool impossible = read_cluster(nodes, &cluster) && impossible_on(s, &cluster, why);

    free(cluster.hosts);
    return impossible;
}
