#include "step/controller/step_account.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/job/report_json.h"
#include "lib/util/json.h"

struct step_account {
    const struct step_spec *spec;
    uint64_t began_at;
    struct report *report;
    json_t *killed; /* for a farm: the report on the first rank that a limit has killed */
    char *blame;
    char waits_for[1024];

    unsigned ranks_ended, max_rss_rank;
    uint64_t cpu_us, least_cpu_us, most_cpu_us, max_rss;
    uint64_t *rss_of_host; /* the sum of its ranks' peaks */
};

struct step_account *step_account_create(const struct step_spec *spec, uint64_t now_ms)
{
    struct step_account *a = xcalloc(1, sizeof *a);

    *a = (struct step_account){.spec = spec, .began_at = now_ms, .least_cpu_us = UINT64_MAX};
    a->rss_of_host = xcalloc(spec->layout->host_count, sizeof *a->rss_of_host);
    return a;
}

void step_account_destroy(struct step_account *a)
{
    free(a->rss_of_host);
    free(a->report);
    json_decref(a->killed);
    free(a->blame);
    free(a);
}

static void note_kill(struct step_account *a, const qt_report *wire)
{
    struct report r;

    wire_to_report(wire, &r);
    a->killed = xcheck(json_object());
    json_put_report(a->killed, &r);
}

void step_account_exited(struct step_account *a, unsigned rank, const qt_exited *exited)
{
    if (exited->report && !a->killed && a->spec->options->reserved.number)
        note_kill(a, exited->report);
    a->ranks_ended++;
    a->cpu_us += exited->cpu_us;
    a->least_cpu_us = MIN(a->least_cpu_us, exited->cpu_us);
    a->most_cpu_us = MAX(a->most_cpu_us, exited->cpu_us);
    a->rss_of_host[a->spec->layout->ranks[rank].host] += exited->max_rss_bytes;
    if (exited->max_rss_bytes > a->max_rss) {
        a->max_rss = exited->max_rss_bytes;
        a->max_rss_rank = rank;
    }
}

void step_account_report(struct step_account *a, const struct report *report)
{
    if (!a->report)
        a->report = xcalloc(1, sizeof *a->report);
    *a->report = *report;
}

void step_account_blame(struct step_account *a, const char *words)
{
    if (!a->blame)
        a->blame = xstrdup(words);
}

void step_account_waits(struct step_account *a, const char *words)
{
    struct error ignored;

    if (!strncmp(a->waits_for, words, sizeof a->waits_for - 1))
        return;
    REPORT_SET(a->waits_for, "%s", words);
    client_send(a->spec->client,
                &(qt_msg){.node = QT_LEADER, .body = {QT_STEP_WAITS, {.waits_for = a->waits_for}}},
                &ignored);
}

static void put_usage(const struct step_account *a, json_t *event)
{
    const struct layout *l = a->spec->layout;
    unsigned each = a->spec->options->cpus_per_task;
    uint64_t a_slot = 0;

    for (unsigned i = 0; i < l->host_count; i++)
        a_slot = MAX(a_slot, a->rss_of_host[i] / ((uint64_t)l->hosts[i].rank_count * each));
    json_put_count(event, "slots", (uint64_t)l->size * each);
    json_put_count(event, "ranks_measured", a->ranks_ended);
    if (!a->ranks_ended)
        return;
    json_put_count(event, "cpu_ms", a->cpu_us / 1000);
    json_put_count(event, "min_rank_cpu_ms", a->least_cpu_us / 1000);
    json_put_count(event, "max_rank_cpu_ms", a->most_cpu_us / 1000);
    json_put_count(event, "max_rss_bytes", a->max_rss);
    json_put_count(event, "max_rss_rank", a->max_rss_rank);
    json_put_count(event, "slot_rss_bytes", a_slot);
}

static void put_failure(const struct step_account *a, const struct step_outcome *outcome,
                        json_t *event)
{
    const struct layout *l = a->spec->layout;
    const struct report *r = a->report;
    struct buf first = {0};
    struct buf followed = {0};
    long rank = outcome_tell_first_apart(outcome, &first, &followed);
    const char *host = rank >= 0 ? l->hosts[l->ranks[rank].host].name : r ? r->host : "";

    json_put_text(event, "failure", a->blame ? a->blame : buf_str(&first));
    json_put_text(event, "followed", buf_str(&followed));
    json_put_text(event, "host", host);
    if (rank >= 0)
        json_put_count(event, "rank", (uint64_t)rank);
    if (r && !a->blame && hostname_same(r->host, host)) {
        char *cause = xasprintf("%s%s%s: %s", rank < 0 ? host : "", rank < 0 ? ": " : "",
                                cause_name(r->cause), r->observed);

        json_put_text(event, "cause", cause);
        json_put_text(event, "cause_code", cause_name(r->cause));
        free(cause);
    }
    buf_free(&first);
    buf_free(&followed);
}

void step_account_close(struct step_account *a, const struct step_outcome *outcome, uint64_t now_ms)
{
    const struct step_spec *spec = a->spec;
    json_t *event = json_event("step-end");

    json_put_count(event, "step", spec->number);
    json_put_text(event, "command", spec->command);
    json_put_count(event, "status", (uint64_t)outcome_status(outcome));
    json_put_count(event, "wall_ms", now_ms - a->began_at);
    put_usage(a, event);
    if (a->killed)
        json_object_set(event, "killed", a->killed);
    if (outcome_status(outcome))
        put_failure(a, outcome, event);

    char *text = xcheck(json_dumps(event, JSON_COMPACT));
    client_log(spec->client, text);
    if (!spec->spawn)
        client_await_log(spec->client, outcome_status(outcome) && spec->hosts->job.ends_abruptly &&
                                           !spec->options->reserved.number);
    client_flush(spec->client);
    free(text);
    json_decref(event);
}
