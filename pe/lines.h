/* The lines of a scheduler's host list. A BOM, CRLF and a missing last newline change nothing. */
#pragma once

#include <stddef.h>

#include "lib/util/error.h"

#define LINE_BLANKS " \t\r"

enum {
    LINES_BYTES_MAX = 256 << 20
};

/* May change LINE, which is valid only during the call. Returns 0 or -1. */
typedef int line_taker(void *arg, char *line, struct error *err);

/* Gives TAKE each line, blank ones too. On failure ERR begins with PATH and the line's number. */
int lines_take(const char *text, size_t len, const char *path, line_taker *take, void *arg,
               struct error *err);
