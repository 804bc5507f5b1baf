/* Our stdout or stderr, written off the loop so that a stalled reader delays no signal. The
 * descriptor is shared with other processes, so it is not made non-blocking. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/loop.h"

struct sink;

/* WROTE is called after each write, and may not destroy the sink. */
struct sink *sink_create(struct loop *loop, int fd, void (*wrote)(void *arg), void *arg);

/* Accepts NULL. What is not yet written is lost. */
void sink_destroy(struct sink *s);

/* The caller bounds the backlog. */
void sink_add(struct sink *s, const void *data, size_t len);
size_t sink_backlog(const struct sink *s);

/* For how long the reader has taken nothing of a backlog. */
uint64_t sink_stalled_ms(const struct sink *s);

/* The errno of the write that failed, or 0. From then on everything is dropped. */
int sink_failure(const struct sink *s);
void sink_give_up(struct sink *s, int errnum);
