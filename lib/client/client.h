/* A program's connection to the leader or agent on its own host. It needs no event loop and no
 * TLS. The messages, and their order, are in proto.x. */
#pragma once

#include <stdbool.h>

#include "lib/client/remote_task.h"
#include "plugin/scheduler.h"

struct client;

enum client_flags {
    CLIENT_START = 1,  /* start the job's leader if it has none, and this is the master host */
    CLIENT_OUTSIDE = 2 /* we are a hook or an onlooker, and not accounted to the job */
};

/* Attaches to JOB. Returns NULL with ERR->errnum == ENOENT if the job has nobody on this host and
 * nobody was to be started, and with ENOENT for nothing else. Prints nothing. */
struct client *client_open(const struct job *job, unsigned flags, struct error *err);

/* Makes a new job of local hosts from SPEC, "H[xSLOTS]", or of this machine if SPEC is NULL, and
 * attaches to it. Sets JOB, and our environment so that our descendants find it. The job ends
 * with this process, also after an exec. */
struct client *client_open_local(const char *spec, struct job *job, struct error *err);

/* Attaches to JOB from any host, over SOCKET, which leads to its leader. When that ends, LAST_WORDS
 * may have a struct report that says why. Takes both descriptors. */
struct client *client_open_as_guest(const struct job *job, int socket, int last_words,
                                    struct error *err);
bool client_is_guest(const struct client *c);

/* In a child of fork(): closes its copies of C's descriptors. */
void client_disown(struct client *c);

/* Accepts NULL. The client's tasks that still run are ended. */
void client_close(struct client *c);

/* Ends the whole job and waits until nothing of it is left, then closes C. */
int client_end_job(struct client *c, struct error *err);

const struct job *client_job(const struct client *c);

/* This host's name in the allocation. */
const char *client_host(const struct client *c);

/* For tasks and requests on this connection. Its tasks are destroyed before C is closed. */
struct remote *client_remote(const struct client *c);

/* For a poll loop: queue with client_send(); when the descriptor is ready for client_events(),
 * call client_pump() and then client_next() until it returns 0. Nothing here blocks. */
int client_fd(const struct client *c);
short client_events(const struct client *c);
int client_send(struct client *c, const qt_msg *msg, struct error *err);

/* QUEUED, unless it is NULL, is called whenever a message is about to be queued. */
void client_on_queue(struct client *c, void (*queued)(void *arg), void *arg);

/* Writes what is queued, as far as the socket takes it. */
void client_flush(struct client *c);

/* client_flush(), and reads what has come. */
void client_pump(struct client *c);

/* From now on, large OUTPUT on stdout is no message: client_pump() leaves its bytes on the socket
 * for TAKE, which reads up to LEN of them and returns as read() does. For a client of one task. */
void client_divert_stdout(struct client *c, ssize_t (*take)(void *arg, int fd, size_t len),
                          void *arg);

/* Returns 1 with a message for wire_free_msg(), 0 if there is none yet, or -1 once the connection
 * is over and all that came was taken. The task or request that a message concerns has been called
 * back with it. The bytes of an OUTPUT last until the next read. */
int client_next(struct client *c, qt_msg *msg);

/* The same, waiting up to TIMEOUT_MS, or for ever if it is negative. A signal returns 0. */
int client_wait(struct client *c, qt_msg *msg, int timeout_ms);

/* After -1: why, as a report on this host's agent with the tasks' fate unknown. */
void client_loss(const struct client *c, struct report *r);

/* These ask and wait, printing each NOTICE as one line on stderr. They return 0 with an ANSWER to
 * be freed, or -1 with R. */
int client_hosts(struct client *c, qt_msg *answer, struct report *r);
int client_ask(struct client *c, const qt_msg *request, qt_msg_type expected, qt_msg *answer,
               struct report *r);

/* The same for BODY, which the leader answers with EXPECTED when it can, or with FAILED. WAITING,
 * unless it is NULL, is printed if that takes over a second. */
int client_ask_leader(struct client *c, qt_body body, qt_msg_type expected, const char *waiting,
                      qt_msg *answer, struct report *r);

/* Queues EVENT, a JSON object, for the job's log. The second waits until the leader has all that
 * was sent, or with ON_DISK has written it, for a second at most, and drops the messages that come
 * meanwhile. */
void client_log(struct client *c, const char *event);
void client_await_log(struct client *c, bool on_disk);

/* For a client that starts many tasks on each host: prints a line if they would lack memory. */
void client_warn_of_limits(const qt_hosts *hosts);

struct resolved_host {
    unsigned node;
    qt_service service;
    char host[256]; /* its name in the allocation */
    char own_address[256];
};

/* Likewise: which host of the job NAME means. */
int client_resolve(struct client *c, const char *name, struct resolved_host *found,
                   struct report *r);
