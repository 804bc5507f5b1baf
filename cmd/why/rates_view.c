#include "cmd/why/rates_view.h"

#include <inttypes.h>
#include <string.h>

/* A column is a key of the row, or PART/WHOLE. A WHOLE that the row lacks is the site's. */
static const struct rates_way {
    const char *list, *title, *headings;
    const char *columns[8];
} ways[RATES_WAYS] = {
    {"causes",
     "Rates by cause",
     "CAUSE|JOBS|OF ALL|CONTACTS",
     {"code", "jobs", "jobs/", "contacts"}},
    {"hosts",
     "Rates by host",
     "HOST|CONTACTS|TROUBLED|RATE|USERS|LOST PACKETS",
     {"host", "contacts", "troubled", "troubled/contacts", "users", "lossy/contacts"}},
    {"pairs",
     "Rates by pair of hosts",
     "FROM|HOST|CONTACTS|TROUBLED|RATE|USERS|LOST PACKETS",
     {"from", "host", "contacts", "troubled", "troubled/contacts", "users", "lossy/contacts"}},
    {"pes",
     "Rates by parallel environment",
     "PE|JOBS|TROUBLED|RATE|FAILED|RATE",
     {"pe", "jobs", "troubled", "troubled/jobs", "failed", "failed/jobs"}},
    {"users",
     "Rates by user",
     "USER|JOBS|TROUBLED|RATE|FAILED|RATE",
     {"user", "jobs", "troubled", "troubled/jobs", "failed", "failed/jobs"}},
};

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)MAX(whole, 1);
}

static void add_cell(struct table *t, const json_t *rates, const json_t *row, const char *column)
{
    const char *slash = strchr(column, '/');
    char key[32];

    snprintf(key, sizeof key, "%.*s", (int)strcspn(column, "/"), column);

    uint64_t whole = !slash     ? 0
                     : slash[1] ? json_get_count(row, slash + 1)
                                : json_get_count(rates, key);
    if (whole)
        table_cell(t, "%.1f%%", percent(json_get_count(row, key), whole));
    else if (!slash && json_is_integer(json_object_get(row, key)))
        table_count(t, json_get_count(row, key));
    else
        table_text(t, json_get_text(row, key));
}

size_t rates_view_table(const json_t *rates, enum rates_by by, size_t limit, struct table *t)
{
    const json_t *list = json_object_get(rates, ways[by].list);
    size_t shown = MIN(limit, json_array_size(list));

    table_init(t, ways[by].headings);
    for (size_t i = 0; i < shown; i++)
        for (const char *const *column = ways[by].columns; *column; column++)
            add_cell(t, rates, json_array_get(list, i), *column);
    return json_array_size(list) - shown;
}

const char *rates_view_title(enum rates_by by)
{
    return ways[by].title;
}

static void add_lines(const struct syslog_counts *c, struct buf *out)
{
    buf_printf(out, "Lines: %" PRIu64 " used; skipped %" PRIu64 " foreign and %" PRIu64 " damaged",
               c->used, c->foreign, c->damaged);
    if (c->early)
        buf_printf(out, ", and %" PRIu64 " from before --since", c->early);
    buf_printf(out, "\n");
    if (c->claimed)
        buf_printf(out,
                   "The log does not vouch for the sender of %" PRIu64 " of them, so one user may "
                   "have posed as several.\n",
                   c->claimed);
}

void rates_view_summary(const struct why_answer *a, struct buf *out)
{
    json_t *verdicts = json_object_get(a->rates, "verdicts");
    uint64_t jobs = json_get_count(a->rates, "jobs");
    uint64_t troubled = json_get_count(a->rates, "troubled");
    uint64_t failed = json_get_count(a->rates, "failed");

    buf_printf(out,
               "%" PRIu64 " jobs: %" PRIu64 " (%.1f%%) had trouble with a host or the network, and "
               "%" PRIu64 " (%.1f%%) failed\n",
               jobs, troubled, percent(troubled, jobs), failed, percent(failed, jobs));
    for (void *at = json_object_iter(verdicts); at; at = json_object_iter_next(verdicts, at))
        buf_printf(out, "%s%" PRIu64 " %s%s", at == json_object_iter(verdicts) ? "Verdicts: " : "",
                   json_get_count(verdicts, json_object_iter_key(at)), json_object_iter_key(at),
                   json_object_iter_next(verdicts, at) ? ", " : "\n");
    add_lines(&a->found.lines, out);
    if (json_get_count(a->rates, "uncounted"))
        buf_printf(out, "%" PRIu64 " contacts were of too many different hosts to be counted.\n",
                   json_get_count(a->rates, "uncounted"));
}
