/* Finding a recent record in a journal without reading all of it. It blocks. */
#pragma once

#include <stdbool.h>

#include "lib/util/json.h"

/* The last whole record in FD that holds one of MARKS, which ends with NULL, and that WANTED,
 * unless it is NULL, accepts. NULL if there is none. */
json_t *journal_tail_find(int fd, const char *const *marks,
                          bool (*wanted)(const json_t *record, const void *arg), const void *arg);
