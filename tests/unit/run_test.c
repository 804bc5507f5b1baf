/* qtether run's placement, from its command line to each rank's host, and its lines of output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/run_args.h"
#include "lib/job/output_name.h"
#include "lib/util/merge.h"
#include "step/controller/layout.h"
#include "tests/unit/unit.h"

enum {
    HOSTS_MAX = 9,
    SLOTS_MAX = 7,
};

struct placed {
    struct allocation *allocation;
    struct run_options options;
    struct rank_request request;
    struct layout layout;
    struct error err;
    bool fits;
};

static unsigned pick(unsigned *seed, unsigned below)
{
    return (unsigned)rand_r(seed) % MAX(below, 1);
}

static struct allocation *allocate(const unsigned *slots, unsigned hosts)
{
    struct allocation *a = allocation_create();
    struct error err;
    char name[16];

    for (unsigned host = 0; host < hosts; host++) {
        snprintf(name, sizeof name, "n%u", host + 1);
        ck_assert_int_eq(allocation_add(a, name, slots[host], &err), 0);
    }
    return a;
}

static void place(struct placed *p, const unsigned *slots, unsigned hosts, const char *flags)
{
    struct strv words = {0};
    char *line = xasprintf("run %s true", flags);

    *p = (struct placed){.allocation = allocate(slots, hosts)};

    const struct strv devices = {(char *[]){"0,1", "", "0,1,2,3", "7", NULL}, 4};
    const struct rank_room room = {p->allocation, &(struct strv){0}, "", .devices = &devices};
    for (char *rest, *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        strv_add(&words, word);
    p->fits = run_options_parse(&p->options, words.v, &p->err) == 0 &&
              rank_request_make(&p->request, &p->options, &room, &p->err) == 0;
    if (p->fits)
        layout_make(&p->layout, &p->options, p->allocation, &p->request);
    strv_free(&words);
    free(line);
}

static void placed_free(struct placed *p)
{
    layout_free(&p->layout);
    rank_request_free(&p->request);
    run_options_free(&p->options);
    allocation_destroy(p->allocation);
}

static unsigned node_of(const struct layout *l, unsigned rank)
{
    return l->hosts[l->ranks[rank].host].node;
}

/* On hosts of 4, 1, 2 and 3 slots: each rank's host, or the error. */
static const struct {
    const char *flags, *expected;
} examples[] = {
    {"", "1111233444"},
    {"--rule round_robin", "1234134141"},
    {"-n 5", "11112"},
    {"-N 2", "11112"},
    {"-n 4 -N 3", "1123"},
    {"-n 7 -N 2", "1111444"},
    {"--per-host 1", "1234"},
    {"--per-host 3 -N 2", "111444"},
    {"--per-host 2 -n 6", "112334"},
    {"-c 2", "1134"},
    {"-w n[3-4] -n 2", "34"},
    {"-w n[1-3] -x n1,n9", "233"},
    {"-n 13 --oversubscribe", "1111122333444"},
    {"--per-host 2 --oversubscribe", "11223344"},
    {"-N 1 -n 6 --oversubscribe", "111111"},
    {"--gpus-per-task 1", "11334"},
    {"--gpus-per-task 1 -n 7 --oversubscribe", "1133334"},
    {"--job 7", "1"},
    {"--job 7 -w n[2-3]", "23"},
    {"-n 11", "asked for 11 ranks, but the job was granted 10 slots on 4 hosts (n1: 4, n2: 1, "
              "n3: 2, n4: 3); --oversubscribe allows more ranks than slots"},
    {"-N 5 --oversubscribe", "asked for 10 ranks on 5 hosts, but the job was granted 10 slots on 4 "
                             "hosts (n1: 4, n2: 1, n3: 2, n4: 3)"},
};

START_TEST(each_option_places_as_documented)
{
    struct placed p;
    struct buf nodes = {0};

    place(&p, (unsigned[]){4, 1, 2, 3}, 4, examples[_i].flags);
    for (unsigned rank = 0; rank < p.layout.size; rank++)
        buf_printf(&nodes, "%u", node_of(&p.layout, rank));
    ck_assert_str_eq(p.fits ? buf_str(&nodes) : p.err.text, examples[_i].expected);
    buf_free(&nodes);
    placed_free(&p);
}
END_TEST

struct ask {
    unsigned slots[HOSTS_MAX], hosts;
    unsigned ranks, on_hosts, per_host, cpus, excluded;
    bool round_robin, oversubscribe;
};

static struct ask random_ask(unsigned seed, struct buf *flags)
{
    struct ask a = {.hosts = 1 + pick(&seed, HOSTS_MAX)};

    for (unsigned host = 0; host < a.hosts; host++)
        a.slots[host] = 1 + pick(&seed, SLOTS_MAX);
    a.ranks = 1 + pick(&seed, 3 * a.hosts + 2);
    a.on_hosts = pick(&seed, 2) ? 0 : 1 + pick(&seed, MIN(a.ranks, a.hosts + 1));
    a.per_host = pick(&seed, 3) ? 0 : 1 + pick(&seed, 5);
    a.cpus = pick(&seed, 3) ? 1 : 1 + pick(&seed, 3);
    a.excluded = 1 + pick(&seed, 2 * a.hosts);
    a.round_robin = pick(&seed, 2);
    a.oversubscribe = !pick(&seed, 4);
    buf_printf(flags, "-n %u -c %u -x n%u --rule %s %s", a.ranks, a.cpus, a.excluded,
               a.round_robin ? "round_robin" : "fill_up", a.oversubscribe ? "--oversubscribe" : "");
    if (a.on_hosts)
        buf_printf(flags, " -N %u", a.on_hosts);
    if (a.per_host)
        buf_printf(flags, " --per-host %u", a.per_host);
    return a;
}

static unsigned room_on(const struct ask *a, unsigned host, bool oversubscribe)
{
    unsigned room = oversubscribe ? a->ranks : a->slots[host] / a->cpus;

    if (host + 1 == a->excluded)
        return 0;
    return a->per_host ? MIN(room, a->per_host) : room;
}

/* By trying every set of hosts. */
static bool can_fit(const struct ask *a, bool oversubscribe)
{
    for (unsigned set = 1; set < 1U << a->hosts; set++) {
        unsigned room = 0;
        unsigned used = 0;

        for (unsigned host = 0; host < a->hosts; host++) {
            unsigned here = set >> host & 1 ? room_on(a, host, oversubscribe) : 0;

            room += here;
            used += here > 0;
        }
        if (room >= a->ranks && (!a->on_hosts || used == a->on_hosts))
            return true;
    }
    return false;
}

static void check_layout(const struct ask *a, const struct layout *l)
{
    bool over = !can_fit(a, false);
    unsigned seen = 0;

    ck_assert(l->size == a->ranks && (!a->on_hosts || l->host_count == a->on_hosts));
    for (unsigned i = 0; i < l->host_count; i++) {
        const struct layout_host *h = &l->hosts[i];

        ck_assert(h->rank_count > 0 && h->rank_count <= room_on(a, h->node - 1, over));
        for (unsigned local = 0; local < h->rank_count; local++, seen++) {
            const struct layout_rank *r = &l->ranks[h->ranks[local]];

            ck_assert(r->host == i && r->local_rank == local);
        }
    }
    ck_assert_uint_eq(seen, a->ranks);
}

static void check_rule(const struct ask *a, const struct layout *l)
{
    for (unsigned rank = 1; rank < l->size; rank++) {
        const struct layout_rank *before = &l->ranks[rank - 1];
        const struct layout_rank *r = &l->ranks[rank];

        if (a->round_robin)
            ck_assert(r->local_rank > before->local_rank ||
                      (r->local_rank == before->local_rank && r->host > before->host));
        else
            ck_assert(r->host >= before->host);
    }
    for (unsigned i = 0; can_fit(a, false) && i < l->host_count; i++) {
        const struct layout_host *h = &l->hosts[i];

        for (unsigned j = 0; h->rank_count < room_on(a, h->node - 1, false) && j < l->host_count;
             j++)
            if (a->round_robin)
                ck_assert(l->hosts[j].rank_count <= h->rank_count + (j < i));
            else
                ck_assert(j <= i || (a->on_hosts && l->hosts[j].rank_count == 1));
    }
}

START_TEST(random_requests_are_met_whenever_they_can_be)
{
    for (unsigned seed = 1; seed <= 3000; seed++) {
        struct buf flags = {0};
        struct ask a = random_ask(seed, &flags);
        struct placed p;

        place(&p, a.slots, a.hosts, buf_str(&flags));
        ck_assert_msg(p.fits == can_fit(&a, a.oversubscribe), "seed %u: %s", seed, flags.data);
        if (p.fits) {
            check_layout(&a, &p.layout);
            check_rule(&a, &p.layout);
        }
        placed_free(&p);
        buf_free(&flags);
    }
}
END_TEST

static void collect(void *out, const void *data, size_t len)
{
    buf_add(out, data, len);
}

START_TEST(lines_stay_whole_however_they_are_cut)
{
    static const char *const texts[] = {"aaa\n\naaaaaa\na", "bb\nbbbbb\nbbb\n", "ccccccccc"};
    unsigned seed = (unsigned)_i;
    struct buf out = {0};
    struct merge m = {.put = collect, .arg = &out, .memory_max = seed % 12};
    struct merge_writer writers[] = {{.label = "a:"}, {.label = "b:"}, {.label = "c:"}};
    struct buf got[3] = {0};
    size_t sent[3] = {0};

    for (int turn = 0; turn < 200; turn++) {
        unsigned w = pick(&seed, 3);
        size_t len = pick(&seed, 6);

        len = MIN(len, strlen(texts[w]) - sent[w]);
        merge_add(&m, &writers[w], texts[w] + sent[w], len);
        sent[w] += len;
    }
    for (int w = 0; w < 3; w++)
        merge_flush(&m, &writers[w]);
    ck_assert(!m.split && !m.held && !m.spilled);
    merge_free(&m, writers, COUNT_OF(writers));
    for (char *rest = buf_str(&out), *line; (line = strsep(&rest, "\n"));)
        buf_printf(&got[line[0] - 'a'], "%s\n", line + 2);
    for (int w = 0; w < 3; w++) {
        got[w].len -= w != 1; /* its text has no last newline */
        ck_assert_str_eq(buf_str(&got[w]), texts[w]);
        buf_free(&got[w]);
    }
    buf_free(&out);
}
END_TEST

START_TEST(file_names_expand_or_are_refused)
{
    struct buf name = {0};
    struct error err;

    ck_assert_int_eq(output_name_check("%j/%h.%3r.%04r.%%r", 'r', &err), 0);
    output_name_expand("%j/%h.%3r.%04r.%%r", &(struct output_name_values){7, "n2", "42"}, &name);
    ck_assert_str_eq(buf_str(&name), "42/n2.007.0007.%r");
    ck_assert(!output_name_has("%%r", 'r') && output_name_has("%2r", 'r'));
    ck_assert(output_name_check("a%", 'r', &err) && output_name_check("%t", 'r', &err) &&
              output_name_check("%2h", 'r', &err) && output_name_check("", 'r', &err));
    buf_free(&name);
}
END_TEST

SUITE(run)
{
    tcase_add_loop_test(tc, each_option_places_as_documented, 0, COUNT_OF(examples));
    tcase_add_test(tc, random_requests_are_met_whenever_they_can_be);
    tcase_add_loop_test(tc, lines_stay_whole_however_they_are_cut, 0, 20);
    tcase_add_test(tc, file_names_expand_or_are_refused);
}
