#include "plugin/common/doctor_probes.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/table.h"
#include "lib/util/text.h"
#include "plugin/common/ask.h"

enum {
    LOOK_UP_MS = 15000,
    GENTLE_IN_FLIGHT = 128,
    BURST_IN_FLIGHT = 768, /* under the usual limit of 1024 descriptors */
    SLOW_MS = 1000         /* the time after which a dropped SYN is sent again */
};

struct outcome {
    unsigned failed, slow, slowest_ms, retransmits;
    struct probe_result result; /* a failure, if there was one */
};

struct flight {
    struct sweep *sweep;
    struct probe *probe;
    size_t host;
};

struct sweep {
    const struct probe_plan *plan;
    const struct strv *hosts;
    unsigned each;
    struct loop *loop;
    size_t started, ended;
    struct outcome *outcomes;
};

static void take_off(struct flight *flight);

static void landed(void *arg, const struct probe_result *result)
{
    struct flight *flight = arg;
    struct sweep *s = flight->sweep;
    struct outcome *o = &s->outcomes[flight->host];

    if (!o->failed)
        o->result = *result;
    o->failed += !result->ok;
    o->slow += result->ok && result->report.elapsed_ms >= SLOW_MS;
    o->slowest_ms = MAX(o->slowest_ms, result->report.elapsed_ms);
    o->retransmits += result->report.retransmits;
    probe_free(flight->probe);
    if (++s->ended == s->hosts->count * s->each)
        loop_stop(s->loop);
    take_off(flight);
}

static void take_off(struct flight *flight)
{
    struct sweep *s = flight->sweep;
    struct probe_request request = {.depth = s->plan->depth, .done = landed, .arg = flight};

    if (s->started == s->hosts->count * s->each)
        return;
    flight->host = s->started++ / s->each;
    connector_target_init(&request.target, s->plan->from, s->hosts->v[flight->host],
                          s->plan->daemon, s->plan->port);
    flight->probe = probe_start(s->loop, &request);
}

/* Returns an outcome for each host, for the caller to free. */
static struct outcome *sweep(const struct probe_plan *plan, const struct strv *hosts, unsigned each,
                             size_t in_flight)
{
    struct sweep s = {.plan = plan, .hosts = hosts, .each = each, .loop = loop_new()};
    struct flight *flights = xcalloc(in_flight, sizeof *flights);

    s.outcomes = xcalloc(hosts->count + 1, sizeof *s.outcomes);
    for (size_t i = 0; i < in_flight; i++) {
        flights[i].sweep = &s;
        take_off(&flights[i]);
    }
    if (hosts->count)
        loop_run(s.loop);
    loop_free(s.loop);
    free(flights);
    return s.outcomes;
}

/* Adds to DOUBTED each address that two hosts share, or whose reverse look-up gives another name.
 * getent does the looking up, so that there is a deadline. */
static void doubt_addresses(const struct strv *hosts, const struct outcome *outcomes,
                            json_t *doubted)
{
    json_t *owners = xcheck(json_object());
    struct strv argv = {0};
    struct buf answer = {0};
    struct error ignored;

    strv_split(&argv, "getent hosts", " ");
    for (size_t i = 0; i < hosts->count; i++) {
        if (outcomes[i].failed)
            continue;
        struct net_text address = net_address_text(&outcomes[i].result.address);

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
        if (words.count > 1 &&
            !connector_same_short_name(words.v[1], json_get_text(owners, words.v[0])))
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
                        struct outcome *outcomes)
{
    struct probe_plan asking = {plan->from, plan->daemon, plan->port, PROBE_NAME};
    json_t *doubted = xcheck(json_object());
    size_t *places = xcalloc(hosts->count + 1, sizeof *places);
    struct strv asked = {0};

    doubt_addresses(hosts, outcomes, doubted);
    for (size_t i = 0; i < hosts->count; i++) {
        if (!outcomes[i].failed &&
            json_object_get(doubted, net_address_text(&outcomes[i].result.address).s)) {
            places[asked.count] = i;
            strv_add(&asked, hosts->v[i]);
        }
    }
    struct outcome *answers = sweep(&asking, &asked, 1, GENTLE_IN_FLIGHT);

    for (size_t i = 0; i < asked.count; i++)
        if (answers[i].failed)
            outcomes[places[i]] = answers[i];
    free(answers);
    strv_free(&asked);
    free(places);
    json_decref(doubted);
}

static void add_figures(json_t *finding, const struct outcome *o)
{
    json_put_text(finding, "from", o->result.report.from);
    if (o->result.ok)
        json_put_text(finding, "address", net_text(&o->result.address).s);
    json_put_count(finding, "elapsed_ms", o->slowest_ms);
    json_put_count(finding, "rtt_us", o->result.report.rtt_us);
    json_put_count(finding, "retransmits", o->retransmits);
}

void doctor_probe(struct exam *exam, const struct probe_plan *plan, struct strv *hosts,
                  const char *check, const char *passed)
{
    struct outcome *outcomes = sweep(plan, hosts, 1, GENTLE_IN_FLIGHT);
    struct strv well = {0};

    if (plan->depth == PROBE_HANDSHAKE || plan->depth == PROBE_FULL_SIZE)
        check_names(plan, hosts, outcomes);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct outcome *o = &outcomes[i];

        if (o->failed) {
            findings_report(exam->findings, check, &o->result.report);
            continue;
        }
        strv_add(&well, hosts->v[i]);
        if (passed)
            add_figures(findings_add(exam->findings, LEVEL_OK, check, hosts->v[i], "%s, from %s",
                                     passed, plan->from),
                        o);
    }
    strv_free(hosts);
    *hosts = well;
    free(outcomes);
}

void doctor_burst(struct exam *exam, const struct probe_plan *plan, const struct strv *hosts)
{
    struct outcome *outcomes = sweep(plan, hosts, exam->burst, BURST_IN_FLIGHT);

    for (size_t i = 0; i < hosts->count; i++) {
        const struct outcome *o = &outcomes[i];
        json_t *finding = findings_add(
            exam->findings, o->failed || o->slow ? LEVEL_WARNING : LEVEL_OK, "burst", hosts->v[i],
            "of %u connections at once %u failed and %u took over 1 s; slowest %s, "
            "%u retransmissions",
            exam->burst, o->failed, o->slow, amount_of_us((uint64_t)o->slowest_ms * 1000).s,
            o->retransmits);

        add_figures(finding, o);
        json_put_count(finding, "connections", exam->burst);
        json_put_count(finding, "failed", o->failed);
        json_put_count(finding, "slow", o->slow);
        if (o->failed)
            findings_report(exam->findings, "burst", &o->result.report);
    }
    free(outcomes);
}
