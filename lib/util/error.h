/* A local failure: the lowest layer records it, callers add what they were doing, and the top
 * prints it once. A failure that concerns a host of the job is a struct report instead. */
#pragma once

#include "lib/util/mem.h"

enum {
    EXIT_USAGE = 2,
    EXIT_QTETHER = 125, /* qtether's own failure */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
    EXIT_SHIM = 255, /* qtether's own failure in a launch shim, as with ssh */
};

struct error {
    int errnum; /* 0 where no system call failed */
    char text[1024];
};

/* Each returns -1. error_sys() appends ": " and the text of ERRNUM. */
int error_set(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
int error_sys(struct error *err, int errnum, const char *fmt, ...) PRINTF_LIKE(3, 4);
int error_prefix(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Writes "qtether: TEXT" to stderr. */
void error_print(const struct error *err);
