/* Prints the replies to a list or a wait as they come, however many tasks there are. */
#pragma once

#include <stdio.h>

#include "farm/control/state_list.h"

/* Set the first, and zero the rest. */
struct task_list_view {
    enum task_list_style {
        LIST_AS_TABLE,
        LIST_AS_STATES,
        LIST_AS_JSON,
        LIST_AS_NOTHING
    } style;
    uint64_t counts[LISTED_ABSENT];
    uint64_t rows;
    bool has_rows; /* were asked for */
};

void task_list_view_add(struct task_list_view *v, const json_t *reply);

/* LAST is the reply that was added last. */
void task_list_view_end(const struct task_list_view *v, const json_t *last);
void task_list_view_summarize(const struct task_list_view *v, const json_t *last, FILE *out);
