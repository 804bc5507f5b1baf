/* Finding a program as execvp() would. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Sets PATH to the next place for NAME in the search path *REST, and moves that on. An empty entry
 * gives NAME itself, and a place that is too long is passed over. Returns false after the last. */
bool lookup_next(const char **rest, const char *name, char path[PATH_MAX]);

/* Sets PATH to the first executable file for NAME in SEARCH_PATH, or to NAME if that holds a '/'.
 * Returns 0 or an errno. It may block, and allocates nothing. */
int lookup_find(const char *name, const char *search_path, char path[PATH_MAX]);

/* Looks for NAME in SEARCH_PATH, which may be NULL, unless it holds a '/'. Returns a path for the
 * caller to free, or NULL with errno. It may block. */
char *lookup_program(const char *name, const char *search_path);

/* Whether a program NAME is in the same directory as PATH, past any links. It may block. */
bool lookup_beside(const char *path, const char *name);
