#include "cmd/doctor/probes.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/table.h"

enum {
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
    reach_target_init(&request.target, s->plan->from, s->hosts->v[flight->host], s->plan->daemon,
                      s->plan->port);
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
