#include "diagnose/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/cause.h"

/* The evidence is counted in contacts: one sender's dealings with one host in one job. A hundred
 * retries of one contact say no more about the cluster than one does. */
enum {
    CONTACTS_MIN = 3,
    SPREAD_HOSTS_MIN = 3
};

struct evidence {
    uint64_t troubled;   /* contacts */
    uint64_t by_network; /* those of them with a cause that a network can give */
    uint64_t clean;
    json_t *troubled_by_host, *troubled_by_sender, *clean_by_sender;
};

static void count(json_t *counts, const char *key)
{
    json_put_count(counts, key, json_get_count(counts, key) + 1);
}

static bool is_new_contact(json_t *seen, const struct event *e)
{
    char *key = xasprintf("%s\n%s", e->from, e->host);
    bool fresh = !json_object_get(seen, key);

    json_object_set_new(seen, key, json_true());
    free(key);
    return fresh;
}

static void weigh(const struct job_report *s, struct evidence *ev)
{
    json_t *seen = xcheck(json_object());

    for (const struct event *e = s->events; e < s->events + s->count; e++) {
        enum cause cause = cause_from_name(json_get_text(e->line, "code"));

        if (!(event_is_failure(e) || event_is_retry(e)) || cause_may_lie_with(cause, FAULT_USER) ||
            !is_new_contact(seen, e))
            continue;
        ev->troubled++;
        ev->by_network += cause_may_lie_with(cause, FAULT_NETWORK);
        count(ev->troubled_by_host, e->host);
        if (*e->from)
            count(ev->troubled_by_sender, e->from);
    }
    for (const struct event *e = s->events; e < s->events + s->count; e++) {
        if (e->kind == EVENT_HOST_UP && *e->from && strcmp(e->from, e->host) != 0 &&
            is_new_contact(seen, e)) {
            ev->clean++;
            count(ev->clean_by_sender, e->from);
        }
    }
    json_decref(seen);
}

static const char *commonest(json_t *counts)
{
    const char *best = "";

    for (void *it = json_object_iter(counts); it; it = json_object_iter_next(counts, it))
        if (json_get_count(counts, json_object_iter_key(it)) > json_get_count(counts, best))
            best = json_object_iter_key(it);
    return best;
}

static bool most(uint64_t part, uint64_t whole)
{
    return 3 * part >= 2 * whole;
}

/* Takes TEXT. */
static json_t *verdict(const char *kind, const char *host, char *text)
{
    json_t *pattern = xcheck(json_object());

    json_put_text(pattern, "kind", kind);
    json_put_text(pattern, "host", host);
    json_put_text(pattern, "text", text);
    free(text);
    return pattern;
}

static json_t *judge(const struct evidence *ev)
{
    const char *host = commonest(ev->troubled_by_host);
    const char *sender = commonest(ev->troubled_by_sender);
    size_t hosts = json_object_size(ev->troubled_by_host);
    uintmax_t all = ev->troubled;
    uintmax_t at_host = json_get_count(ev->troubled_by_host, host);
    uintmax_t from_sender = json_get_count(ev->troubled_by_sender, sender);
    uintmax_t sender_clean = json_get_count(ev->clean_by_sender, sender);

    if (all < CONTACTS_MIN)
        return verdict("none", NULL, NULL);
    if (most(at_host, all))
        return verdict("host", host,
                       xasprintf("One host: %s is the target in %ju of the %ju contacts that had "
                                 "trouble. Look at that node.",
                                 host, at_host, all));

    /* Where every job had the same master, its share says nothing: it must also do worse. */
    bool others_do_well = ev->clean > sender_clean && most(from_sender, from_sender + sender_clean);

    if (most(from_sender, all) && (others_do_well || !sender_clean))
        return verdict("sender", sender,
                       xasprintf("One sender: %s began %ju of the %ju contacts that had trouble, "
                                 "and %ju that had none. Look at that node%s.",
                                 sender, from_sender, all, sender_clean,
                                 others_do_well ? "" : ", or at what all the hosts share"));
    if (hosts >= SPREAD_HOSTS_MIN && most(ev->by_network, all))
        return verdict("network", NULL,
                       xasprintf("The network: the %ju contacts that had trouble are spread over "
                                 "%zu hosts, and %ju of them lost packets or connections.",
                                 all, hosts, (uintmax_t)ev->by_network));
    return verdict("mixed", NULL,
                   xasprintf("No one host, sender or network stands out in the %ju contacts that "
                             "had trouble. Go by the causes.",
                             all));
}

json_t *pattern_find(const struct eventlog_history *h)
{
    struct evidence ev = {.troubled_by_host = xcheck(json_object()),
                          .troubled_by_sender = xcheck(json_object()),
                          .clean_by_sender = xcheck(json_object())};

    for (size_t i = 0; i < h->count; i++)
        weigh(&h->jobs[i], &ev);
    json_t *pattern = judge(&ev);

    json_decref(ev.troubled_by_host);
    json_decref(ev.troubled_by_sender);
    json_decref(ev.clean_by_sender);
    return pattern;
}
