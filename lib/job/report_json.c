#include "lib/job/report_json.h"

#include <limits.h>
#include <string.h>

void json_put_report(json_t *object, const struct report *r)
{
    json_put_text(object, "host", r->host);
    json_put_text(object, "code", cause_name(r->cause));
    json_put_text(object, "observed", r->observed);
    json_put_text(object, "step", r->step);
    json_put_text(object, "from", r->from);
    json_put_text(object, "from_address", r->from_address);
    json_put_text(object, "task", task_fate_name(r->task));
    json_put_text(object, "likely", r->likely);
    json_put_text(object, "check", r->check);
    json_put_count(object, "attempts", r->attempts);
    json_put_count(object, "elapsed_ms", r->elapsed_ms);
    json_put_count(object, "rtt_us", r->rtt_us);
    json_put_count(object, "retransmits", r->retransmits);
}

static unsigned get_unsigned(const json_t *object, const char *key)
{
    uint64_t count = json_get_count(object, key);

    return (unsigned)MIN(count, INT_MAX);
}

void json_get_report(const json_t *object, struct report *r)
{
    report_init(r, cause_from_name(json_get_text(object, "code")), json_get_text(object, "host"),
                "%s", json_get_text(object, "observed"));
    r->task = TASK_UNKNOWN;
    for (enum task_fate fate = TASK_NOT_STARTED; fate < TASK_UNKNOWN; fate++)
        if (!strcmp(json_get_text(object, "task"), task_fate_name(fate)))
            r->task = fate;
    REPORT_SET(r->step, "%s", json_get_text(object, "step"));
    REPORT_SET(r->from, "%s", json_get_text(object, "from"));
    REPORT_SET(r->from_address, "%s", json_get_text(object, "from_address"));
    REPORT_SET(r->likely, "%s", json_get_text(object, "likely"));
    REPORT_SET(r->check, "%s", json_get_text(object, "check"));
    r->attempts = get_unsigned(object, "attempts");
    r->elapsed_ms = get_unsigned(object, "elapsed_ms");
    r->rtt_us = get_unsigned(object, "rtt_us");
    r->retransmits = get_unsigned(object, "retransmits");
}
