#include "cmd/why/usage_view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/util/buf.h"
#include "lib/util/text.h"

static void add_asked(const json_t *group, struct buf *out)
{
    const json_t *asked = json_object_get(group, "asked");
    uint64_t ranks = json_get_count(asked, "ranks");
    uint64_t cpus = json_get_count(asked, "cpus");
    uint64_t gpus = json_get_count(asked, "gpus");

    if (json_object_get(asked, "varies"))
        buf_printf(out, "up to ");
    if (ranks)
        buf_printf(out, "%" PRIu64 " rank%s of ", ranks, ranks == 1 ? "" : "s");
    buf_printf(out, "%" PRIu64 " CPU%s", cpus, cpus == 1 ? "" : "s");
    if (gpus)
        buf_printf(out, ", %" PRIu64 " GPU%s", gpus, gpus == 1 ? "" : "s");
    if (json_get_count(asked, "memory"))
        buf_printf(out, ", %s", amount_of_bytes(json_get_count(asked, "memory")).s);
    if (json_get_count(asked, "limit_ms"))
        buf_printf(out, ", %s", amount_of_us(json_get_count(asked, "limit_ms") * 1000).s);
}

static void add_row(const json_t *group, struct table *t)
{
    uint64_t attempts = json_get_count(group, "attempts");
    uint64_t slot_ms = json_get_count(group, "slot_ms");
    struct buf asked = {0};

    add_asked(group, &asked);
    table_text(t, json_get_text(group, "like"));
    table_count(t, attempts);
    table_text(t, buf_str(&asked));
    table_text(t, amount_of_us(json_get_count(group, "run_ms") * 1000 / MAX(attempts, 1)).s);
    table_text(t, amount_of_us(json_get_count(group, "longest_ms") * 1000).s);
    table_text(t, amount_of_us(json_get_count(group, "cpu_ms") * 1000).s);
    if (slot_ms)
        table_cell(t, "%.0f%%", 100 * (double)json_get_count(group, "cpu_ms") / (double)slot_ms);
    else
        table_text(t, "");
    table_cell(t, "%s%s", amount_of_bytes(json_get_count(group, "peak_bytes")).s,
               json_object_get(group, "peak_is_partial") ? "+" : "");
    buf_free(&asked);
}

void usage_view_table(const json_t *farm, size_t rows, struct table *t)
{
    const json_t *groups = json_object_get(farm, "usage");

    table_init(t, "TASKS|ATTEMPTS|ASKED FOR|MEAN|LONGEST|CPU TIME|CPU USE|PEAK MEMORY");
    for (size_t i = 0; i < MIN(json_array_size(groups), rows); i++)
        add_row(json_array_get(groups, i), t);
}

static void add_suggestions(const json_t *group, struct buf *out)
{
    json_t *suggested = json_object_get(group, "suggested");

    for (void *at = json_object_iter(suggested); at; at = json_object_iter_next(suggested, at)) {
        const json_t *one = json_object_iter_value(at);
        char *value = xcheck(json_dumps(json_object_get(one, "value"), JSON_ENCODE_ANY));
        size_t start = out->len;

        buf_printf(out, "  %s", json_get_text(group, "like"));
        if (!json_object_get(group, "like")) {
            buf_printf(out, "tasks of ");
            add_asked(group, out);
        }
        buf_printf(out, ": try \"%s\": %s (observed: %s)", json_object_iter_key(at), value,
                   json_get_text(one, "because"));
        text_make_printable(out->data + start, out->len - start);
        buf_printf(out, "\n");
        free(value);
    }
}

static void add_all_suggestions(const json_t *groups, size_t rows, struct buf *out)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(groups); i++) {
        if (!json_object_get(json_array_get(groups, i), "suggested"))
            continue;
        if (!count)
            buf_printf(out,
                       "%sSuggested requests. They are guesses, for tasks like those recorded:\n",
                       out->len ? "\n" : "");
        if (count++ < rows)
            add_suggestions(json_array_get(groups, i), out);
    }
    if (count > rows)
        buf_printf(out, "  ... and more, which --json gives\n");
}

void usage_view_remarks(const json_t *farm, size_t rows, struct buf *out)
{
    const json_t *groups = json_object_get(farm, "usage");
    bool is_partial = false;

    for (size_t i = 0; i < MIN(json_array_size(groups), rows); i++)
        is_partial |= json_object_get(json_array_get(groups, i), "peak_is_partial") != NULL;
    if (json_array_size(groups) > rows)
        buf_printf(out, "... and more, which --json gives\n");
    if (json_get_count(farm, "usage_left_out"))
        buf_printf(out, "%" PRIu64 " attempts are left out, since there are too many kinds\n",
                   json_get_count(farm, "usage_left_out"));
    if (is_partial)
        buf_printf(out, "+ is the largest single process. The sum is measured for tasks that "
                        "state their memory.\n");
    add_all_suggestions(groups, rows, out);
}
