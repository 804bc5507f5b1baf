/* A SPAWN call, put together from what a rank has asked through any interface. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"
#include "lib/wire/step_msg.h"

/* A zeroed one has no program. */
struct spawn_call {
    struct spawn_call_program *programs;
    qt_spawned *views;
    unsigned count;
    struct buf preput;
    bool invalid;
};

void spawn_call_next_program(struct spawn_call *s);

/* These four are about the latest program. Of MPI's hints, "wdir" and "host" are followed. */
void spawn_call_set_ranks(struct spawn_call *s, unsigned ranks);
void spawn_call_add_word(struct spawn_call *s, const char *word);
void spawn_call_add_variable(struct spawn_call *s, const char *assignment);
void spawn_call_hint(struct spawn_call *s, const char *key, const char *value);

void spawn_call_preput(struct spawn_call *s, const char *key, const char *value);

/* Whether the calls came in order and kept to the limits of step_msg.x. */
bool spawn_call_is_valid(const struct spawn_call *s);

/* The result borrows from S. */
qt_call spawn_call_get(struct spawn_call *s);

void spawn_call_free(struct spawn_call *s);
