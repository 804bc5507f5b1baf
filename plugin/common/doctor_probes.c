#include "plugin/common/doctor_probes.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "plugin/common/ask.h"

enum {
    LOOK_UP_MS = 15000,
    GENTLE_IN_FLIGHT = 128,
    BURST_IN_FLIGHT = 768, /* under the usual limit of 1024 descriptors */
    SLOW_MS = 1000         /* the time after which a dropped SYN is sent again */
};

struct probe_tally {
    unsigned failed, slow, slowest_ms, retransmits;
    struct probe_result result; /* a failure, if there was one */
};

struct probe_slot {
    struct probe_round *round;
    struct probe *probe;
    size_t host;
};

struct probe_round {
    const struct probe_plan *plan;
    const struct strv *hosts;
    unsigned each;
    struct loop *loop;
    size_t started, ended;
    struct probe_tally *tallies;
};

static void start_next(struct probe_slot *slot);

static void on_probed(void *arg, const struct probe_result *result)
{
    struct probe_slot *slot = arg;
    struct probe_round *r = slot->round;
    struct probe_tally *t = &r->tallies[slot->host];

    if (!t->failed)
        t->result = *result;
    t->failed += !result->ok;
    t->slow += result->ok && result->report.elapsed_ms >= SLOW_MS;
    t->slowest_ms = MAX(t->slowest_ms, result->report.elapsed_ms);
    t->retransmits += result->report.retransmits;
    probe_free(slot->probe);
    if (++r->ended == r->hosts->count * r->each)
        loop_stop(r->loop);
    start_next(slot);
}

static void start_next(struct probe_slot *slot)
{
    struct probe_round *r = slot->round;
    struct probe_request request = {.depth = r->plan->depth, .done = on_probed, .arg = slot};

    if (r->started == r->hosts->count * r->each)
        return;
    slot->host = r->started++ / r->each;
    connector_target_init(&request.target, r->plan->from, r->hosts->v[slot->host], r->plan->daemon,
                          r->plan->port);
    request.target.tls = r->plan->tls;
    slot->probe = r->plan->start(r->loop, &request);
}

/* Returns a tally for each host, for the caller to free. */
static struct probe_tally *probe_all(const struct probe_plan *plan, const struct strv *hosts,
                                     unsigned each, size_t in_flight)
{
    struct probe_round r = {.plan = plan, .hosts = hosts, .each = each, .loop = loop_new()};
    struct probe_slot *slots = xcalloc(in_flight, sizeof *slots);

    r.tallies = xcalloc(hosts->count + 1, sizeof *r.tallies);
    for (size_t i = 0; i < in_flight; i++) {
        slots[i].round = &r;
        start_next(&slots[i]);
    }
    if (hosts->count)
        loop_run(r.loop);
    loop_free(r.loop);
    free(slots);
    return r.tallies;
}

/* Adds to DOUBTED each address that two hosts share, or whose reverse look-up gives another name.
 * getent does the looking up, so that there is a deadline. */
static void doubt_addresses(const struct strv *hosts, const struct probe_tally *tallies,
                            json_t *doubted)
{
    json_t *owners = xcheck(json_object());
    struct strv argv = {0};
    struct buf answer = {0};
    struct error ignored;

    strv_split(&argv, "getent hosts", " ");
    for (size_t i = 0; i < hosts->count; i++) {
        if (tallies[i].failed)
            continue;
        struct net_text address = net_address_text(&tallies[i].result.address);

        if (json_object_get(owners, address.s))
            json_object_set_new(doubted, address.s, json_true());
        json_put_text(owners, address.s, hosts->v[i]);
        strv_add(&argv, address.s);
    }
    if (json_object_size(owners))
        ask(argv.v, NULL, clock_ms() + LOOK_UP_MS, &answer, &ignored);
    for (const char *line = text_take_line(&answer); line; line = text_take_line(&answer)) {
        struct strv words = {0};

        strv_split(&words, line, " \t");
        if (words.count > 1 && !hostname_same_short(words.v[1], json_get_text(owners, words.v[0])))
            json_object_set_new(doubted, words.v[0], json_true());
        strv_free(&words);
    }
    buf_free(&answer);
    strv_free(&argv);
    json_decref(owners);
}

/* An execd that is asked its name registers with qmaster again, and reports the end of every job
 * late for half a minute. So it is asked only where there is a doubt. */
static void check_names(const struct probe_plan *plan, const struct strv *hosts,
                        struct probe_tally *tallies)
{
    struct probe_plan asking = *plan;
    json_t *doubted = xcheck(json_object());
    size_t *places = xcalloc(hosts->count + 1, sizeof *places);
    struct strv asked = {0};

    asking.depth = PROBE_NAME;
    doubt_addresses(hosts, tallies, doubted);
    for (size_t i = 0; i < hosts->count; i++) {
        if (!tallies[i].failed &&
            json_object_get(doubted, net_address_text(&tallies[i].result.address).s)) {
            places[asked.count] = i;
            strv_add(&asked, hosts->v[i]);
        }
    }
    struct probe_tally *answers = probe_all(&asking, &asked, 1, GENTLE_IN_FLIGHT);

    for (size_t i = 0; i < asked.count; i++)
        if (answers[i].failed)
            tallies[places[i]] = answers[i];
    free(answers);
    strv_free(&asked);
    free(places);
    json_decref(doubted);
}

static void add_figures(json_t *finding, const struct probe_tally *t)
{
    json_put_text(finding, "from", t->result.report.from);
    if (t->result.ok)
        json_put_text(finding, "address", net_text(&t->result.address).s);
    json_put_count(finding, "elapsed_ms", t->slowest_ms);
    json_put_count(finding, "rtt_us", t->result.report.rtt_us);
    json_put_count(finding, "retransmits", t->retransmits);
}

void doctor_probe(struct exam *exam, const struct probe_plan *plan, struct strv *hosts,
                  const char *check, const char *passed)
{
    struct probe_tally *tallies = probe_all(plan, hosts, 1, GENTLE_IN_FLIGHT);
    struct strv well = {0};

    if (plan->depth == PROBE_HANDSHAKE || plan->depth == PROBE_FULL_SIZE)
        check_names(plan, hosts, tallies);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct probe_tally *t = &tallies[i];

        if (t->failed) {
            findings_report(exam->findings, check, &t->result.report);
            continue;
        }
        strv_add(&well, hosts->v[i]);
        if (passed)
            add_figures(findings_add(exam->findings, LEVEL_OK, check, hosts->v[i], "%s, from %s",
                                     passed, plan->from),
                        t);
    }
    strv_free(hosts);
    *hosts = well;
    free(tallies);
}

void doctor_burst(struct exam *exam, const struct probe_plan *plan, const struct strv *hosts)
{
    struct probe_tally *tallies = probe_all(plan, hosts, exam->burst, BURST_IN_FLIGHT);

    for (size_t i = 0; i < hosts->count; i++) {
        const struct probe_tally *t = &tallies[i];
        json_t *finding = findings_add(
            exam->findings, t->failed || t->slow ? LEVEL_WARNING : LEVEL_OK, "burst", hosts->v[i],
            "of %u connections at once %u failed and %u took over 1 s; slowest %s, "
            "%u retransmissions",
            exam->burst, t->failed, t->slow, amount_of_us((uint64_t)t->slowest_ms * 1000).s,
            t->retransmits);

        add_figures(finding, t);
        json_put_count(finding, "connections", exam->burst);
        json_put_count(finding, "failed", t->failed);
        json_put_count(finding, "slow", t->slow);
        if (t->failed)
            findings_report(exam->findings, "burst", &t->result.report);
    }
    free(tallies);
}
