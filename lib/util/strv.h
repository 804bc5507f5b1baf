/* A list of owned strings, such as an argument list or an environment. A zeroed strv is empty;
 * once anything was added, V ends with NULL. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"

struct strv {
    char **v;
    size_t count;
};

void strv_add(struct strv *s, const char *word);
void strv_addf(struct strv *s, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* WORDS ends with NULL, or is NULL. */
void strv_add_all(struct strv *s, char *const *words);

/* Appends the words of TEXT, which runs of any of SEPARATORS divide. */
void strv_split(struct strv *s, const char *text, const char *separators);

bool strv_has(const struct strv *s, const char *word);

/* Sorts the words and drops repeats, after which strv_sorted_has() is a quicker strv_has(). */
void strv_sort(struct strv *s);
bool strv_sorted_has(const struct strv *s, const char *word);

/* Removes word number INDEX and closes the gap. */
void strv_remove(struct strv *s, size_t index);

/* For lists of NAME=VALUE. strv_get() returns the value or NULL; ENV may be NULL. */
const char *strv_get(char *const *env, const char *name);
void strv_set(struct strv *env, const char *name, const char *value);
void strv_unset(struct strv *env, const char *name);

/* The wire form: each word followed by a NUL. Unpacking appends, and always leaves V set. */
void strv_pack(char *const *words, struct buf *out);
void strv_unpack(struct strv *s, const char *data, size_t len);

void strv_free(struct strv *s);
