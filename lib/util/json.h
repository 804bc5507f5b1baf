/* What we need of JSON beyond jansson. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/util/mem.h"

/* TEXT as a string. Each byte that is not UTF-8 becomes U+FFFD, where jansson would refuse all. */
NEVER_NULL json_t *json_text(const char *text);

/* A new object whose "event" is NAME. */
NEVER_NULL json_t *json_event(const char *name);

/* Sets KEY, unless TEXT is NULL or empty. */
void json_put_text(json_t *object, const char *key, const char *text);
void json_put_count(json_t *object, const char *key, uint64_t count);

/* "" or 0 where OBJECT is NULL, or KEY is missing, of another type or negative. */
NEVER_NULL const char *json_get_text(const json_t *object, const char *key);
uint64_t json_get_count(const json_t *object, const char *key);

/* Writes VALUE to stdout, indented, with a newline. */
void json_print(const json_t *value);
