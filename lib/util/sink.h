/* Our stdout or stderr, written on an io_thread so that a stalled reader delays no signal. The
 * descriptor is shared with other processes, so it is not made non-blocking. Several writers may
 * share it without mixing their lines (merge.h).
 *
 * While no thread can be had, a pipe, socket or terminal gets what it has room for, and a file
 * waits. */
#pragma once

#include <sys/types.h>

#include "lib/util/io_thread.h"

struct sink;

/* WROTE is called after writes, and may not destroy the sink. Call these before the loop runs. With
 * the second, the caller flushes and serves sink_thread(). */
struct sink *sink_create(struct loop *loop, int fd, unsigned writers, void (*wrote)(void *arg),
                         void *arg);
struct sink *sink_create_polled(int fd, unsigned writers, void (*wrote)(void *arg), void *arg);
struct io_thread *sink_thread(const struct sink *s);

/* For the file at PATH, which the thread creates or appends to. It holds up to HELD_MAX bytes of
 * unfinished lines in memory. This may be called while the loop runs. */
struct sink *sink_open(struct loop *loop, const char *path, unsigned writers, size_t held_max,
                       void (*wrote)(void *arg), void *arg);
struct sink *sink_open_polled(const char *path, unsigned writers, size_t held_max,
                              void (*wrote)(void *arg), void *arg);

/* The last addition to such a sink. The backlog lasts until the file is closed, which may fail. */
void sink_close(struct sink *s);

/* Accepts NULL. What is not yet written is lost. */
void sink_destroy(struct sink *s);

/* The first holds an unfinished line back. The second passes everything on, also what the first
 * has held. The caller bounds the backlog, of which held lines are no part. A sink that
 * has writers gains more as they are named. */
void sink_add_lines(struct sink *s, unsigned writer, const void *data, size_t len);
void sink_add(struct sink *s, unsigned writer, const void *data, size_t len);
size_t sink_backlog(const struct sink *s);

/* Up to 15 bytes that go before each of the writer's lines from here on. */
void sink_label(struct sink *s, unsigned writer, const char *label);

/* For a sink without writers, which keeps the order across stdout and stderr: FD is either. Bytes
 * that find their reader gone are counted, and are no failure. */
void sink_add_to(struct sink *s, int fd, const void *data, size_t len);
size_t sink_dropped(const struct sink *s, int fd);

/* Prepares for much output. Returns whether sink_splice() may be used: it must go to a pipe. */
bool sink_expect_bulk(struct sink *s);

/* Moves up to LEN bytes from SOCKET, and returns as read() does. If the pipe has room they go at
 * once and with no copy. Otherwise they join the backlog, as by sink_add_to(). */
ssize_t sink_splice(struct sink *s, int socket, size_t len);

/* For how long the reader has taken nothing of a backlog. */
uint64_t sink_stalled_ms(const struct sink *s);

/* For how long a file's backlog has waited for a thread. */
uint64_t sink_starved_ms(const struct sink *s);

/* Writes that backlog here and now, for a caller whose loop has nothing else left to do. */
void sink_write_starved(struct sink *s);

/* Gives up with EAGAIN if at least BACKLOG bytes, enough to hold up a task, have waited too long.
 */
void sink_limit_starvation(struct sink *s, size_t backlog);

/* The errno of the write that failed, or 0, and its descriptor. From then on everything is dropped.
 */
int sink_failure(const struct sink *s);
int sink_failed_fd(const struct sink *s);
void sink_give_up(struct sink *s, int errnum);

/* As SPLIT in struct merge. */
int sink_split_line(const struct sink *s);
