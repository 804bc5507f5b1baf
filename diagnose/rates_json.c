/* The counts of rates.c, in the order and under the keys of docs/site.md. */
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "diagnose/rates_counts.h"
#include "lib/job/syslog_line.h"
#include "lib/util/calendar.h"

enum {
    PAIRS_LISTED = 1000,
    MAP_HOSTS_MAX = 40
};

/* Of the contacts with a host, or between two. */
struct contact_sum {
    unsigned from, host;
    uint64_t troubled, lossy, users;
    const char *name; /* of HOST */
};

static int worst_first(const void *left, const void *right)
{
    const struct contact_sum *a = left;
    const struct contact_sum *b = right;

    if (a->troubled != b->troubled)
        return a->troubled < b->troubled ? 1 : -1;
    if (a->lossy != b->lossy)
        return a->lossy < b->lossy ? 1 : -1;

    int order = strverscmp(a->name, b->name);
    return order ? order : (a->from > b->from) - (a->from < b->from);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct contact_sum *)a)->name, ((const struct contact_sum *)b)->name);
}

static const struct host_contacts *host_at(const struct rates *r, unsigned place)
{
    return named_row(&r->hosts, place);
}

static int by_host_and_user(const void *left, const void *right)
{
    const struct contact_trouble *a = *(const struct contact_trouble *const *)left;
    const struct contact_trouble *b = *(const struct contact_trouble *const *)right;

    return a->host != b->host ? (int)a->host - (int)b->host : (int)a->user - (int)b->user;
}

static int by_pair(const void *left, const void *right)
{
    const struct contact_trouble *a = *(const struct contact_trouble *const *)left;
    const struct contact_trouble *b = *(const struct contact_trouble *const *)right;

    return a->host != b->host ? (int)a->host - (int)b->host : (int)a->from - (int)b->from;
}

/* Returns the number of SUMS, which has room for all the troubles. */
static size_t sum_up(const struct rates *r, bool of_pairs, struct contact_sum *sums)
{
    const struct contact_trouble **all = xcalloc(r->troubles.count + 1, sizeof(void *));
    const struct contact_trouble *t;
    size_t total = 0;
    size_t count = 0;
    unsigned last_user = 0;

    HASHMAP_FOREACH (t, &r->troubles)
        all[total++] = t;
    qsort(all, total, sizeof(void *), of_pairs ? by_pair : by_host_and_user);
    for (size_t i = 0; i < total; i++) {
        t = all[i];
        if (!i || t->host != all[i - 1]->host || (of_pairs && t->from != all[i - 1]->from))
            sums[count++] = (struct contact_sum){
                .from = of_pairs ? t->from : 0, .host = t->host, .name = host_at(r, t->host)->name};

        struct contact_sum *s = &sums[count - 1];
        s->users += t->troubled && (!s->users || t->user != last_user);
        last_user = t->troubled ? t->user : last_user;
        s->troubled += t->troubled;
        s->lossy += t->lossy;
    }
    free(all);
    return count;
}

static json_t *contact_row(const struct rates *r, const struct contact_sum *s, uint64_t contacts)
{
    json_t *row = xcheck(json_object());

    json_put_text(row, "from", host_at(r, s->from)->name);
    json_put_text(row, "host", s->name);
    if (contacts)
        json_put_count(row, "contacts", contacts);
    json_put_count(row, "troubled", s->troubled);
    json_put_count(row, "lossy", s->lossy);
    json_put_count(row, "users", s->users);
    return row;
}

/* One for each host but the nameless, worst first. The caller frees it. */
static struct contact_sum *sum_hosts(const struct rates *r, struct contact_sum *scratch)
{
    size_t hosts = named_count(&r->hosts) - 1;
    struct contact_sum *all = xcalloc(hosts + 1, sizeof *all);

    for (unsigned place = 1; place <= hosts; place++)
        all[place - 1] = (struct contact_sum){.host = place, .name = host_at(r, place)->name};
    for (size_t i = sum_up(r, false, scratch); i-- > 0;)
        all[scratch[i].host - 1] = scratch[i];
    qsort(all, hosts, sizeof *all, worst_first);
    return all;
}

static bool was_seen(const struct rates *r, unsigned place)
{
    return host_at(r, place)->as_target || host_at(r, place)->as_sender;
}

/* Every pair among the worst HOSTS, which are sorted anew. PAIRS are those with trouble. */
static json_t *heat_map(const struct rates *r, struct contact_sum *hosts,
                        const struct contact_sum *pairs, size_t pair_count)
{
    json_t *map = xcheck(json_pack("{s:[], s:[]}", "hosts", "pairs"));
    struct hashmap troubled = {0};
    size_t count = 0;

    for (size_t i = 0; i + 1 < named_count(&r->hosts) && count < MAP_HOSTS_MAX; i++)
        if (was_seen(r, hosts[i].host))
            hosts[count++] = hosts[i];
    qsort(hosts, count, sizeof *hosts, by_name);
    for (size_t i = 0; i < count * count; i++)
        hashmap_put(&troubled, (struct hash_key){hosts[i / count].host, hosts[i % count].host},
                    map);
    for (const struct contact_sum *p = pairs; p < pairs + pair_count; p++)
        if (hashmap_get(&troubled, (struct hash_key){p->from, p->host}))
            hashmap_put(&troubled, (struct hash_key){p->from, p->host}, (void *)p);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(json_object_get(map, "hosts"), json_text(hosts[i].name));
    for (size_t i = 0; i < count * count; i++) {
        struct contact_sum clean = {hosts[i / count].host, hosts[i % count].host,
                                    .name = hosts[i % count].name};
        const void *found = hashmap_get(&troubled, (struct hash_key){clean.from, clean.host});
        uint64_t contacts = rates_contacts_between(r, clean.from, clean.host);

        if (contacts || found != map)
            json_array_append_new(json_object_get(map, "pairs"),
                                  contact_row(r, found == map ? &clean : found, contacts));
    }
    hashmap_free(&troubled);
    return map;
}

static void put_contacts(const struct rates *r, json_t *out)
{
    struct contact_sum *pairs = xcalloc(r->troubles.count + 1, sizeof *pairs);
    struct contact_sum *hosts = sum_hosts(r, pairs);
    size_t pair_count = sum_up(r, true, pairs);
    json_t *host_rows = xcheck(json_array());
    json_t *pair_rows = xcheck(json_array());

    for (const struct contact_sum *h = hosts; h + 1 < hosts + named_count(&r->hosts); h++)
        if (host_at(r, h->host)->as_target)
            json_array_append_new(host_rows, contact_row(r, h, host_at(r, h->host)->as_target));
    qsort(pairs, pair_count, sizeof *pairs, worst_first);
    for (const struct contact_sum *p = pairs; p < pairs + MIN(pair_count, PAIRS_LISTED); p++)
        json_array_append_new(pair_rows,
                              contact_row(r, p, rates_contacts_between(r, p->from, p->host)));
    json_object_set_new(out, "hosts", host_rows);
    json_object_set_new(out, "pairs", pair_rows);
    json_object_set_new(out, "map", heat_map(r, hosts, pairs, pair_count));
    free(hosts);
    free(pairs);
}

static json_t *put_jobs(json_t *row, const struct job_counts *c)
{
    json_put_count(row, "jobs", c->jobs);
    json_put_count(row, "failed", c->failed);
    json_put_count(row, "troubled", c->troubled);
    return row;
}

static int most_trouble_first(const void *left, const void *right)
{
    const struct job_counts *a = left;
    const struct job_counts *b = right;

    if (a->troubled != b->troubled)
        return a->troubled < b->troubled ? 1 : -1;
    if (a->failed != b->failed)
        return a->failed < b->failed ? 1 : -1;
    return strverscmp(a->name, b->name);
}

static void put_user(json_t *row, const char *number)
{
    uid_t uid = (uid_t)strtoul(number, NULL, 10);
    const struct passwd *account = *number ? getpwuid(uid) : NULL;

    json_put_text(row, "user", account ? account->pw_name : number);
    if (*number)
        json_put_count(row, "uid", uid);
}

static void put_pe(json_t *row, const char *name)
{
    json_put_text(row, "pe", name);
}

static json_t *list_groups(const struct named_rows *n, void (*name)(json_t *row, const char *key))
{
    struct job_counts *all = xcalloc(named_count(n), sizeof *all);
    json_t *list = xcheck(json_array());

    memcpy(all, n->rows.data, n->rows.len);
    qsort(all, named_count(n), sizeof *all, most_trouble_first);
    for (const struct job_counts *c = all; c < all + named_count(n); c++) {
        if (!c->jobs)
            continue;

        json_t *row = xcheck(json_object());
        name(row, c->name);
        json_array_append_new(list, put_jobs(row, c));
    }
    free(all);
    return list;
}

static json_t *list_causes(const struct rates *r)
{
    json_t *list = xcheck(json_array());

    for (int cause = 0; cause <= CAUSE_COUNT; cause++) {
        size_t place = 0;

        while (json_get_count(json_array_get(list, place), "jobs") >= MAX(r->causes[cause].jobs, 1))
            place++;
        if (r->causes[cause].jobs)
            json_array_insert_new(list, place,
                                  json_pack("{s:s, s:I, s:I}", "code",
                                            cause < CAUSE_COUNT ? cause_name(cause) : SYSLOG_LOSSY,
                                            "jobs", (json_int_t)r->causes[cause].jobs, "contacts",
                                            (json_int_t)r->causes[cause].contacts));
    }
    return list;
}

static json_t *list_times(const struct rates *r)
{
    json_t *list = xcheck(json_array());
    const struct time_bin *bin;

    HASHMAP_FOREACH (bin, &r->bins) {
        json_t *row = xcheck(json_object());
        size_t place = 0;

        while (place < json_array_size(list) &&
               (int64_t)json_get_count(json_array_get(list, place), "seconds") < bin->start)
            place++;
        json_put_text(row, "time", stamp_of(bin->start * 1000).s);
        json_put_count(row, "seconds", (uint64_t)bin->start);
        json_array_insert_new(list, place, put_jobs(row, &bin->counts));
    }
    return list;
}

json_t *rates_json(const struct rates *r)
{
    json_t *out = put_jobs(xcheck(json_object()), &r->all);
    json_t *verdicts = xcheck(json_object());

    json_put_count(out, "contacts", r->contacts);
    json_put_count(out, "uncounted", r->uncounted);
    for (enum verdict v = 0; v < VERDICTS; v++)
        if (r->verdicts[v])
            json_put_count(verdicts, verdict_name(v), r->verdicts[v]);
    json_object_set_new(out, "verdicts", verdicts);
    json_object_set_new(out, "causes", list_causes(r));
    put_contacts(r, out);
    json_object_set_new(out, "pes", list_groups(&r->pes, put_pe));
    json_object_set_new(out, "users", list_groups(&r->users, put_user));
    json_put_count(out, "interval_seconds", (uint64_t)r->bin_seconds);
    json_object_set_new(out, "times", list_times(r));
    return out;
}
