/* An object as qconf prints and reads it: a key and its value on each line. Order and unknown keys
 * are kept, so an object can be edited and written back. A zeroed geobject is empty. */
#pragma once

#include "lib/util/strv.h"

struct geobject {
    struct strv keys;
    struct strv values;
};

/* Appends the lines of TEXT up to the first empty one, joining continued lines and skipping
 * comments. Returns the rest of TEXT, where the next object of `qconf -sq '*'` starts. */
const char *geobject_parse(struct geobject *o, const char *text);

/* The value, or NULL. It is valid until the key is next set. */
const char *geobject_get(const struct geobject *o, const char *key);

/* The value, or OTHERWISE. */
const char *geobject_get_or(const struct geobject *o, const char *key, const char *otherwise);

/* A new key goes last. A VALUE of NULL removes the key. */
void geobject_set(struct geobject *o, const char *key, const char *value);

void geobject_write(const struct geobject *o, struct buf *out);
void geobject_free(struct geobject *o);
