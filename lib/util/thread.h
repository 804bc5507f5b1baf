/* Threads that do the waiting for an event loop. */
#pragma once

#include <pthread.h>

/* Starts RUN with every signal blocked: a thread that is stuck in the kernel must not be the one
 * that a signal is given to. It is detached if JOINABLE is NULL. Returns 0 or an errno. */
int thread_start(pthread_t *joinable, void *(*run)(void *arg), void *arg);
