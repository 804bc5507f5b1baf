#include "cmd/task_list_view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/table.h"

enum {
    LIST_JSON_VERSION = 1
};

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

static void print_compact(const char *before, const json_t *value)
{
    char *text = xcheck(json_dumps(value, JSON_ENSURE_ASCII | JSON_ENCODE_ANY));

    printf("%s%s", before, text);
    free(text);
}

static void print_row(const struct task_list_view *v, const json_t *row)
{
    const char *state = json_get_text(row, "state");

    if (v->style == LIST_AS_TABLE && !v->rows)
        print_line("%-8s %-10s %-16s %s", "ID", "STATE", "HOST", "NAME");
    if (v->style == LIST_AS_TABLE)
        print_line("%-8" PRIu64 " %-10s %-16s %s", json_get_count(row, "id"), state,
                   or_dash(json_get_text(row, "host")), or_dash(json_get_text(row, "name")));
    else if (v->style == LIST_AS_STATES)
        print_line("%s", state);
    else if (v->style == LIST_AS_JSON)
        print_compact(v->rows ? ",\n    " : "\n    ", row);
}

void task_list_view_add(struct task_list_view *v, const json_t *reply)
{
    const json_t *rows = json_object_get(reply, "tasks");
    const json_t *counts = json_object_get(reply, "counts");

    if (v->style == LIST_AS_JSON && !v->has_rows)
        printf("{\n  \"version\": %d,\n%s", LIST_JSON_VERSION, rows ? "  \"tasks\": [" : "");
    v->has_rows |= rows != NULL;
    for (size_t i = 0; i < json_array_size(rows); i++, v->rows++)
        print_row(v, json_array_get(rows, i));
    for (unsigned state = 0; state < LISTED_ABSENT; state++)
        v->counts[state] += json_get_count(counts, listed_state_name(state));
}

void task_list_view_summarize(const struct task_list_view *v, const json_t *last, FILE *out)
{
    const char *farm = json_get_text(last, "farm");
    const char *between = "";

    for (unsigned state = 0; state < LISTED_ABSENT; state++) {
        if (v->counts[state]) {
            fprintf(out, "%s%" PRIu64 " %s", between, v->counts[state], listed_state_name(state));
            between = ", ";
        }
    }
    fprintf(out, "%s; the farm ", *between ? "" : "no task");
    if (!strcmp(farm, "ended"))
        fprintf(out, "has ended with status %" PRIu64 "\n", json_get_count(last, "status"));
    else if (!strcmp(farm, "killed"))
        fputs("was killed, or its host crashed\n", out);
    else
        fputs(strcmp(farm, "ending") ? "is running\n" : "is ending\n", out);
}

static void end_json(const struct task_list_view *v, const json_t *last)
{
    printf("%s  \"counts\": {", !v->has_rows ? "" : v->rows ? "\n  ],\n" : "],\n");
    for (unsigned state = 0; state < LISTED_ABSENT; state++)
        printf("%s\"%s\": %" PRIu64, state ? ", " : "", listed_state_name(state), v->counts[state]);
    print_compact("},\n  \"farm\": ", json_object_get(last, "farm") ?: json_null());
    if (json_object_get(last, "status"))
        printf(",\n  \"status\": %" PRIu64, json_get_count(last, "status"));
    puts("\n}");
}

void task_list_view_end(const struct task_list_view *v, const json_t *last)
{
    if (v->style == LIST_AS_TABLE)
        task_list_view_summarize(v, last, stdout);
    else if (v->style == LIST_AS_JSON)
        end_json(v, last);
}
