#include "diagnose/pattern.h"

#include <stdlib.h>
#include <string.h>

enum {
    CONTACTS_MIN = 3,
    SPREAD_HOSTS_MIN = 3,
    SIGMAS = 3,      /* by which a host must stand out from chance */
    LOSSY_SHARE = 10 /* a healthy network sends a packet twice in fewer contacts than one in this */
};

enum role {
    AS_TARGET = 1,
    AS_SENDER = 2,
    AT_EITHER_END = AS_TARGET | AS_SENDER
};

/* Each user has one vote, which is spread over that user's contacts. */
struct ballot {
    const struct evidence *ev;
    bool with_lossy;
    uint64_t all, by_network, voters, hosts;
    uint64_t *of_user;
    double *votes[AT_EITHER_END + 1]; /* for each host, in each role */
};

/* The host with the most votes in a role. */
struct suspect {
    const char *name;
    double share;
    uintmax_t troubled, contacts;
    bool is_corroborated;
};

static uint64_t count_of(const struct ballot *b, const struct contact_trouble *t)
{
    return t->troubled + (b->with_lossy ? t->lossy : 0);
}

static bool has_role(const struct contact_trouble *t, unsigned host, enum role role)
{
    return (role & AS_TARGET && t->host == host) || (role & AS_SENDER && t->from == host);
}

static void hold_ballot(struct ballot *b)
{
    const struct contact_trouble *t;

    b->of_user = xcalloc(b->ev->user_count + 1, sizeof *b->of_user);
    for (enum role role = AS_TARGET; role <= AT_EITHER_END; role++)
        b->votes[role] = xcalloc(b->ev->host_count, sizeof(double));
    HASHMAP_FOREACH (t, b->ev->troubles) {
        b->voters += count_of(b, t) && !b->of_user[t->user];
        b->of_user[t->user] += count_of(b, t);
        b->all += count_of(b, t);
        b->by_network += t->by_network + count_of(b, t) - t->troubled;
    }
    HASHMAP_FOREACH (t, b->ev->troubles) {
        double vote = (double)count_of(b, t) / (double)MAX(b->of_user[t->user], 1);

        b->hosts += vote > 0 && b->votes[AS_TARGET][t->host] == 0;
        b->votes[AS_TARGET][t->host] += vote;
        b->votes[AS_SENDER][t->from] += vote;
        b->votes[AT_EITHER_END][t->host] += vote;
        b->votes[AT_EITHER_END][t->from] += t->from == t->host ? 0 : vote;
    }
}

/* Whether enough of TOTAL is left without the user who has most of it. */
static bool is_corroborated(const struct ballot *b, const uint64_t *of_user, uint64_t total)
{
    uint64_t most = 0;

    for (size_t user = 0; user < b->ev->user_count; user++)
        most = MAX(most, of_user[user]);
    return b->ev->is_own || total - most >= CONTACTS_MIN;
}

static struct suspect find_suspect(const struct ballot *b, enum role role)
{
    uint64_t *of_user = xcalloc(b->ev->user_count + 1, sizeof *of_user);
    const struct contact_trouble *t;
    unsigned host = 1;

    for (unsigned other = 2; other < b->ev->host_count; other++)
        host = b->votes[role][other] > b->votes[role][host] ? other : host;

    const struct host_contacts *h = &b->ev->hosts[host];
    struct suspect s = {h->name, b->votes[role][host] / (double)b->voters,
                        .contacts = (role & AS_TARGET ? h->as_target : 0) +
                                    (role & AS_SENDER ? h->as_sender : 0)};
    HASHMAP_FOREACH (t, b->ev->troubles) {
        of_user[t->user] += has_role(t, host, role) ? count_of(b, t) : 0;
        s.troubled += has_role(t, host, role) ? count_of(b, t) : 0;
    }
    s.is_corroborated = is_corroborated(b, of_user, s.troubled);
    free(of_user);
    return s;
}

static bool most(double part, double whole)
{
    return 3 * part >= 2 * whole - 1e-9;
}

static bool is_accused(const struct ballot *b, const struct suspect *s)
{
    return most(s->share, 1) && s->is_corroborated &&
           (!b->with_lossy || s->troubled * LOSSY_SHARE >= s->contacts);
}

/* Whether it has more of the trouble than its share of all contacts would give it by chance. */
static bool stands_out(const struct ballot *b, const struct suspect *s)
{
    double p = (double)s->contacts / (double)b->ev->contacts;
    double excess = (double)s->troubled - p * (double)b->all;

    return p < 1 && excess > 0 && excess * excess >= SIGMAS * SIGMAS * p * (1 - p) * (double)b->all;
}

/* Takes TEXT. */
static json_t *finding(const char *kind, const char *host, char *text)
{
    json_t *pattern = xcheck(json_object());

    json_put_text(pattern, "kind", kind);
    json_put_text(pattern, "host", host);
    json_put_text(pattern, "text", text);
    free(text);
    return pattern;
}

static const char *trouble_word(const struct ballot *b)
{
    return b->with_lossy ? "had trouble or lost packets" : "had trouble";
}

static json_t *judge_sender(const struct ballot *b, const struct suspect *s)
{
    uintmax_t clean = s->contacts - MIN(s->contacts, s->troubled);
    uintmax_t all_clean = b->ev->contacts - MIN(b->ev->contacts, b->all);

    /* Where every job had the same master, its share says nothing: it must also do worse. */
    bool others_do_well =
        stands_out(b, s) || (all_clean > clean && most((double)s->troubled, (double)s->contacts));

    if (!is_accused(b, s) || (clean && !others_do_well))
        return NULL;
    return finding("sender", s->name,
                   xasprintf("One sender: %s began %ju of the %ju contacts that %s, and %ju that "
                             "had none. Look at that node%s.",
                             s->name, s->troubled, (uintmax_t)b->all, trouble_word(b), clean,
                             others_do_well ? "" : ", or at what all the hosts share"));
}

static json_t *judge_hosts(const struct ballot *b)
{
    struct suspect target = find_suspect(b, AS_TARGET);
    struct suspect sender = find_suspect(b, AS_SENDER);
    struct suspect either = find_suspect(b, AT_EITHER_END);
    bool has_others = !b->ev->is_own && target.contacts < b->ev->contacts;

    if (is_accused(b, &target) && (!has_others || stands_out(b, &target)))
        return finding("host", target.name,
                       xasprintf("One host: %s is the target in %ju of the %ju contacts that %s. "
                                 "Look at that node.",
                                 target.name, target.troubled, (uintmax_t)b->all, trouble_word(b)));
    if (is_accused(b, &either) && stands_out(b, &either) &&
        (either.name != sender.name || either.troubled > sender.troubled))
        return finding("host", either.name,
                       xasprintf("One host: %s is at one end of %ju of the %ju contacts that %s. "
                                 "Look at that node.",
                                 either.name, either.troubled, (uintmax_t)b->all, trouble_word(b)));
    return judge_sender(b, &sender);
}

static json_t *judge(const struct ballot *b)
{
    uintmax_t all = b->all;

    if (all < CONTACTS_MIN)
        return finding("none", NULL, NULL);
    if (!is_corroborated(b, b->of_user, all))
        return finding("user", NULL,
                       xasprintf("No host is named: without the jobs of one user, fewer than %d of "
                                 "the %ju contacts that had trouble are left.",
                                 CONTACTS_MIN, all));

    json_t *found = judge_hosts(b);
    if (found)
        return found;
    if (b->hosts >= SPREAD_HOSTS_MIN && most((double)b->by_network, (double)all) &&
        (!b->with_lossy || all * LOSSY_SHARE >= b->ev->contacts))
        return finding("network", NULL,
                       xasprintf("The network: the %ju contacts that had trouble are spread over "
                                 "%ju hosts, and %ju of them lost packets or connections.",
                                 all, (uintmax_t)b->hosts, (uintmax_t)b->by_network));
    return finding("mixed", NULL,
                   xasprintf("No one host, sender or network stands out in the %ju contacts that "
                             "had trouble. Go by the causes.",
                             all));
}

static json_t *vote(const struct evidence *ev, bool with_lossy)
{
    struct ballot b = {.ev = ev, .with_lossy = with_lossy};

    hold_ballot(&b);

    json_t *found = judge(&b);
    for (enum role role = AS_TARGET; role <= AT_EITHER_END; role++)
        free(b.votes[role]);
    free(b.of_user);
    return found;
}

static bool names_something(const json_t *pattern)
{
    return *json_get_text(pattern, "host") || !strcmp(json_get_text(pattern, "kind"), "network");
}

/* TCP mends most loss before a launch notices, so packets count where trouble alone says nothing.
 */
json_t *pattern_find(const struct evidence *ev)
{
    json_t *by_trouble = vote(ev, false);
    json_t *by_packets = names_something(by_trouble) || ev->is_own ? NULL : vote(ev, true);
    bool packets_tell = names_something(by_packets);

    json_decref(packets_tell ? by_trouble : by_packets);
    return packets_tell ? by_packets : by_trouble;
}
