/* A task as a line of a .jsonl file states it, or as it was added to a running farm. */
#pragma once

#include "farm/controller/farm_options.h"
#include "lib/util/json.h"

enum {
    TASK_NAME_MAX = 255
};

/* What few tasks have. Each may be empty or NULL. */
struct task_extras {
    struct buf argv, variables; /* words, each with its NUL */
    char *cwd, *output, *error;
};

struct stated_task {
    struct task_shape shape; /* with the farm's defaults */
    uint64_t line;           /* 0 if it was added */
    uint64_t hash;           /* of what makes it the same work in another run */
    unsigned retries;
    int priority;
    const char *name;           /* or "" */
    const char *after;          /* names, each with its NUL, and then an empty one */
    struct task_extras *extras; /* or NULL */
    bool reserves;              /* it takes its slots from the job's leader */

    /* For task_graph.c. */
    unsigned char visit;
    uint32_t id, turn, unmet, released_by, first_edge;

    char command[]; /* for the shell; or the words of EXTRAS, quoted for show */
};

/* NULL with an ERR that names the key. */
struct stated_task *stated_task_read(const json_t *object, const struct farm_options *o,
                                     struct error *err);

/* The same from a line of JSON. */
struct stated_task *stated_task_parse(const char *line, const struct farm_options *o,
                                      struct error *err);

/* Accepts NULL. */
void stated_task_free(struct stated_task *s);
