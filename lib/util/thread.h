/* Threads that do the waiting for an event loop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts RUN with every signal blocked: a thread that is stuck in the kernel must not be the one
 * that a signal is given to. It is detached if JOINABLE is NULL. Returns 0 or an errno. */
int thread_start(pthread_t *joinable, void *(*run)(void *arg), void *arg);

/* Waits up to MS for RUN, which may hang on a file system. After false, it may not have started or
 * may still be running, and so ARG must be left alone for good. */
bool thread_run_within(unsigned ms, void *(*run)(void *arg), void *arg);
