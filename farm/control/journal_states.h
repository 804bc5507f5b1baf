/* What a journal alone tells of each task, for when no farm runs on it. Reading blocks. */
#pragma once

#include <stdio.h>

#include "farm/control/state_list.h"

struct journal_states {
    struct task_view view;
    bool has_ended; /* its last run, with this: */
    int status;

    /* The rest is private. */
    uint64_t most_ids;
    struct buf tasks, names;
    json_t *ids_by_name;
};

/* S must not be moved. Free it either way. */
int journal_states_read(struct journal_states *s, FILE *file, struct error *err);

/* Accepts a zeroed one. */
void journal_states_free(struct journal_states *s);
