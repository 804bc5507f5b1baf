#include "diagnose/tally.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostrange.h"

static const struct tally_way {
    const char *list; /* in the JSON */
    const char *title;
    const char *keys[3];
    const char *headings;
    const char *others; /* the list of what a row's events had in the key OTHER */
    const char *other;
} ways[TALLY_WAYS] = {
#define COUNTS "|FAILURES|RETRIES|JOBS|RETRANSMITS|RTT|MAX RTT|"
    {"causes", "By cause", {"code"}, "CAUSE" COUNTS "HOSTS", "hosts", "host"},
    {"hosts", "By host", {"host"}, "HOST" COUNTS "CAUSES", "codes", "code"},
    {"pairs", "By pair of hosts", {"from", "host"}, "FROM|HOST" COUNTS "CAUSES", "codes", "code"},
};

struct tally_row {
    const json_t *first; /* event */
    const struct job_report *last_job_report;
    uint64_t failures, retries, jobs, retransmits;
    uint64_t *rtts;
    size_t rtt_count;
    json_t *others; /* as keys */
    size_t arrival;
};

struct tally_rows {
    struct tally_row *at;
    size_t count;
    json_t *index;
};

static struct tally_row *row_for(struct tally_rows *rows, const struct tally_way *way,
                                 const json_t *line)
{
    struct buf key = {0};

    for (const char *const *name = way->keys; *name; name++)
        buf_printf(&key, "%s\n", json_get_text(line, *name));
    if (!json_object_get(rows->index, buf_str(&key))) {
        json_put_count(rows->index, key.data, rows->count);
        rows->at = xreallocarray(rows->at, rows->count + 1, sizeof *rows->at);
        rows->at[rows->count] = (struct tally_row){
            .first = line, .others = xcheck(json_object()), .arrival = rows->count};
        rows->count++;
    }
    struct tally_row *row = &rows->at[json_get_count(rows->index, key.data)];

    buf_free(&key);
    return row;
}

static void add(struct tally_row *row, const struct tally_way *way, const struct job_report *s,
                const struct event *e)
{
    uint64_t rtt = json_get_count(e->line, "rtt_us");

    row->failures += event_is_failure(e);
    row->retries += event_is_retry(e);
    row->jobs += row->last_job_report != s;
    row->last_job_report = s;
    /* Not a sum: a failure repeats the figure of its last retry. */
    row->retransmits = MAX(row->retransmits, json_get_count(e->line, "retransmits"));
    json_object_set_new(row->others, json_get_text(e->line, way->other), json_true());
    if (rtt) {
        row->rtts = xreallocarray(row->rtts, row->rtt_count + 1, sizeof *row->rtts);
        row->rtts[row->rtt_count++] = rtt;
    }
}

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int rising(const void *a, const void *b)
{
    return order(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int worst_first(const void *left, const void *right)
{
    const struct tally_row *a = left;
    const struct tally_row *b = right;
    int result = order(b->jobs, a->jobs);

    if (!result)
        result = order(b->failures, a->failures);
    if (!result)
        result = order(b->retries, a->retries);
    return result ? result : order(a->arrival, b->arrival);
}

/* Also frees what ROW holds. */
static json_t *finish_row(struct tally_row *row, const struct tally_way *way)
{
    json_t *out = xcheck(json_object());
    json_t *others = xcheck(json_array());

    for (const char *const *name = way->keys; *name; name++)
        json_put_text(out, *name, json_get_text(row->first, *name));
    json_put_count(out, "failures", row->failures);
    json_put_count(out, "retries", row->retries);
    json_put_count(out, "jobs", row->jobs);
    json_put_count(out, "retransmits_max", row->retransmits);
    if (row->rtts) {
        qsort(row->rtts, row->rtt_count, sizeof *row->rtts, rising);
        json_put_count(out, "rtt_median_us", row->rtts[(row->rtt_count - 1) / 2]);
        json_put_count(out, "rtt_max_us", row->rtts[row->rtt_count - 1]);
    }
    for (void *it = json_object_iter(row->others); it; it = json_object_iter_next(row->others, it))
        json_array_append_new(others, json_text(json_object_iter_key(it)));
    json_object_set_new(out, way->others, others);
    json_decref(row->others);
    free(row->rtts);
    return out;
}

static json_t *count_by(const struct eventlog_history *h, const struct tally_way *way)
{
    struct tally_rows rows = {.index = xcheck(json_object())};
    json_t *list = xcheck(json_array());

    for (size_t i = 0; i < h->count; i++) {
        const struct job_report *s = &h->jobs[i];

        for (const struct event *e = s->events; e < s->events + s->count; e++)
            if (event_is_failure(e) || event_is_retry(e))
                add(row_for(&rows, way, e->line), way, s, e);
    }
    if (rows.count)
        qsort(rows.at, rows.count, sizeof *rows.at, worst_first);
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(list, finish_row(&rows.at[i], way));
    json_decref(rows.index);
    free(rows.at);
    return list;
}

json_t *tally_create(const struct eventlog_history *h)
{
    json_t *tally = xcheck(json_object());

    for (const struct tally_way *way = ways; way < ways + TALLY_WAYS; way++)
        json_object_set_new(tally, way->list, count_by(h, way));
    return tally;
}

static void add_rtt(struct table *t, uint64_t us)
{
    table_text(t, us ? amount_of_us(us).s : "");
}

static void add_names(struct table *t, const json_t *list)
{
    size_t count = json_array_size(list);
    const char **names = xcalloc(count + 1, sizeof *names);
    struct buf range = {0};

    for (size_t i = 0; i < count; i++)
        names[i] = json_string_value(json_array_get(list, i));
    hostrange_compress(names, count, &range);
    table_text(t, buf_str(&range));
    buf_free(&range);
    free(names);
}

size_t tally_table(const json_t *tally, enum tally_by by, size_t limit, struct table *t)
{
    static const char *const counts[] = {"failures", "retries", "jobs", "retransmits_max"};
    const struct tally_way *way = &ways[by];
    const json_t *list = json_object_get(tally, way->list);
    size_t shown = MIN(limit, json_array_size(list));

    table_init(t, way->headings);
    for (size_t i = 0; i < shown; i++) {
        const json_t *row = json_array_get(list, i);

        for (const char *const *name = way->keys; *name; name++)
            table_text(t, json_get_text(row, *name));
        for (size_t c = 0; c < COUNT_OF(counts); c++)
            table_count(t, json_get_count(row, counts[c]));
        add_rtt(t, json_get_count(row, "rtt_median_us"));
        add_rtt(t, json_get_count(row, "rtt_max_us"));
        add_names(t, json_object_get(row, way->others));
    }
    return json_array_size(list) - shown;
}

const char *tally_title(enum tally_by by)
{
    return ways[by].title;
}
