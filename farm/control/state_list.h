/* The states of a farm's tasks as a caller gets them, from the farm itself or from its journal. */
#pragma once

#include "farm/controller/farm_task.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* After those of enum task_outcome. */
enum listed_state {
    LISTED_RUNNING = OUTCOMES,
    LISTED_WAITING,
    LISTED_BLOCKED,
    LISTED_UNFINISHED, /* and no farm runs */
    LISTED_ABSENT
};

const char *listed_state_name(unsigned state);

struct task_row {
    unsigned state;
    const char *name, *host; /* either may be NULL */
};

struct task_view {
    struct task_row (*row)(const void *arg, uint64_t id);
    uint64_t (*find)(const void *arg, const char *name); /* 0 if no task has it */
    const void *arg;
    uint64_t last_id;
};

/* Appends a uint64_t to IDS for each of WORDS, an array of strings. Digits alone are an id. */
int state_list_resolve(const struct task_view *v, const json_t *words, struct buf *ids,
                       struct error *err);

/* REQUEST has "tasks", as WORDS above, or else means all after the id "from". The reply has
 * "counts" by state; "tasks", unless the request has "summary"; and "next", the "from" of the rest,
 * if there are too many for one. Returns NULL for an unknown task. */
json_t *state_list_reply(const struct task_view *v, const json_t *request, struct error *err);
