#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "diagnose/rates_counts.h"
#include "lib/job/syslog_line.h"
#include "lib/util/text.h"

enum {
    HOSTS_MAX = 32768,
    USERS_MAX = 16384,
    PES_MAX = 1024,
    PAIR_CELLS_MAX = 6 << 20,
    TROUBLES_MAX = 1 << 18,
    BINS_MAX = 120,
    FIRST_SUBORDINATE = 100000,
    CLEAN = -1,
    LOSSY = CAUSE_COUNT
};

struct pending_contact {
    unsigned from, host;
    int cause; /* or CLEAN or LOSSY */
};

static unsigned place_of_printable(struct named_rows *n, const char *name)
{
    const json_t *known = json_object_get(n->index, name);
    size_t place = named_count(n);

    if (known)
        return (unsigned)json_integer_value(known);
    if (place > n->most || json_object_set_new(n->index, name, json_integer((json_int_t)place)) < 0)
        return 0;
    memset(buf_reserve(&n->rows, n->row_size), 0, n->row_size);
    n->rows.len += n->row_size;
    *(const char **)named_row(n, place) = json_object_iter_key(json_object_iter_at(n->index, name));
    return (unsigned)place;
}

/* Any user can write a name, and root reads it. */
static unsigned place_of(struct named_rows *n, const char *name)
{
    const json_t *known = json_object_get(n->index, name);

    if (known)
        return (unsigned)json_integer_value(known);

    char *printable = xstrdup(name);
    text_make_printable(printable, strlen(printable));

    unsigned place = place_of_printable(n, printable);
    free(printable);
    return place;
}

static struct named_rows named_rows(size_t row_size, size_t most)
{
    struct named_rows n = {.index = xcheck(json_object()), .row_size = row_size, .most = most};

    place_of(&n, "");
    return n;
}

struct rates *rates_create(void)
{
    struct rates *r = xcalloc(1, sizeof *r);

    r->hosts = named_rows(sizeof(struct host_contacts), HOSTS_MAX);
    r->users = named_rows(sizeof(struct job_counts), USERS_MAX);
    r->pes = named_rows(sizeof(struct job_counts), PES_MAX);
    r->bin_seconds = 1;
    return r;
}

static void free_values(struct hashmap *map)
{
    void *value;

    HASHMAP_FOREACH (value, map)
        free(value);
    hashmap_free(map);
}

static struct sender_contacts *senders_of(const struct rates *r, size_t *count)
{
    *count = r->senders.len / sizeof(struct sender_contacts);
    return (void *)r->senders.data;
}

void rates_destroy(struct rates *r)
{
    struct named_rows *lists[] = {&r->hosts, &r->users, &r->pes};
    size_t count;
    struct sender_contacts *senders = senders_of(r, &count);

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_decref(lists[i]->index);
        buf_free(&lists[i]->rows);
    }
    for (size_t i = 0; i < count; i++)
        free(senders[i].to);
    buf_free(&r->senders);
    buf_free(&r->pending);
    free_values(&r->troubles);
    free_values(&r->bins);
    free(r);
}

void rates_add_contact(void *rates, const char *from, const char *host, const char *code)
{
    struct rates *r = rates;
    struct pending_contact c = {place_of(&r->hosts, from), place_of(&r->hosts, host),
                                !*code                        ? CLEAN
                                : !strcmp(code, SYSLOG_LOSSY) ? LOSSY
                                                              : (int)cause_from_name(code)};

    if (c.host)
        buf_add(&r->pending, &c, sizeof c);
    else
        r->uncounted++;
}

static void count_pair(struct rates *r, unsigned from, unsigned host)
{
    size_t count;

    while (r->senders.len / sizeof(struct sender_contacts) <= from)
        buf_add(&r->senders, &(struct sender_contacts){0}, sizeof(struct sender_contacts));

    struct sender_contacts *s = &senders_of(r, &count)[from];
    size_t size = MAX(named_count(&r->hosts), s->size + s->size / 4);
    if (host >= s->size && r->pair_cells + size - s->size <= PAIR_CELLS_MAX) {
        s->to = xreallocarray(s->to, size, sizeof *s->to);
        memset(s->to + s->size, 0, (size - s->size) * sizeof *s->to);
        r->pair_cells += size - s->size;
        s->size = size;
    }
    if (host < s->size)
        s->to[host]++;
}

uint64_t rates_contacts_between(const struct rates *r, unsigned from, unsigned host)
{
    size_t count;
    const struct sender_contacts *senders = senders_of(r, &count);

    return from < count && host < senders[from].size ? senders[from].to[host] : 0;
}

static void count_trouble(struct rates *r, unsigned user, const struct pending_contact *c)
{
    struct hash_key key = {(uint64_t)c->from << 32 | c->host, user};
    struct contact_trouble *t = hashmap_get(&r->troubles, key);

    if (!t && r->troubles.count >= TROUBLES_MAX) {
        r->uncounted++;
        return;
    }
    if (!t) {
        t = xcalloc(1, sizeof *t);
        *t = (struct contact_trouble){.user = user, .from = c->from, .host = c->host};
        hashmap_put(&r->troubles, key, t);
    }
    t->lossy += c->cause == LOSSY;
    t->troubled += c->cause != LOSSY;
    t->by_network += c->cause != LOSSY && cause_may_lie_with(c->cause, FAULT_NETWORK);
}

/* Returns whether it had trouble that points at the cluster. */
static bool count_contact(struct rates *r, unsigned user, const struct pending_contact *c)
{
    bool troubled = c->cause != CLEAN && c->cause != LOSSY && cause_points_at_cluster(c->cause);

    if (troubled || c->cause == LOSSY)
        count_trouble(r, user, c);
    else if (c->cause != CLEAN && (!c->from || c->from == c->host))
        return false; /* the job's own trouble, and no launch from another host */
    r->contacts++;
    ((struct host_contacts *)named_row(&r->hosts, c->host))->as_target++;
    ((struct host_contacts *)named_row(&r->hosts, c->from))->as_sender++;
    count_pair(r, c->from, c->host);
    return troubled;
}

static void add_counts(struct job_counts *to, const struct job_counts *more)
{
    to->jobs += more->jobs;
    to->failed += more->failed;
    to->troubled += more->troubled;
}

static void add_to_bin(struct rates *r, int64_t seconds, const struct job_counts *more)
{
    int64_t start = seconds - seconds % r->bin_seconds;
    struct time_bin *bin = hashmap_get(&r->bins, HASH_KEY(start));

    if (!bin) {
        bin = xcalloc(1, sizeof *bin);
        bin->start = start;
        hashmap_put(&r->bins, HASH_KEY(start), bin);
    }
    add_counts(&bin->counts, more);
}

/* Each width is a multiple of the one before. */
static void widen_bins(struct rates *r)
{
    static const int64_t widths[] = {10, 60, 600, 3600, 21600, 86400, 604800};
    struct hashmap narrow = r->bins;
    const struct time_bin *bin;
    size_t next = 0;

    while (next < COUNT_OF(widths) && widths[next] <= r->bin_seconds)
        next++;
    r->bin_seconds = next < COUNT_OF(widths) ? widths[next] : 4 * r->bin_seconds;
    r->bins = (struct hashmap){0};
    HASHMAP_FOREACH (bin, &narrow)
        add_to_bin(r, bin->start, &bin->counts);
    free_values(&narrow);
}

/* A user with subordinate ids, as for rootless containers, can send under thousands of them. */
static unsigned place_of_user(struct rates *r, uint32_t uid)
{
    char name[16];

    snprintf(name, sizeof name, "%u", uid);
    if (uid >= FIRST_SUBORDINATE && !json_object_get(r->users.index, name) &&
        (json_object_size(r->users.index) >= USERS_MAX || !getpwuid(uid))) {
        if (json_object_size(r->users.index) < USERS_MAX)
            json_put_count(r->users.index, name, 0);
        return 0;
    }
    return place_of(&r->users, name);
}

void rates_add_job(struct rates *r, const struct rated_job *job)
{
    const struct pending_contact *contacts = (const void *)r->pending.data;
    size_t count = r->pending.len / sizeof *contacts;
    bool has_cause[COUNT_OF(r->causes)] = {0};

    r->pending.len = 0;
    if (!job)
        return;

    unsigned user = place_of_user(r, job->uid);
    struct job_counts one = {.jobs = 1, .failed = verdict_is_failure(job->verdict)};
    for (const struct pending_contact *c = contacts; count--; c++) {
        one.troubled |= count_contact(r, user, c);
        if (c->cause == CLEAN)
            continue;
        r->causes[c->cause].contacts++;
        r->causes[c->cause].jobs += !has_cause[c->cause];
        has_cause[c->cause] = true;
    }
    r->has_others |= !job->is_own;
    r->verdicts[job->verdict]++;
    add_counts(&r->all, &one);
    add_counts(named_row(&r->users, user), &one);
    add_counts(named_row(&r->pes, place_of(&r->pes, job->pe)), &one);
    if (job->ms > 0)
        add_to_bin(r, job->ms / 1000, &one);
    while (r->bins.count > BINS_MAX)
        widen_bins(r);
}

void rates_add_digest(struct rates *r, const struct job_digest *d, uint32_t uid, bool is_own)
{
    for (const struct job_contact *c = d->contacts; c && c < d->contacts + d->contact_count; c++)
        if (job_contact_counts(c))
            rates_add_contact(r, c->from, c->host, syslog_line_code(c));
    rates_add_job(r, &(struct rated_job){uid, d->pe, verdict_of(d), d->last_ms, is_own});
}

json_t *rates_pattern(const struct rates *r)
{
    return pattern_find(&(struct evidence){named_row(&r->hosts, 0), named_count(&r->hosts),
                                           named_count(&r->users), &r->troubles, r->contacts,
                                           !r->has_others});
}
