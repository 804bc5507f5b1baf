/* Tasks on the hosts of a job, and requests to its nodes, as one of its clients follows them.
 *
 * Nothing here does I/O, keeps time or knows where the client runs. Messages (proto.x) are appended
 * to the output of some byte stream, and its owner hands in those that arrive. */
#pragma once

#include "lib/util/error.h"
#include "lib/wire/wire.h"

enum {
    REMOTE_CREDIT_STEPS = 4 /* for each window of output */
};

struct remote;
struct remote_task;
struct remote_request;

/* OUT gives the stream's output each time that a message is to be added, as conn_out() does. SELF
 * is the agent of our own host, or QT_LEADER from outside the job. Tags below 2^31 are not used. */
struct remote *remote_create(unsigned self, struct buf *(*out)(void *arg), void *arg);

/* Accepts NULL. Its tasks are destroyed first. Requests that are open get no answer. */
void remote_destroy(struct remote *r);

unsigned remote_self(const struct remote *r);

/* Give it every message that arrives. All callbacks are made from here. */
void remote_take(struct remote *r, const qt_msg *msg);

/* Sends BODY to NODE. ANSWERED is called once, with the node's answer or FAILED, and the request is
 * then gone. Returns NULL if BODY is over a limit of the protocol. */
struct remote_request *remote_ask(struct remote *r, unsigned node, qt_body body,
                                  void (*answered)(void *arg, const qt_msg *answer), void *arg);

/* For a later message about the same matter. */
unsigned remote_request_tag(const struct remote_request *request);

/* Sends BODY, which gets no answer. Returns false if it is over a limit of the protocol. */
bool remote_tell(struct remote *r, unsigned node, unsigned tag, qt_body body);

/* The job's hosts, with their states and places in the tree: HOSTS, or FAILED. */
struct remote_request *
remote_ask_hosts(struct remote *r, void (*answered)(void *arg, const qt_msg *answer), void *arg);

/* Accepts NULL. */
void remote_cancel(struct remote_request *request);

/* A task goes round this list, and may skip RUNNING. */
enum remote_state {
    REMOTE_IDLE, /* it was not launched, has ended or was abandoned */
    REMOTE_STARTING,
    REMOTE_RUNNING
};

struct remote_end {
    enum {
        REMOTE_EXITED,
        REMOTE_FAILED, /* its launch did; the host may be tried again */
        REMOTE_LOST    /* with its host, for good */
    } how;
    bool had_started;
    const qt_exited *exited;     /* NULL unless it EXITED */
    const struct report *report; /* may be NULL if it EXITED */

    /* Without output(): what is left of its stdout, and the end of its stderr. */
    const char *leftover, *complaint;
};

/* Only ended() is required. Each may act on any task, but none may destroy one. */
struct remote_task_ops {
    void (*started)(void *arg);

    /* So many more bytes of input may be written without being queued. First after started(). */
    void (*credit)(void *arg, size_t more);

    /* FD is 1 or 2. The task stalls once its window is full of bytes that are not consumed. */
    void (*output)(void *arg, int fd, const char *data, size_t len);

    /* In place of output(), for a program of ours: ADDED bytes were appended to its stdout, from
     * which the owner takes what is whole. Its stderr is consumed here. */
    void (*gathered)(void *arg, struct buf *stdout_so_far, size_t added);

    /* Its first process has ended, and others hold its output. */
    void (*held)(void *arg, const qt_held *held);

    /* Once for each launch that was not abandoned. The task is idle again. */
    void (*ended)(void *arg, const struct remote_end *end);

    /* Its host is in trouble and is being retried. Also while the task is idle. */
    void (*notice)(void *arg, const struct report *r);

    /* Its host was given up while the task was idle. */
    void (*host_lost)(void *arg, const struct report *r);
};

struct remote_task *remote_task_create(struct remote *r, unsigned node,
                                       const struct remote_task_ops *ops, void *arg);

/* Accepts NULL. As remote_task_abandon(). */
void remote_task_destroy(struct remote_task *t);

/* Starts idle TASKS of one host, one for each of LAUNCH->tasks, with a single message. On failure
 * they stay idle. */
int remote_launch(struct remote_task *const *tasks, const qt_launch *launch, struct error *err);

enum remote_state remote_task_state(const struct remote_task *t);

/* Makes it idle with no word to its host, where it runs on until it ends or the client leaves. */
void remote_task_abandon(struct remote_task *t);

/* Input waits here until the task runs and has credit for it. The owner bounds the backlog, and
 * writes nothing to a task that has ended. A writer of many small records appends them to the
 * queue and flushes once. */
void remote_task_write(struct remote_task *t, const char *data, size_t len);
struct buf *remote_task_queue(struct remote_task *t);
void remote_task_flush(struct remote_task *t);
size_t remote_task_backlog(const struct remote_task *t);

/* Ends the input, after what is queued. */
void remote_task_close_input(struct remote_task *t);

/* So much of its output has left us. Credit goes back in steps. */
void remote_task_consumed(struct remote_task *t, size_t len);

/* Its next write to stdout fails, as if the reader had gone. */
void remote_task_stop_stdout(struct remote_task *t);

/* SIG for its process group; and SIG and soon SIGKILL for all its descendants. A task that does not
 * run yet gets them when it starts. */
void remote_task_signal(struct remote_task *t, int sig);
void remote_task_end(struct remote_task *t, int sig);

/* For a program of ours that should not have ended: END's report, or else one that says how WHO
 * exited on HOST and what it wrote to stderr. */
void remote_end_explain(const struct remote_end *end, enum cause cause, const char *host,
                        const char *who, struct report *r);
