#include "plugin/gridengine/submit/ge_check.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "plugin/gridengine/gevalue.h"

enum {
    LISTED_MAX = 8
};

/* A queue on one host. */
struct instance {
    const struct geobject *queue;
    const char *host;
    bool out; /* cannot take the job */
    uint64_t slots;
};

struct trial {
    const struct ge_cluster *cluster;
    const struct ge_request *request;
    struct ge_verdict *verdict;
    struct instance *instances; /* those of one queue are together */
    size_t count;

    const struct geobject *pe;
    const char *pe_name;
    const char *narrowed; /* words for the queues that are left, if requests have ruled some out */
};

/* One attribute of the queues, parsed anew only when the queue changes. */
struct attribute {
    const char *key;
    const struct geobject *queue;
    struct geoverrides values;
};

static const char *value_at(const struct trial *t, struct attribute *a, const struct instance *at)
{
    if (a->queue != at->queue) {
        geoverrides_free(&a->values);
        geoverrides_parse(&a->values, geobject_get_or(at->queue, a->key, ""));
        a->queue = at->queue;
    }
    return geoverrides_for(&a->values, at->host, ge_cluster_in_group, t->cluster);
}

static const char *queue_name(const struct instance *at)
{
    return geobject_get_or(at->queue, "qname", "");
}

static size_t count_left(const struct trial *t)
{
    size_t left = 0;

    for (size_t i = 0; i < t->count; i++)
        left += !t->instances[i].out;
    return left;
}

/* Joins the first few of WORDS. The caller frees the result. */
static char *join_some(const struct strv *words)
{
    struct buf text = {0};

    for (size_t i = 0; i < MIN(words->count, LISTED_MAX); i++)
        buf_printf(&text, "%s%s", i ? ", " : "", words->v[i]);

    char *joined = xasprintf("%s%s", buf_str(&text), words->count > LISTED_MAX ? ", ..." : "");
    buf_free(&text);
    return joined;
}

static bool host_matches(const struct trial *t, const char *pattern, const char *host)
{
    size_t len = strcspn(pattern, ".");

    if (*pattern == '@')
        return !ge_cluster_group(t->cluster, pattern) ||
               ge_cluster_in_group(t->cluster, pattern, host);
    if (!strncasecmp(pattern, host, len) && (!host[len] || host[len] == '.'))
        return true;

    char *short_name = xstrndup(host, strcspn(host, "."));
    bool matches =
        !fnmatch(pattern, host, FNM_CASEFOLD) || !fnmatch(pattern, short_name, FNM_CASEFOLD);
    free(short_name);
    return matches;
}

/* QUEUE, QUEUE@HOST or QUEUE@@GROUP. An expression that we do not evaluate matches everything. */
static bool instance_matches(const struct trial *t, const char *pattern, const struct instance *at)
{
    size_t len = strcspn(pattern, "@");

    if (strpbrk(pattern, "!|&()"))
        return true;

    char *queue = xstrndup(pattern, len);
    bool matches = (!len || !fnmatch(queue, queue_name(at), FNM_CASEFOLD)) &&
                   (!pattern[len] || host_matches(t, pattern + len + 1, at->host));
    free(queue);
    return matches;
}

static void admit_named(struct trial *t, const struct strv *patterns)
{
    for (size_t p = 0; p < patterns->count; p++) {
        bool known = false;

        for (size_t i = 0; i < t->count; i++) {
            if (instance_matches(t, patterns->v[p], &t->instances[i])) {
                t->instances[i].out = false;
                known = true;
            }
        }
        t->verdict->doubtful |= !known; /* perhaps a host's alias */
    }
}

static bool check_queues(struct trial *t)
{
    const struct ge_request *r = t->request;
    struct attribute pe_list = {.key = "pe_list"};
    struct strv offering = {0};

    for (size_t i = 0; i < t->count; i++)
        t->instances[i].out = r->queues.count > 0;
    if (r->queues.count) {
        admit_named(t, &r->queues);
        admit_named(t, &r->master_queues);
    }
    t->narrowed = "";
    for (size_t i = 0; i < t->count; i++) {
        struct instance *at = &t->instances[i];

        if (!gevalue_list_has(value_at(t, &pe_list, at), t->pe_name)) {
            at->out = true;
            continue;
        }
        if (at->out)
            t->narrowed = " that -q allows";
        if (!strv_has(&offering, queue_name(at)))
            strv_add(&offering, queue_name(at));
    }

    char *asked = join_some(&r->queues);
    char *offered = join_some(&offering);
    if (!offering.count)
        strv_addf(&t->verdict->obstacles,
                  "PE %s is on no queue; choose another, or have it added to a queue's pe_list",
                  t->pe_name);
    else if (!count_left(t))
        strv_addf(&t->verdict->obstacles,
                  "-q %s names no queue with PE %s, which is on %s; change -q or -pe", asked,
                  t->pe_name, offered);
    free(asked);
    free(offered);
    strv_free(&offering);
    geoverrides_free(&pe_list.values);
    return count_left(t) > 0;
}

/* The full name of the complex that NAME abbreviates, if it is a time or a size that each of the
 * job's queues must allow. Otherwise NULL. */
static const char *limit_name(const struct geobject *complexes, const char *name)
{
    enum {
        SHORTCUT,
        TYPE,
        RELATION,
        REQUESTABLE,
        CONSUMABLE,
        COLUMNS
    };
    const char *found = NULL;

    for (size_t i = 0; !found && i < complexes->keys.count; i++) {
        struct strv c = {0};

        strv_split(&c, complexes->values.v[i], " \t");
        if (c.count >= COLUMNS &&
            (!strcmp(name, complexes->keys.v[i]) || !strcmp(name, c.v[SHORTCUT])) &&
            (!strcmp(c.v[TYPE], "TIME") || !strcmp(c.v[TYPE], "MEMORY")) &&
            !strcmp(c.v[RELATION], "<=") &&
            (!strcmp(c.v[CONSUMABLE], "YES") || !strcmp(c.v[CONSUMABLE], "NO")))
            found = complexes->keys.v[i];
        strv_free(&c);
    }
    return found;
}

/* Sets LIMITS to NAME=VALUE for each such request, of which the last counts. */
static void gather_limits(const struct trial *t, struct strv *limits)
{
    for (size_t i = 0; i < t->request->resources.count; i++) {
        const char *request = t->request->resources.v[i];
        char *name = xstrndup(request, strcspn(request, "="));
        const char *full = limit_name(&t->cluster->complexes, name);

        if (full && request[strlen(name)])
            strv_set(limits, full, request + strlen(name) + 1);
        free(name);
    }
}

/* A limit is an attribute of the queue, or else among its complex_values. The caller frees it. */
static char *limit_at(const struct trial *t, struct attribute *own,
                      struct attribute *complex_values, const struct instance *at)
{
    const char *value = value_at(t, own, at);
    struct strv entries = {0};
    double amount;

    if (!gevalue_number(value, &amount) || isinf(amount)) {
        gevalue_list(value_at(t, complex_values, at), &entries);
        value = strv_get(entries.v, own->key);
    }

    char *limit = xstrdup(value ? value : "INFINITY");
    strv_free(&entries);
    return limit;
}

/* Rules out the instances whose limit NAME is below WANTED, and appends "QUEUE LIMIT" for them. */
static void apply_limit(struct trial *t, const char *name, double wanted, struct strv *too_low)
{
    struct attribute own = {.key = name};
    struct attribute complex_values = {.key = "complex_values"};

    for (struct instance *at = t->instances; at < t->instances + t->count; at++) {
        if (at->out)
            continue;

        char *limit = limit_at(t, &own, &complex_values, at);
        char *entry = xasprintf("%s %s", queue_name(at), limit);
        double amount;
        at->out = gevalue_number(limit, &amount) && amount < wanted;
        if (at->out && too_low->count <= LISTED_MAX && !strv_has(too_low, entry))
            strv_add(too_low, entry);
        free(entry);
        free(limit);
    }
    geoverrides_free(&own.values);
    geoverrides_free(&complex_values.values);
}

static bool check_limit(struct trial *t, const char *request)
{
    char *name = xstrndup(request, strcspn(request, "="));
    struct strv too_low = {0};
    double wanted;

    if (gevalue_number(request + strlen(name) + 1, &wanted) && !isinf(wanted))
        apply_limit(t, name, wanted, &too_low);

    bool passed = count_left(t) > 0;
    if (!passed) {
        char *list = join_some(&too_low);

        strv_addf(&t->verdict->obstacles,
                  "%s is over the limit of every queue with PE %s%s (%s); ask for less", request,
                  t->pe_name, t->narrowed, list);
        free(list);
    } else if (too_low.count) {
        t->narrowed = " that the other requests allow";
    }
    strv_free(&too_low);
    free(name);
    return passed;
}

static int compare_hosts(const void *a, const void *b)
{
    return strcasecmp(((const struct instance *)a)->host, ((const struct instance *)b)->host);
}

struct capacity {
    uint64_t total;   /* on all hosts */
    uint64_t largest; /* on one */
    uint64_t hosts;   /* that have at least the number asked about */
};

static struct capacity measure(const struct trial *t, uint64_t per_host)
{
    struct instance *left = xcalloc(t->count + 1, sizeof *left);
    struct attribute slots = {.key = "slots"};
    struct capacity c = {0};
    size_t count = 0;
    uint64_t on_host = 0;

    for (size_t i = 0; i < t->count; i++) {
        if (t->instances[i].out)
            continue;
        left[count] = t->instances[i];
        if (!text_uint(value_at(t, &slots, &left[count]), UINT32_MAX, &left[count].slots))
            left[count].slots = UINT32_MAX;
        count++;
    }
    qsort(left, count, sizeof *left, compare_hosts);
    for (size_t i = 0; i < count; i++) {
        on_host += left[i].slots;
        if (i + 1 < count && !compare_hosts(&left[i], &left[i + 1]))
            continue;
        c.total += on_host;
        c.largest = MAX(c.largest, on_host);
        c.hosts += on_host >= per_host;
        on_host = 0;
    }
    geoverrides_free(&slots.values);
    free(left);
    return c;
}

/* The most slots that the PE can give, and in WHY what holds it there. */
static uint64_t most_slots(const struct trial *t, uint64_t per_host, struct buf *why)
{
    const char *rule = geobject_get_or(t->pe, "allocation_rule", "");
    struct capacity c = measure(t, per_host);
    bool one_host = !strcmp(rule, "$pe_slots");
    uint64_t most = per_host ? c.hosts * per_host : c.total;
    uint64_t own;

    if (one_host)
        most = c.largest;
    if (text_uint(geobject_get_or(t->pe, "slots", ""), UINT32_MAX, &own) && own < most) {
        buf_printf(why, "its slots setting");
        return own;
    }
    if (one_host)
        buf_printf(why, "the largest host in its queues%s, under $pe_slots", t->narrowed);
    else if (per_host)
        buf_printf(why, "%s on each host of its queues%s", rule, t->narrowed);
    else
        buf_printf(why, "all slots of its queues%s", t->narrowed);
    return most;
}

static bool check_slots(struct trial *t)
{
    const char *slots = t->request->slots;
    struct buf why = {0};
    uint64_t per_host;

    if (!ge_request_least_slots(slots, 1))
        return true; /* the real qsub will say what is wrong with it */
    if (!text_uint(geobject_get_or(t->pe, "allocation_rule", ""), UINT32_MAX, &per_host))
        per_host = 0;

    unsigned long least = ge_request_least_slots(slots, MAX(per_host, 1));
    unsigned long most = most_slots(t, per_host, &why);
    if (!least)
        strv_addf(
            &t->verdict->obstacles,
            "-pe %s %s: PE %s gives exactly %lu slots on each host; ask for a multiple of that",
            t->request->pe, slots, t->pe_name, (unsigned long)per_host);
    else if (least > most)
        strv_addf(
            &t->verdict->obstacles,
            "-pe %s %s is more than the %lu slots that PE %s can ever give (%s); ask for fewer",
            t->request->pe, slots, most, t->pe_name, buf_str(&why));
    buf_free(&why);
    return least && least <= most;
}

/* Notes what matters about a PE that may get the job. */
static void note_possible(struct trial *t)
{
    struct attribute mode = {.key = "shell_start_mode"};
    struct attribute starter = {.key = "starter_method"};

    for (struct instance *at = t->instances; at < t->instances + t->count; at++)
        if (!at->out && (strcmp(value_at(t, &mode, at), "unix_behavior") != 0 ||
                         !gevalue_is_none(value_at(t, &starter, at))))
            t->verdict->kernel_execs = false;
    geoverrides_free(&mode.values);
    geoverrides_free(&starter.values);

    if (gevalue_is_true(geobject_get(t->pe, "control_slaves")) ||
        !strcmp(geobject_get_or(t->pe, "allocation_rule", ""), "$pe_slots"))
        return;
    t->verdict->loose = true;
    strv_addf(&t->verdict->warnings,
              "PE %s has control_slaves FALSE, so neither qrsh -inherit nor qtether can start "
              "anything on the job's other hosts; choose a PE that has it TRUE",
              t->pe_name);
}

static bool try_pe(struct trial *t, const struct geobject *pe, const struct strv *limits)
{
    t->pe = pe;
    t->pe_name = geobject_get_or(pe, "pe_name", "");
    if (!check_queues(t))
        return false;
    for (size_t i = 0; i < limits->count; i++)
        if (!check_limit(t, limits->v[i]))
            return false;
    if (!check_slots(t))
        return false;
    note_possible(t);
    return true;
}

/* HOSTS, one list for each queue, keeps the names alive. */
static void list_instances(struct trial *t, struct strv *hosts)
{
    for (size_t q = 0; q < t->cluster->queues.count; q++) {
        const struct geobject *queue = &t->cluster->queues.v[q];

        if (ge_cluster_knows_queue(t->cluster, queue))
            ge_cluster_queue_hosts(t->cluster, queue, &hosts[q]);
        t->instances =
            xreallocarray(t->instances, t->count + hosts[q].count + 1, sizeof *t->instances);
        for (size_t i = 0; i < hosts[q].count; i++)
            t->instances[t->count++] = (struct instance){.queue = queue, .host = hosts[q].v[i]};
    }
}

static void no_such_pe(const struct ge_cluster *cluster, const char *pe, struct ge_verdict *verdict)
{
    char *list = join_some(&cluster->pe_names);

    strv_addf(&verdict->obstacles, "there is no PE %s; choose one of %s", pe, list);
    free(list);
}

void ge_check(const struct ge_cluster *cluster, const struct ge_request *request,
              struct ge_verdict *verdict)
{
    struct trial t = {.cluster = cluster, .request = request, .verdict = verdict};
    struct strv *hosts = xcalloc(cluster->queues.count + 1, sizeof *hosts);
    struct strv limits = {0};
    bool possible = false;

    t.instances = xcalloc(1, sizeof *t.instances);
    list_instances(&t, hosts);
    gather_limits(&t, &limits);
    verdict->kernel_execs = true;
    for (size_t i = 0; i < cluster->pes.count; i++)
        possible |= try_pe(&t, &cluster->pes.v[i], &limits);
    verdict->kernel_execs &= possible;
    if (possible)
        strv_free(&verdict->obstacles);
    if (!cluster->pes.count)
        no_such_pe(cluster, request->pe, verdict);

    for (size_t q = 0; q < cluster->queues.count; q++)
        strv_free(&hosts[q]);
    free(hosts);
    free(t.instances);
    strv_free(&limits);
}

void ge_verdict_free(struct ge_verdict *verdict)
{
    strv_free(&verdict->obstacles);
    strv_free(&verdict->warnings);
    *verdict = (struct ge_verdict){0};
}
