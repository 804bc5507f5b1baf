#include "node/leader/resolve.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/job/hostname.h"

enum {
    LOOKUP_MS = 5000,
    LOOKUPS_MAX = 64,
    SEVERAL = QT_NODES_MAX
};

struct identity {
    char *hostname;  /* NULL until its agent has told us */
    char *addresses; /* ",A,B,"; NULL until told, or looked up */
};

/* The thread uses only NAME, NAMES, FOUND and ADDRESSES. */
struct name_lookup {
    LIST_ENTRY(name_lookup) entry;
    struct resolver *resolver;
    struct asker asker;
    struct work *work;
    struct timer *deadline;
    char *name;
    struct endpoints found;
    struct strv names, addresses; /* of all hosts; "" for one whose addresses are known */
};

struct resolver {
    struct leader *leader;
    struct identity *hosts; /* by node */
    LIST_HEAD(, name_lookup) lookups;
    unsigned lookup_count;
};

static char *address_list(const struct endpoints *list)
{
    struct buf text = {0};

    for (unsigned i = 0; i < list->count; i++)
        buf_printf(&text, ",%s", net_address_text(&list->at[i]).s);

    char *copy = xasprintf("%s,", buf_str(&text));
    buf_free(&text);
    return copy;
}

static void learn(struct identity *host, const char *hostname, const struct endpoints *addresses)
{
    free(host->hostname);
    free(host->addresses);
    *host = (struct identity){xstrdup(hostname), address_list(addresses)};
}

void resolver_learn(struct resolver *r, unsigned node, const qt_here *here)
{
    struct endpoints addresses;

    if (net_endpoints_parse(&addresses, here->addresses))
        learn(&r->hosts[node], here->hostname, &addresses);
}

static bool answers_to(const struct identity *host, const char *word)
{
    const char *at = host->addresses && *word ? host->addresses : "";
    size_t len = strlen(word);

    for (; (at = strchr(at, ',')); at++)
        if (!strncasecmp(at + 1, word, len) && at[len + 1] == ',')
            return true;
    return host->hostname && hostname_same(host->hostname, word);
}

/* The node that answers to WORD, 0 or SEVERAL. The caller's own host comes first, since an
 * address such as a container bridge's is the same on every host. */
static unsigned find_identity(const struct resolver *r, const char *word, unsigned own)
{
    unsigned found = 0;

    if (!strcasecmp(word, "localhost") || !strcmp(word, "127.0.0.1") || !strcmp(word, "::1") ||
        answers_to(&r->hosts[own], word))
        return own;
    for (unsigned node = QT_MASTER; node <= r->leader->node.hosts; node++)
        if (answers_to(&r->hosts[node], word))
            found = found ? SEVERAL : node;
    return found;
}

static unsigned own_host(const struct asker *asker)
{
    return MAX(asker->node, QT_MASTER);
}

static qt_service service_at(const struct leader *l, unsigned node)
{
    if (node != QT_MASTER && l->grant.takes_no_tasks)
        return QT_NO_TASKS;
    if (leader_has_one_slot(l, node))
        return QT_ONE_SLOT;
    if (node == QT_MASTER)
        return QT_SERVED;
    return l->grant.has_site_wrappers && !l->grant.extra_tasks ? QT_NO_SPARE_TASK : QT_SERVED;
}

static void answer(struct resolver *r, const struct asker *asker, const char *name, unsigned node)
{
    struct leader *l = r->leader;
    struct report report;
    struct error err;

    if (node && node != SEVERAL) {
        const char *own = r->hosts[own_host(asker)].addresses;
        char *address = own ? xstrndup(own + 1, strcspn(own + 1, ",")) : xstrdup("");
        qt_resolved resolved = {node, (char *)leader_host_name(l, node), service_at(l, node),
                                address};

        node_answer(&l->node, asker, (qt_body){QT_RESOLVED, {.resolved = resolved}});
        free(address);
        return;
    }
    allocation_find(l->grant.allocation, name, &err);
    report_init(&report, CAUSE_HOST_NOT_GRANTED, name, "%s", err.text);
    node_answer_report(&l->node, asker, QT_FAILED, &report);
}

static void run_lookup(void *arg)
{
    struct name_lookup *k = arg;
    struct endpoints list;
    struct error err;

    if (net_resolve(&k->found, k->name, 0, &err) < 0)
        return;
    for (size_t i = 0; i < k->names.count; i++) {
        list.count = 0;
        if (*k->names.v[i])
            net_resolve(&list, k->names.v[i], 0, &err);

        char *text = address_list(&list);
        strv_add(&k->addresses, text);
        free(text);
    }
}

static void detach(struct name_lookup *k)
{
    LIST_REMOVE(k, entry);
    k->resolver->lookup_count--;
    timer_free(k->deadline);
    work_abandon(k->work);
}

static void use_lookup(struct name_lookup *k)
{
    struct resolver *r = k->resolver;
    unsigned node = 0;

    for (size_t i = 0; i < k->addresses.count; i++)
        if (!r->hosts[i + 1].addresses)
            r->hosts[i + 1].addresses = xstrdup(k->addresses.v[i]);
    for (unsigned i = 0; i < k->found.count && !node; i++)
        if (!net_is_loopback(&k->found.at[i])) /* many resolvers give that for any stray name */
            node = find_identity(r, net_address_text(&k->found.at[i]).s, own_host(&k->asker));
    answer(r, &k->asker, k->name, node);
}

static void lookup_done(void *arg, bool wanted)
{
    struct name_lookup *k = arg;

    if (wanted) {
        use_lookup(k);
        detach(k);
    }
    strv_free(&k->names);
    strv_free(&k->addresses);
    free(k->name);
    free(k);
}

static void on_deadline(void *arg)
{
    struct name_lookup *k = arg;

    answer(k->resolver, &k->asker, k->name, 0);
    detach(k);
}

static void begin_lookup(struct resolver *r, struct asker asker, const char *name)
{
    struct leader *l = r->leader;
    struct name_lookup *k = xcalloc(1, sizeof *k);

    *k = (struct name_lookup){.resolver = r, .asker = asker, .name = xstrdup(name)};
    for (unsigned node = QT_MASTER; node <= l->node.hosts; node++)
        strv_add(&k->names, r->hosts[node].addresses ? "" : leader_host_name(l, node));
    k->deadline = timer_new(l->node.loop, on_deadline, k);
    timer_in(k->deadline, LOOKUP_MS);
    LIST_INSERT_HEAD(&r->lookups, k, entry);
    r->lookup_count++;
    k->work = loop_offload(l->node.loop, run_lookup, lookup_done, k);
}

void resolver_answer(struct resolver *r, struct asker asker, const char *name)
{
    struct error err;
    int host = allocation_find(r->leader->grant.allocation, name, &err);
    unsigned node = host >= 0                ? (unsigned)host + 1
                    : host == HOST_AMBIGUOUS ? SEVERAL
                                             : find_identity(r, name, own_host(&asker));

    if (node || job_is_local(&r->leader->node.job) || r->lookup_count == LOOKUPS_MAX)
        answer(r, &asker, name, node);
    else
        begin_lookup(r, asker, name);
}

struct resolver *resolver_new(struct leader *l)
{
    struct resolver *r = xcalloc(1, sizeof *r);
    char hostname[256] = "";
    struct endpoints own;

    r->leader = l;
    r->hosts = xcalloc(l->node.hosts + 1, sizeof *r->hosts);
    gethostname(hostname, sizeof hostname - 1);
    net_own_endpoints(&own, 0, "");
    learn(&r->hosts[QT_MASTER], hostname, &own);
    return r;
}

void resolver_free(struct resolver *r)
{
    if (!r)
        return;
    while (!LIST_EMPTY(&r->lookups))
        detach(LIST_FIRST(&r->lookups));
    for (unsigned node = 0; node <= r->leader->node.hosts; node++) {
        free(r->hosts[node].hostname);
        free(r->hosts[node].addresses);
    }
    free(r->hosts);
    free(r);
}
