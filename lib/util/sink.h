/* Our stdout or stderr, written off the loop so that a stalled reader delays no signal. The
 * descriptor is shared with other processes, so it is not made non-blocking. Several writers may
 * share it without mixing their lines (merge.h).
 *
 * While no thread can be had, a pipe, socket or terminal gets what it has room for, and a file
 * waits. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/loop.h"

struct sink;

/* WROTE is called after each write, and may not destroy the sink. Call it before the loop runs. */
struct sink *sink_create(struct loop *loop, int fd, unsigned writers, void (*wrote)(void *arg),
                         void *arg);

/* Accepts NULL. What is not yet written is lost. */
void sink_destroy(struct sink *s);

/* The first holds an unfinished line back. The second passes everything on, also what the first
 * has held. The caller bounds the backlog, of which held lines are no part. */
void sink_add_lines(struct sink *s, unsigned writer, const void *data, size_t len);
void sink_add(struct sink *s, unsigned writer, const void *data, size_t len);
size_t sink_backlog(const struct sink *s);

/* Up to 15 bytes that go before each of the writer's lines from here on. */
void sink_label(struct sink *s, unsigned writer, const char *label);

/* For how long the reader has taken nothing of a backlog. */
uint64_t sink_stalled_ms(const struct sink *s);

/* For how long a file's backlog has waited for a thread. */
uint64_t sink_starved_ms(const struct sink *s);

/* Writes that backlog here and now, for a caller whose loop has nothing else left to do. */
void sink_write_starved(struct sink *s);

/* The errno of the write that failed, or 0. From then on everything is dropped. */
int sink_failure(const struct sink *s);
void sink_give_up(struct sink *s, int errnum);

/* As SPLIT in struct merge. */
int sink_split_line(const struct sink *s);
