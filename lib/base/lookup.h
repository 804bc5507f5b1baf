/* Finding a program as execvp() would. It may block. */
#pragma once

/* Looks for NAME in SEARCH_PATH, which may be NULL, unless it holds a '/'. Returns a path for the
 * caller to free, or NULL with errno. */
char *lookup_program(const char *name, const char *search_path);
