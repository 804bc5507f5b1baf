/* The user's terminal, and the pseudo-terminal that stands in for it on another host. */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

/* That of stdin, or else of stdout. Zeros without a terminal. */
struct winsize terminal_size(void);

/* Makes keys such as Ctrl-C arrive as bytes, until terminal_restore() or our exit. With RAW_OUTPUT,
 * line ends are no longer turned either. Does nothing unless stdin is a terminal. */
void terminal_pass_keys(bool raw_output);
void terminal_restore(void);

/* Appends the modes of stdin as one word for terminal_set_modes(), or nothing if it has none. */
void terminal_format_modes(struct buf *out);
void terminal_set_modes(int fd, const char *modes);

/* Returns the end for a child, or -1. The caller closes MASTER, which is non-blocking, either way.
 */
int terminal_open(int *master, struct error *err);

void terminal_resize(int master, unsigned rows, unsigned columns);

/* The PREPARE of a spawn in its own session: stdin becomes the controlling terminal. */
int terminal_take(void *unused);
