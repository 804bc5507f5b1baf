/* Plain descriptors and files. Everything here may block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

/* Writes all of DATA, also to a non-blocking descriptor. Returns 0, or -1 with errno. */
int io_write_all(int fd, const void *data, size_t len);

/* One read of at most MAX bytes onto the end of IN. Returns as read() does. */
ssize_t io_read_some(int fd, struct buf *in, size_t max);

/* Copies up to the end of FROM, or until MOST bytes or more have passed. Returns how many, or -1
 * with errno. */
int64_t io_copy(int from, int to, uint64_t most);

/* Refuses a FIFO or a device, which anybody can leave in a shared directory and which may never
 * answer. /dev/null and our own descriptors, as in /dev/stdin and /dev/fd/63, are accepted. */
int io_open_to_read(const char *path, struct error *err);

/* Opens PATH in that way and appends it to OUT. A file of more than MAX bytes is an error. */
int io_read_file(const char *path, size_t max, struct buf *out, struct error *err);

/* Appends the LAST bytes of the file FD, or all of a shorter one. */
void io_read_tail(int fd, size_t last, struct buf *out);

/* open() with O_CREAT and O_CLOEXEC added, which makes the file's directory if that is missing.
 * Sets *MADE, unless it is NULL, to the number of directories that were. */
int io_create(const char *path, int flags, unsigned *made);

/* TMPDIR if that is an absolute path, else /tmp. */
NEVER_NULL const char *io_temp_directory(void);

/* A file there that has no name. */
int io_scratch_file(struct error *err);

bool io_same_file(int a, int b);

/* Has what was written to FD passed on, as a close would, and with DURABLE forced to the disk. A
 * failed write may show only here. Returns 0, or -1 with errno. */
int io_settle(int fd, bool durable);

void io_set_nonblocking(int fd);

bool io_stdin_is_null(void);

/* Whether FD is on a file system or a disk, where poll() cannot tell if a call would wait. */
bool io_is_file(int fd);

/* Ours. Not while another thread may create a file. */
mode_t io_umask(void);

/* Closes *FD unless it is -1, and sets it to -1. */
void io_close(int *fd);

/* Closes every descriptor from FIRST up. Safe between fork and exec. */
void io_close_from(int first);

/* Opens /dev/null on any of 0, 1 and 2 that is closed, so that no socket lands there. */
void io_reserve_stdio(void);

/* Puts /dev/null in place of FD, or of stdout and stderr. Another thread never finds them free. */
void io_let_go_of(int fd);
void io_let_go_of_output(void);
