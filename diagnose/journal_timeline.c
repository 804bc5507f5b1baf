#include "diagnose/journal_timeline.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/buf.h"
#include "lib/util/hashmap.h"
#include "lib/util/text.h"

enum {
    COLUMNS = 400,
    HOST_ROWS = 256,
    MARKS_MAX = 4000,
    LINKS_MAX = 500 /* of the critical path, among merged attempts */
};

struct timeline_mark {
    uint64_t id, from_ms, to_ms, slots;
    enum task_outcome outcome;
    char *name;
};

struct timeline_row {
    char *host; /* NULL for the path, and for the remaining hosts */
    struct buf marks;
    double slot_ms[COLUMNS];
    uint8_t ends[COLUMNS];
};

struct journal_timeline {
    struct timeline_row *rows[HOST_ROWS + 1], path;
    size_t row_count;
    struct hashmap by_host;
    uint64_t column_ms, last_ms;
    uint64_t marks, links;
};

_Static_assert(OUTCOMES < 8, "a byte has a bit for each outcome, and one for having none");

struct journal_timeline *journal_timeline_new(void)
{
    struct journal_timeline *t = xcalloc(1, sizeof *t);

    t->column_ms = 1;
    return t;
}

static bool is_merged(const struct journal_timeline *t)
{
    return t->marks > MARKS_MAX;
}

static struct timeline_mark *marks_of(const struct timeline_row *row, size_t *count)
{
    *count = row->marks.len / sizeof(struct timeline_mark);
    return (struct timeline_mark *)row->marks.data;
}

static void drop_marks(struct timeline_row *row)
{
    size_t count;
    struct timeline_mark *marks = marks_of(row, &count);

    for (size_t i = 0; i < count; i++)
        free(marks[i].name);
    buf_free(&row->marks);
}

static void add_mark(struct timeline_row *row, const struct journal_attempt *a, uint64_t slots)
{
    buf_add(
        &row->marks,
        &(struct timeline_mark){a->id, a->from_ms, a->to_ms, slots, a->outcome, xstrdup(a->name)},
        sizeof(struct timeline_mark));
}

static void pair_columns(struct timeline_row *row)
{
    for (size_t i = 0; i < COLUMNS; i++) {
        row->slot_ms[i] = i < COLUMNS / 2 ? row->slot_ms[2 * i] + row->slot_ms[2 * i + 1] : 0;
        row->ends[i] = i < COLUMNS / 2 ? row->ends[2 * i] | row->ends[2 * i + 1] : 0;
    }
}

static void add_to_columns(struct journal_timeline *t, struct timeline_row *row,
                           const struct journal_attempt *a, uint64_t slots)
{
    t->last_ms = MAX(t->last_ms, a->to_ms);
    for (; t->last_ms / t->column_ms >= COLUMNS; t->column_ms *= 2) {
        for (size_t i = 0; i < t->row_count; i++)
            pair_columns(t->rows[i]);
        pair_columns(&t->path);
    }
    for (uint64_t at = a->from_ms, next; at < a->to_ms; at = next) {
        next = MIN((at / t->column_ms + 1) * t->column_ms, a->to_ms);
        row->slot_ms[at / t->column_ms] += (double)(next - at) * (double)slots;
    }
    row->ends[a->to_ms / t->column_ms] |= (uint8_t)(1u << a->outcome);
}

static struct timeline_row *row_of(struct journal_timeline *t, const char *host)
{
    struct hash_key key = HASH_KEY(text_hash(host));
    struct timeline_row *row = hashmap_get(&t->by_host, key);

    if (row || t->row_count > HOST_ROWS)
        return row ? row : t->rows[HOST_ROWS];
    row = xcalloc(1, sizeof *row);
    row->host = t->row_count < HOST_ROWS ? xstrdup(host) : NULL;
    t->rows[t->row_count++] = row;
    hashmap_put(&t->by_host, key, row);
    return row;
}

static void take_on(struct journal_timeline *t, const struct journal_attempt *a, const char *host,
                    uint64_t ranks)
{
    struct timeline_row *row = row_of(t, host);

    add_to_columns(t, row, a, ranks * a->cpus);
    if (++t->marks <= MARKS_MAX)
        add_mark(row, a, ranks * a->cpus);
    for (size_t i = 0; t->marks == MARKS_MAX + 1 && i < t->row_count; i++)
        drop_marks(t->rows[i]);
}

void journal_timeline_take(struct journal_timeline *t, const struct journal_attempt *a)
{
    json_t *hosts = json_object_get(a->record, "hosts");

    for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
        take_on(t, a, json_object_iter_key(at), json_get_count(hosts, json_object_iter_key(at)));
    if (!json_object_size(hosts) && *a->host)
        take_on(t, a, a->host, a->ranks);
}

void journal_timeline_take_critical(struct journal_timeline *t, const struct journal_attempt *a)
{
    add_to_columns(t, &t->path, a, 1);
    if (++t->links <= (is_merged(t) ? LINKS_MAX : MARKS_MAX)) {
        add_mark(&t->path, a, 0);
        if (is_merged(t) && *a->host)
            add_mark(row_of(t, a->host), a, 0);
        return;
    }
    drop_marks(&t->path);
    for (size_t i = 0; is_merged(t) && t->links == LINKS_MAX + 1 && i < t->row_count; i++)
        drop_marks(t->rows[i]);
}

static int by_start(const void *a, const void *b)
{
    const struct timeline_mark *x = a;
    const struct timeline_mark *y = b;

    if (x->from_ms != y->from_ms)
        return x->from_ms < y->from_ms ? -1 : 1;
    return x->to_ms < y->to_ms ? -1 : x->to_ms > y->to_ms;
}

/* The mark's place on the path from 1, or 0. An earlier attempt of the task has none. */
static uint64_t link_number(const struct journal_timeline *t, const struct timeline_mark *m)
{
    size_t count;
    const struct timeline_mark *links = marks_of(&t->path, &count);

    for (size_t i = 0; i < count; i++)
        if (links[i].id == m->id && links[i].to_ms == m->to_ms)
            return i + 1;
    return 0;
}

static json_t *mark_json(const struct journal_timeline *t, const struct timeline_mark *m,
                         size_t lane)
{
    json_t *json = xcheck(json_object());

    json_put_count(json, "id", m->id);
    json_put_text(json, "name", m->name);
    json_put_count(json, "outcome", m->outcome);
    json_put_count(json, "from_ms", m->from_ms);
    json_put_count(json, "to_ms", m->to_ms);
    json_put_count(json, "slots", m->slots);
    json_put_count(json, "lane", lane);
    json_put_count(json, "link", link_number(t, m));
    return json;
}

static void put_marks(const struct journal_timeline *t, struct timeline_row *row, json_t *json)
{
    size_t count;
    struct timeline_mark *marks = marks_of(row, &count);
    uint64_t *free_at = xcalloc(count + 1, sizeof *free_at);
    json_t *list = xcheck(json_array());
    bool has_lanes = row != &t->path && !is_merged(t);
    size_t lanes = 1;

    if (count && has_lanes)
        qsort(marks, count, sizeof *marks, by_start);
    for (size_t i = 0; i < count; i++) {
        size_t lane = 0;

        while (has_lanes && free_at[lane] > marks[i].from_ms)
            lane++;
        free_at[lane] = marks[i].to_ms;
        lanes = MAX(lanes, lane + 1);
        json_array_append_new(list, mark_json(t, &marks[i], lane));
    }
    json_put_count(json, "lanes", lanes);
    json_object_set_new(json, "marks", list);
    free(free_at);
}

static void put_columns(const struct journal_timeline *t, const struct timeline_row *row,
                        json_t *json)
{
    json_t *busy = xcheck(json_array());
    json_t *ends = xcheck(json_array());

    for (size_t i = 0; i <= t->last_ms / t->column_ms; i++) {
        json_array_append_new(busy, json_real(row->slot_ms[i] / (double)t->column_ms));
        json_array_append_new(ends, json_integer(row->ends[i]));
    }
    json_object_set_new(json, "busy", busy);
    json_object_set_new(json, "ends", ends);
}

static json_t *row_json(const struct journal_timeline *t, struct timeline_row *row)
{
    json_t *json = xcheck(json_object());

    json_put_text(json, "host", row->host);
    put_marks(t, row, json);
    if (is_merged(t))
        put_columns(t, row, json);
    return json;
}

static int by_host(const void *a, const void *b)
{
    return strverscmp((*(struct timeline_row *const *)a)->host,
                      (*(struct timeline_row *const *)b)->host);
}

static json_t *timeline_json(struct journal_timeline *t)
{
    json_t *json = xcheck(json_object());
    json_t *hosts = xcheck(json_array());

    qsort(t->rows, MIN(t->row_count, HOST_ROWS), sizeof(struct timeline_row *), by_host);
    for (size_t i = 0; i < t->row_count; i++)
        json_array_append_new(hosts, row_json(t, t->rows[i]));
    json_object_set_new(json, "hosts", hosts);
    if (t->links)
        json_object_set_new(json, "path", row_json(t, &t->path));
    if (is_merged(t))
        json_put_count(json, "column_ms", t->column_ms);
    return json;
}

json_t *journal_timeline_finish(struct journal_timeline *t)
{
    json_t *json = t->row_count ? timeline_json(t) : NULL;

    for (size_t i = 0; i < t->row_count; i++) {
        drop_marks(t->rows[i]);
        free(t->rows[i]->host);
        free(t->rows[i]);
    }
    drop_marks(&t->path);
    hashmap_free(&t->by_host);
    free(t);
    return json;
}
