/* Our stdin or a file, read off the loop and only when asked. Stdin is shared with other processes,
 * so it is not made non-blocking.
 *
 * While no thread can be had, a pipe, socket or terminal is read when it has something. A file
 * waits some seconds for a thread, and then fails with EAGAIN. */
#pragma once

#include "lib/util/loop.h"

struct reader;

/* GOT has one read's worth. A LEN of 0 is the end, or with ERRNUM a failure. It may ask for more,
 * but not destroy the reader. FD is borrowed. Call this before the loop runs. */
struct reader *reader_create(struct loop *loop, int fd,
                             void (*got)(void *arg, const char *data, size_t len, int errnum),
                             void *arg);

/* Accepts NULL. */
void reader_destroy(struct reader *r);

/* Does nothing while an earlier request is open, or after the end. */
void reader_ask(struct reader *r, size_t max);
