/* Our ends of a task's stdin, stdout and stderr, on the event loop. A slow reader pauses the task:
 * output is read only while the owner has room for it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/buf.h"
#include "lib/util/loop.h"

struct task_pipes_ops {
    /* How many bytes of output the owner can take now. */
    size_t (*room)(void *arg);

    /* Reads at most MAX bytes of stream 1 or 2 from FD, and returns as read() does. */
    ssize_t (*read)(void *arg, unsigned stream, int fd, size_t max);

    /* So many bytes of input have gone to the task. After it has closed its input, none do. */
    void (*input_taken)(void *arg, size_t len);

    /* Output has been read or has ended. Only this one may free the pipes. */
    void (*progress)(void *arg);
};

struct task_pipe {
    struct task_pipes *all;
    int fd; /* non-blocking; -1 once closed */
    struct watch *watch;
    bool grown;
    size_t left; /* to read */
};

struct task_pipes {
    const struct task_pipes_ops *ops;
    void *arg;
    struct task_pipe streams[3];
    struct buf input; /* not yet written; the owner bounds it */
    bool input_ended;
};

/* All three are closed at first. P must not move afterwards. */
void task_pipes_init(struct task_pipes *p, const struct task_pipes_ops *ops, void *arg);

/* Makes pipes, and puts the task's ends in THEIRS for the caller to close, also after a failure.
 * Returns 0 or an errno. For a terminal, set the streams' descriptors instead. */
int task_pipes_open(struct task_pipes *p, bool wants_input, int theirs[3]);

/* Starts to serve the streams that are open. */
void task_pipes_watch(struct task_pipes *p, struct loop *loop);

/* Call it when the owner's room has changed. */
void task_pipes_update(struct task_pipes *p);

/* Queues input, or its end if LEN is 0. It is dropped if the task takes no more. */
void task_pipes_write(struct task_pipes *p, const char *data, size_t len);

void task_pipes_close(struct task_pipes *p, unsigned stream);
void task_pipes_close_all(struct task_pipes *p);

bool task_pipes_output_closed(const struct task_pipes *p);

/* These two are for struct task_life_ops. */
bool task_pipes_has_writer(const struct task_pipes *p);
void task_pipes_stop_output(struct task_pipes *p);
