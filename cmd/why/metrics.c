#include "cmd/why/metrics.h"

#include <inttypes.h>
#include <string.h>

static const struct metric {
    const char *name, *help;
    const char *list, *label, *key;
} metrics[] = {
    {"cause_jobs", "Jobs that had trouble with this cause.", "causes", "code", "jobs"},
    {"host_contacts", "Jobs that launched on this host from another.", "hosts", "host", "contacts"},
    {"host_troubled_contacts", "Those of them that had trouble.", "hosts", "host", "troubled"},
    {"host_lossy_contacts", "Others of them that lost packets.", "hosts", "host", "lossy"},
    {"host_troubled_users", "Users who had trouble with this host.", "hosts", "host", "users"},
    {"pe_jobs", "Jobs in this parallel environment.", "pes", "pe", "jobs"},
    {"pe_troubled_jobs", "Those of them that had trouble with a host or the network.", "pes", "pe",
     "troubled"},
    {"pe_failed_jobs", "Those of them that failed.", "pes", "pe", "failed"},
    {"user_jobs", "Jobs of this user.", "users", "user", "jobs"},
    {"user_troubled_jobs", "Those of them that had trouble with a host or the network.", "users",
     "user", "troubled"},
    {"user_failed_jobs", "Those of them that failed.", "users", "user", "failed"},
};

static void add_head(const char *name, const char *help, struct buf *out)
{
    buf_printf(out, "# HELP qtether_%s %s\n# TYPE qtether_%s gauge\n", name, help, name);
}

static void add_label(const char *label, const char *value, struct buf *out)
{
    buf_printf(out, "%s=\"", label);
    for (; *value; value++) {
        if (*value == '\n')
            buf_printf(out, "\\n");
        else
            buf_printf(out, "%s%c", strchr("\\\"", *value) ? "\\" : "", *value);
    }
    buf_printf(out, "\"");
}

static void add_sample(const char *name, const char *label, const char *value, uint64_t count,
                       struct buf *out)
{
    buf_printf(out, "qtether_%s{", name);
    add_label(label, value, out);
    buf_printf(out, "} %" PRIu64 "\n", count);
}

static void add_pattern(const json_t *pattern, struct buf *out)
{
    add_head("pattern", "What the trouble points at.", out);
    buf_printf(out, "qtether_pattern{");
    add_label("kind", json_get_text(pattern, "kind"), out);
    buf_printf(out, ",");
    add_label("host", json_get_text(pattern, "host"), out);
    buf_printf(out, "} 1\n");
}

void metrics_write(const struct why_answer *a, struct buf *out)
{
    const struct syslog_counts *lines = &a->found.lines;

    add_head("jobs", "Jobs, by how they ended.", out);
    for (enum verdict v = 0; v < VERDICTS; v++)
        if (v != VERDICT_WAITING && v != VERDICT_RUNNING)
            add_sample("jobs", "verdict", verdict_name(v),
                       json_get_count(json_object_get(a->rates, "verdicts"), verdict_name(v)), out);
    for (const struct metric *m = metrics; m < metrics + COUNT_OF(metrics); m++) {
        const json_t *rows = json_object_get(a->rates, m->list);

        add_head(m->name, m->help, out);
        for (size_t i = 0; i < json_array_size(rows); i++)
            add_sample(m->name, m->label, json_get_text(json_array_get(rows, i), m->label),
                       json_get_count(json_array_get(rows, i), m->key), out);
    }
    add_pattern(a->pattern, out);
    add_head("log_lines", "Lines of the site's logs, by what became of them.", out);
    add_sample("log_lines", "kind", "used", lines->used, out);
    add_sample("log_lines", "kind", "foreign", lines->foreign, out);
    add_sample("log_lines", "kind", "damaged", lines->damaged, out);
}
