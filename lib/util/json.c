#include "lib/util/json.h"

#include <limits.h>
#include <string.h>

#include "lib/util/text.h"

json_t *json_text(const char *text)
{
    struct buf clean = {0};

    while (*text) {
        uint32_t code;
        size_t len = text_character(text, strnlen(text, 4), &code);

        if (len)
            buf_add(&clean, text, len);
        else
            buf_add(&clean, "\xef\xbf\xbd", 3);
        text += MAX(len, 1);
    }
    json_t *string = xcheck(json_string(buf_str(&clean)));

    buf_free(&clean);
    return string;
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_text(text));
}

void json_put_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

uint64_t json_get_count(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));

    return count < 0 ? 0 : (uint64_t)count;
}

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

/* Of the control characters, jansson escapes only those below the space unless it escapes all. */
void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6) | JSON_ENSURE_ASCII);
    putchar('\n');
}
