/* The bytes that Grid Engine's execd and shepherd exchange with a client that starts a task.
 * This module does no I/O.
 *
 * Every header is XML, preceded by its length: <gmsh><dl>LENGTH</dl></gmsh>.
 *
 *   client                                    execd
 *   cm: names both ends               ->
 *                                     <-      crm: "connected", or why not
 *   mih + packed task request         ->
 *                                     <-      mih + am: execd's main loop has taken it
 *                                     <-      mih + the task's id, or "none"
 *   mih + ccm: close                  ->
 *                                     <-      mih + ccrm
 *
 * The task's shepherd then connects to the port named in the request and writes one line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/buf.h"
#include "plugin/gridengine/ge_flavour.h"

enum {
    COMMLIB_NAME_MAX = 256,      /* a host name or a task id, with its NUL */
    COMMLIB_TEXT_MAX = 512,      /* execd's reason for a denial, with its NUL */
    COMMLIB_PATH_MAX = 2048,     /* the shepherd's whole call back, with its NUL */
    COMMLIB_MESSAGE_MAX = 20480, /* commlib_decode() decides within this many bytes */
};

/* Whether NAME can stand in a header as a host's name. */
bool commlib_name_valid(const char *name);

/* Append the connect header from host SENDER to the execd of TARGET. Both must be valid names. */
void commlib_put_connect(struct buf *out, const char *sender, const char *target);

/* Whether messages of this form begin with their sender's identity. */
bool commlib_names_sender(enum ge_task_request form);

/* Append the plain text of an identity. It is sent as a MUNGE credential, or else spelled. */
void commlib_put_identity(struct buf *out, uid_t uid, gid_t gid, const char *user,
                          const char *group);
void commlib_spell(struct buf *out, const char *identity);

/* How one message is packed. An unknown form is written as that of 8.1. */
struct commlib_packing {
    enum ge_task_request form;
    const char *identity;
};

struct commlib_task {
    uint32_t job;
    uint32_t array_task; /* 1 outside array jobs */
    uint32_t time;       /* seconds since the epoch */
    const char *owner;
    const char *callback; /* HOST:PORT */
    char *const *argv;    /* ends with NULL; must be valid */
    const char *wrapper;  /* QRSH_WRAPPER; NULL or empty for the job's own */
};

/* Whether ARGV can be sent: it is not empty, and no word holds a newline or byte 0xFF. */
bool commlib_argv_valid(char *const *argv);

/* Append the request for TASK as the connection's first message. The body is padded to at least
 * SIZE bytes, so that a path which loses full-sized packets loses it before anything starts. */
void commlib_put_task(struct buf *out, struct commlib_packing packing,
                      const struct commlib_task *task, size_t size);

/* Append, as message number ID, one that execd takes in its turn and then ignores. */
void commlib_put_marker(struct buf *out, struct commlib_packing packing, unsigned id);

/* Append the closing message as the connection's message number ID, padded in the same way. */
void commlib_put_close(struct buf *out, unsigned id, size_t size);

enum commlib_kind {
    COMMLIB_INCOMPLETE, /* more bytes are needed */
    COMMLIB_MALFORMED,  /* TEXT says what was expected */
    COMMLIB_CONNECTED,
    COMMLIB_DENIED,   /* TEXT is execd's reason */
    COMMLIB_ACCEPTED, /* TEXT is the task's id */
    COMMLIB_REFUSED,
    COMMLIB_CLOSED,
    COMMLIB_TAKEN, /* execd has begun on our next message */
    COMMLIB_OTHER, /* it means nothing to us */
};

struct commlib_message {
    enum commlib_kind kind;
    size_t size;                 /* bytes taken from the input */
    char text[COMMLIB_TEXT_MAX]; /* printable ASCII */
};

/* Decode the first message from execd in the LEN bytes at DATA, which may hold anything. */
void commlib_decode(const char *data, size_t len, struct commlib_message *message);

/* Copy to NAME the last quoted name in the text of a denial. Returns false if there is none. */
bool commlib_denial_name(const char *text, char name[COMMLIB_NAME_MAX]);

/* What a shepherd says when it calls back. */
struct commlib_call {
    enum {
        COMMLIB_CALL_INCOMPLETE,
        COMMLIB_CALL_OTHER,   /* a task's exit status, or not a shepherd at all */
        COMMLIB_CALL_READY,   /* it waits on PORT to run rsh_daemon for the task in TEXT */
        COMMLIB_CALL_FAILED,  /* it could not start the task, and TEXT says why */
        COMMLIB_CALL_BUILTIN, /* its rsh_daemon is "builtin" */
    } kind;
    uint16_t port;
    char text[COMMLIB_PATH_MAX];
    char host[COMMLIB_NAME_MAX]; /* the shepherd's name for its own host */
};

/* Decode the LEN bytes at DATA, which may hold anything. Decides within COMMLIB_PATH_MAX bytes. */
void commlib_decode_call(const char *data, size_t len, struct commlib_call *call);
