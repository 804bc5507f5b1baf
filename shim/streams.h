/* Our standard streams, for a poll loop. They are shared with other processes, so they cannot be
 * made non-blocking; a thread for input and one for output do the waiting instead. Each starts at
 * first need, with all signals blocked, and lasts as long as the process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/buf.h"

struct streams;

struct streams_news {
    size_t written;    /* bytes of output since the last call */
    bool output_idle;  /* nothing is left to write */
    int output_errno;  /* once set, nothing more is written */
    int output_fd;     /* ... and where that happened */
    size_t dropped[3]; /* by descriptor: bytes in all that found their reader gone */

    struct buf input; /* one read's worth, which the caller frees */
    bool input_ended; /* reported once, after all input */
    int input_errno;
};

/* Returns NULL with errno. There is no destroy, since a thread may be in a read or write. */
struct streams *streams_create(void);

/* Readable when there is news. */
int streams_fd(const struct streams *s);
void streams_take_news(struct streams *s, struct streams_news *news);

/* Queues a copy of DATA for FD. Order is kept across descriptors. The caller bounds the queue. */
void streams_write(struct streams *s, int fd, const char *data, size_t len);

/* Prepares for much output. Returns whether streams_splice() may be used: stdout must be a pipe. */
bool streams_expect_bulk(void);

/* Moves up to LEN bytes from SOCKET to stdout, and returns as read() does. If the pipe has room
 * they go at once, with no copy and no news. Otherwise they are QUEUED as by streams_write(). */
ssize_t streams_splice(struct streams *s, int socket, size_t len, bool *queued);

/* Lets LEN more bytes be read from stdin. */
void streams_allow_input(struct streams *s, size_t len);
