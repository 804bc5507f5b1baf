#include "plugin/gridengine/submit/ge_accounting.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/report.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"

enum {
    FAILED_AT_LIMIT = 37, /* h_rt, h_cpu or h_vmem */
    FAILED_BY_SIGNAL = 100
};

/* Such as 342.445MB, 6s or 31535104. */
static double amount_in(const struct geobject *fields, const char *key)
{
    const char *text = geobject_get_or(fields, key, "");
    char *number = xstrndup(text, strcspn(text, "Bs "));
    double value = 0;

    gevalue_number(number, &value);
    free(number);
    return value;
}

static void add_record(const struct geobject *f, struct buf *records)
{
    const char *failed = geobject_get(f, "failed");
    const char *status = geobject_get(f, "exit_status");
    struct ge_record r = {.seconds = amount_in(f, "ru_wallclock"),
                          .cpu_seconds = amount_in(f, "cpu"),
                          .peak_bytes = amount_in(f, "maxvmem"),
                          .is_parallel = !gevalue_is_none(geobject_get(f, "granted_pe"))};

    if (!failed || !status)
        return;
    r.failed = (unsigned)strtoul(failed, NULL, 10);
    r.status = (unsigned)strtoul(status, NULL, 10);
    REPORT_SET(r.failure, "%s", failed);
    REPORT_SET(r.host, "%s", geobject_get_or(f, "hostname", ""));
    REPORT_SET(r.queue, "%s", geobject_get_or(f, "qname", ""));
    REPORT_SET(r.request, "%s",
               geobject_get_or(f, "category", geobject_get_or(f, "submit_cmd_line", "")));
    if (!gevalue_is_none(geobject_get(f, "deleted_by")))
        REPORT_SET(r.deleted_by, "%s", geobject_get(f, "deleted_by"));
    r.at_limit = r.failed == FAILED_AT_LIMIT || text_starts_with(r.deleted_by, "execd@");
    r.killed = r.failed == FAILED_AT_LIMIT || r.failed == FAILED_BY_SIGNAL;
    buf_add(records, &r, sizeof r);
}

void ge_accounting_parse(struct buf *output, struct buf *records)
{
    for (char *record = buf_str(output), *end; record; record = end ? end + 1 : NULL) {
        struct geobject fields = {0};

        end = strstr(record, "\n=====");
        if (end)
            *end = '\0';
        geobject_parse(&fields, record);
        add_record(&fields, records);
        geobject_free(&fields);
    }
    buf_free(output);
}

int ge_accounting_ask(const char *job, uint64_t deadline, struct buf *records, struct error *err)
{
    char *number = xstrdup(job);
    char *task = number;
    struct buf out = {0};

    strsep(&task, ".");

    int result = gecell_ask((const char *[]){"qacct", "-j", number, task ? "-t" : NULL, task, NULL},
                            deadline, &out, err);
    ge_accounting_parse(&out, records);
    free(number);
    return result;
}
