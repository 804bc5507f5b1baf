#include "plugin/gridengine/submit/ge_check.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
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

struct matching {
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

static const char *value_at(const struct matching *m, struct attribute *a,
                            const struct instance *at)
{
    if (a->queue != at->queue) {
        geoverrides_free(&a->values);
        geoverrides_parse(&a->values, geobject_get_or(at->queue, a->key, ""));
        a->queue = at->queue;
    }
    return geoverrides_for(&a->values, at->host, ge_cluster_in_group, m->cluster);
}

static const char *queue_name(const struct instance *at)
{
    return geobject_get_or(at->queue, "qname", "");
}

static size_t count_left(const struct matching *m)
{
    size_t left = 0;

    for (size_t i = 0; i < m->count; i++)
        left += !m->instances[i].out;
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

static bool host_matches(const struct matching *m, const char *pattern, const char *host)
{
    if (*pattern == '@')
        return !ge_cluster_group(m->cluster, pattern) ||
               ge_cluster_in_group(m->cluster, pattern, host);
    if (hostname_same_short(pattern, host))
        return true;

    char *short_name = xstrndup(host, strcspn(host, "."));
    bool matches =
        !fnmatch(pattern, host, FNM_CASEFOLD) || !fnmatch(pattern, short_name, FNM_CASEFOLD);
    free(short_name);
    return matches;
}

/* QUEUE, QUEUE@HOST or QUEUE@@GROUP. An expression that we do not evaluate matches everything. */
static bool instance_matches(const struct matching *m, const char *pattern,
                             const struct instance *at)
{
    size_t len = strcspn(pattern, "@");

    if (strpbrk(pattern, "!|&()"))
        return true;

    char *queue = xstrndup(pattern, len);
    bool matches = (!len || !fnmatch(queue, queue_name(at), FNM_CASEFOLD)) &&
                   (!pattern[len] || host_matches(m, pattern + len + 1, at->host));
    free(queue);
    return matches;
}

static void admit_named(struct matching *m, const struct strv *patterns)
{
    for (size_t p = 0; p < patterns->count; p++) {
        bool known = false;

        for (size_t i = 0; i < m->count; i++) {
            if (instance_matches(m, patterns->v[p], &m->instances[i])) {
                m->instances[i].out = false;
                known = true;
            }
        }
        m->verdict->doubtful |= !known; /* perhaps a host's alias */
    }
}

static bool check_queues(struct matching *m)
{
    const struct ge_request *r = m->request;
    struct attribute pe_list = {.key = "pe_list"};
    struct strv offering = {0};

    for (size_t i = 0; i < m->count; i++)
        m->instances[i].out = r->queues.count > 0;
    if (r->queues.count) {
        admit_named(m, &r->queues);
        admit_named(m, &r->master_queues);
    }
    m->narrowed = "";
    for (size_t i = 0; i < m->count; i++) {
        struct instance *at = &m->instances[i];

        if (!gevalue_list_has(value_at(m, &pe_list, at), m->pe_name)) {
            at->out = true;
            continue;
        }
        if (at->out)
            m->narrowed = " that -q allows";
        if (!strv_has(&offering, queue_name(at)))
            strv_add(&offering, queue_name(at));
    }

    char *asked = join_some(&r->queues);
    char *offered = join_some(&offering);
    if (!offering.count)
        strv_addf(&m->verdict->obstacles,
                  "PE %s is on no queue; choose another, or have it added to a queue's pe_list",
                  m->pe_name);
    else if (!count_left(m))
        strv_addf(&m->verdict->obstacles,
                  "-q %s names no queue with PE %s, which is on %s; change -q or -pe", asked,
                  m->pe_name, offered);
    free(asked);
    free(offered);
    strv_free(&offering);
    geoverrides_free(&pe_list.values);
    return count_left(m) > 0;
}

/* The full name of the complex that NAME abbreviates, if it is a time or a size that each of the
 * job's queues must allow. Otherwise NULL. */
static const char *limit_name(const struct ge_cluster *cluster, const char *name)
{
    struct ge_complex c;

    return ge_cluster_complex(cluster, name, &c) && c.is_amount && c.counting <= GE_PER_SLOT
               ? c.name
               : NULL;
}

/* Sets LIMITS to NAME=VALUE for each such request, of which the last counts. */
static void gather_limits(const struct matching *m, struct strv *limits)
{
    for (size_t i = 0; i < m->request->resources.count; i++) {
        const char *request = m->request->resources.v[i];
        char *name = xstrndup(request, strcspn(request, "="));
        const char *full = limit_name(m->cluster, name);

        if (full && request[strlen(name)])
            strv_set(limits, full, request + strlen(name) + 1);
        free(name);
    }
}

/* A limit is an attribute of the queue, or else among its complex_values. The caller frees it. */
static char *limit_at(const struct matching *m, struct attribute *own,
                      struct attribute *complex_values, const struct instance *at)
{
    const char *value = value_at(m, own, at);
    struct strv entries = {0};
    double amount;

    if (!gevalue_number(value, &amount) || isinf(amount)) {
        gevalue_list(value_at(m, complex_values, at), &entries);
        value = strv_get(entries.v, own->key);
    }

    char *limit = xstrdup(value ? value : "INFINITY");
    strv_free(&entries);
    return limit;
}

/* Rules out the instances whose limit NAME is below WANTED, and appends "QUEUE LIMIT" for them. */
static void apply_limit(struct matching *m, const char *name, double wanted, struct strv *too_low)
{
    struct attribute own = {.key = name};
    struct attribute complex_values = {.key = "complex_values"};

    for (struct instance *at = m->instances; at < m->instances + m->count; at++) {
        if (at->out)
            continue;

        char *limit = limit_at(m, &own, &complex_values, at);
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

static bool check_limit(struct matching *m, const char *request)
{
    char *name = xstrndup(request, strcspn(request, "="));
    struct strv too_low = {0};
    double wanted;

    if (gevalue_number(request + strlen(name) + 1, &wanted) && !isinf(wanted))
        apply_limit(m, name, wanted, &too_low);

    bool passed = count_left(m) > 0;
    if (!passed) {
        char *list = join_some(&too_low);

        strv_addf(&m->verdict->obstacles,
                  "%s is over the limit of every queue with PE %s%s (%s); ask for less", request,
                  m->pe_name, m->narrowed, list);
        free(list);
    } else if (too_low.count) {
        m->narrowed = " that the other requests allow";
    }
    strv_free(&too_low);
    free(name);
    return passed;
}

static int compare_hosts(const void *a, const void *b)
{
    return strcasecmp(((const struct instance *)a)->host, ((const struct instance *)b)->host);
}

struct slot_counts {
    uint64_t total;   /* on all hosts */
    uint64_t largest; /* on one */
    uint64_t hosts;   /* that have at least the number asked about */
};

static struct slot_counts measure(const struct matching *m, uint64_t per_host)
{
    struct instance *left = xcalloc(m->count + 1, sizeof *left);
    struct attribute slots = {.key = "slots"};
    struct slot_counts c = {0};
    size_t count = 0;
    uint64_t on_host = 0;

    for (size_t i = 0; i < m->count; i++) {
        if (m->instances[i].out)
            continue;
        left[count] = m->instances[i];
        if (!text_uint(value_at(m, &slots, &left[count]), UINT32_MAX, &left[count].slots))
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

static const char *rule_of(const struct matching *m)
{
    return m->request->rule ? m->request->rule : geobject_get_or(m->pe, "allocation_rule", "");
}

/* The most slots that the PE can give, and in WHY what holds it there. */
static uint64_t most_slots(const struct matching *m, uint64_t per_host, struct buf *why)
{
    const char *rule = rule_of(m);
    struct slot_counts c = measure(m, per_host);
    bool one_host = !strcmp(rule, "$pe_slots");
    uint64_t most = per_host ? c.hosts * per_host : c.total;
    uint64_t own;

    if (one_host)
        most = c.largest;
    if (text_uint(geobject_get_or(m->pe, "slots", ""), UINT32_MAX, &own) && own < most) {
        buf_printf(why, "its slots setting");
        return own;
    }
    if (one_host)
        buf_printf(why, "the largest host in its queues%s, under $pe_slots", m->narrowed);
    else if (per_host)
        buf_printf(why, "%s on each host of its queues%s", rule, m->narrowed);
    else
        buf_printf(why, "all slots of its queues%s", m->narrowed);
    return most;
}

static bool check_slots(struct matching *m)
{
    const char *slots = m->request->slots;
    struct buf why = {0};
    uint64_t per_host;

    if (!ge_request_least_slots(slots, 1))
        return true; /* the real qsub will say what is wrong with it */
    if (!text_uint(rule_of(m), UINT32_MAX, &per_host))
        per_host = 0;

    unsigned long least = ge_request_least_slots(slots, MAX(per_host, 1));
    unsigned long most = most_slots(m, per_host, &why);
    if (!least)
        strv_addf(
            &m->verdict->obstacles,
            "-pe %s %s: PE %s gives exactly %lu slots on each host; ask for a multiple of that",
            m->request->pe, slots, m->pe_name, (unsigned long)per_host);
    else if (least > most)
        strv_addf(
            &m->verdict->obstacles,
            "-pe %s %s is more than the %lu slots that PE %s can ever give (%s); ask for fewer",
            m->request->pe, slots, most, m->pe_name, buf_str(&why));
    buf_free(&why);
    return least && least <= most;
}

/* Notes what matters about a PE that may get the job. */
static void note_possible(struct matching *m)
{
    struct attribute mode = {.key = "shell_start_mode"};
    struct attribute starter = {.key = "starter_method"};

    for (struct instance *at = m->instances; at < m->instances + m->count; at++)
        if (!at->out && (strcmp(value_at(m, &mode, at), "unix_behavior") != 0 ||
                         !gevalue_is_none(value_at(m, &starter, at))))
            m->verdict->kernel_execs = false;
    geoverrides_free(&mode.values);
    geoverrides_free(&starter.values);

    uint64_t largest = measure(m, 0).largest;
    m->verdict->most_on_a_host = MAX(m->verdict->most_on_a_host, largest);

    if (gevalue_is_true(geobject_get(m->pe, "control_slaves")) || !strcmp(rule_of(m), "$pe_slots"))
        return;
    m->verdict->loose = true;
    strv_addf(&m->verdict->warnings,
              "PE %s has control_slaves FALSE, so neither qrsh -inherit nor qtether can start "
              "anything on the job's other hosts; choose a PE that has it TRUE",
              m->pe_name);
}

static bool try_pe(struct matching *m, const struct geobject *pe, const struct strv *limits)
{
    m->pe = pe;
    m->pe_name = geobject_get_or(pe, "pe_name", "");
    if (!check_queues(m))
        return false;
    for (size_t i = 0; i < limits->count; i++)
        if (!check_limit(m, limits->v[i]))
            return false;
    if (!check_slots(m))
        return false;
    note_possible(m);
    return true;
}

/* HOSTS, one list for each queue, keeps the names alive. */
static void list_instances(struct matching *m, struct strv *hosts)
{
    for (size_t q = 0; q < m->cluster->queues.count; q++) {
        const struct geobject *queue = &m->cluster->queues.v[q];

        if (ge_cluster_knows_queue(m->cluster, queue))
            ge_cluster_queue_hosts(m->cluster, queue, &hosts[q]);
        m->instances =
            xreallocarray(m->instances, m->count + hosts[q].count + 1, sizeof *m->instances);
        for (size_t i = 0; i < hosts[q].count; i++)
            m->instances[m->count++] = (struct instance){.queue = queue, .host = hosts[q].v[i]};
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
    struct matching m = {.cluster = cluster, .request = request, .verdict = verdict};
    struct strv *hosts = xcalloc(cluster->queues.count + 1, sizeof *hosts);
    struct strv limits = {0};
    bool possible = false;

    m.instances = xcalloc(1, sizeof *m.instances);
    list_instances(&m, hosts);
    gather_limits(&m, &limits);
    verdict->kernel_execs = true;
    for (size_t i = 0; i < cluster->pes.count; i++)
        possible |= try_pe(&m, &cluster->pes.v[i], &limits);
    verdict->kernel_execs &= possible;
    if (possible)
        strv_free(&verdict->obstacles);
    if (!cluster->pes.count)
        no_such_pe(cluster, request->pe, verdict);

    for (size_t q = 0; q < cluster->queues.count; q++)
        strv_free(&hosts[q]);
    free(hosts);
    free(m.instances);
    strv_free(&limits);
}

void ge_verdict_free(struct ge_verdict *verdict)
{
    strv_free(&verdict->obstacles);
    strv_free(&verdict->warnings);
    *verdict = (struct ge_verdict){0};
}
