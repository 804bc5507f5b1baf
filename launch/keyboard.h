/* What ssh's user types, and the size of the window, as step messages for a task on a terminal. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"

/* Zeroed, but for ESCAPE. */
struct keyboard {
    char escape; /* 0: none */
    bool sized, mid_line, escaped;
    size_t credit;      /* the task's, which the owner adds to */
    size_t outstanding; /* keys that may be read, or are in PARCELS */
    size_t taken;
    struct buf step_msgs;
};

/* Returns false if the user has asked to hang up. */
bool keyboard_type(struct keyboard *k, const char *keys, size_t len);

/* Takes the next input for the task that its credit allows, which lasts until the next call.
 * Its length is 0 if there is none. Clear SIZED to have the window's size sent again. */
struct buf keyboard_next(struct keyboard *k);

/* How many more keys may be read. */
size_t keyboard_allow(struct keyboard *k);
