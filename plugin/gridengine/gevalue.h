/* The values inside Grid Engine's objects and requests: lists, overrides, times and sizes. */
#pragma once

#include <stdbool.h>

#include "lib/util/strv.h"

/* Whether VALUE is NULL, empty or NONE in any letter case. */
bool gevalue_is_none(const char *value);

bool gevalue_is_true(const char *value);

/* Appends the members of a list separated by commas or white space. NONE has none. */
void gevalue_list(const char *value, struct strv *members);

bool gevalue_list_has(const char *value, const char *member);

/* A time ("1:30:00", ":90:", "600") in seconds, a size ("2G", ".5m") in bytes, or a number.
 * INFINITY is HUGE_VAL. Returns false for anything else. */
bool gevalue_number(const char *text, double *value);

/* A queue's attribute, such as "12,[@big=36],[n7=2]". A zeroed one is empty. */
struct geoverrides {
    struct strv where;  /* "" for the default, which is first; then hosts and @groups */
    struct strv values; /* the value for each */
};

/* Returns false if the brackets do not match. Free O either way. */
bool geoverrides_parse(struct geoverrides *o, const char *value);

/* The value on HOST: its own override, or that of a group which holds it, or the default. A host
 * in two such groups gets the default, as it does from Grid Engine. */
const char *geoverrides_for(const struct geoverrides *o, const char *host,
                            bool (*in_group)(const void *arg, const char *group, const char *host),
                            const void *arg);

void geoverrides_free(struct geoverrides *o);
