/* Our stdin or a file, read on an io_thread and only when asked. Stdin is shared with other
 * processes, so it is not made non-blocking.
 *
 * While no thread can be had, a pipe, socket or terminal is read when it has something. A file
 * waits some seconds for a thread, and then fails with EAGAIN. */
#pragma once

#include "lib/util/io_thread.h"

struct reader;

/* One read's worth. A LEN of 0 is the end, or with ERRNUM a failure. It may ask for more, but not
 * destroy the reader. A stdin that is not open for reading, as under nohup, is empty. */
typedef void reader_callback(void *arg, const char *data, size_t len, int errnum);

/* FD is borrowed. Call these before the loop runs. With the second, the caller flushes and serves
 * reader_thread(). */
struct reader *reader_create(struct loop *loop, int fd, reader_callback *got, void *arg);
struct reader *reader_create_polled(int fd, reader_callback *got, void *arg);
struct io_thread *reader_thread(const struct reader *r);

/* Accepts NULL. */
void reader_destroy(struct reader *r);

/* Does nothing while an earlier request is open, or after the end. */
void reader_ask(struct reader *r, size_t max);
