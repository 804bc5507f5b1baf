/* The port on which one host's shepherds call back.
 *
 * A shepherd calls once, and if it finds the port closed, or nobody then connects to it, Grid
 * Engine kills the job. So the port stays open long after its owner has left, and a task that
 * nobody wants any more is dismissed: its rsh_daemon gets a connection and no credential. Whoever
 * else connects gets COMMLIB_PATH_MAX bytes and a few seconds. */
#pragma once

#include <sys/queue.h>

#include "plugin/common/connector.h"
#include "plugin/gridengine/start/commlib.h"

struct callback;

/* Those that are open, with an owner or without. A zeroed list is empty. */
LIST_HEAD(callback_ports, callback);

/* For a process that is ending, once every owner has left. */
void callback_ports_close(struct callback_ports *ports);

/* Opens a port, as SETTINGS say, for TARGET, whose address is known, or takes over the one left by
 * an earlier attempt. CALLED gets each call that is READY, FAILED or BUILTIN, and may release the
 * port. It must connect to or dismiss one that is READY. Returns NULL with ERR if no port can be
 * opened. */
struct callback *callback_open(struct callback_ports *ports, struct loop *loop,
                               const struct connector_target *target,
                               const struct settings *settings,
                               void (*called)(void *arg, const struct commlib_call *call),
                               void *arg, struct error *err);

unsigned callback_port(const struct callback *c);

/* The address to call: the one that it is confined to, or else our end of the way to execd. */
struct net_text callback_address(const struct callback *c, struct endpoint towards_execd);

/* Ends the task of the shepherd that waits on PORT without running it. Goes on by itself. */
void callback_dismiss(struct callback *c, unsigned port);

/* The owner hears nothing more. MAY_CALL: its request may still lead to a call. Accepts NULL. */
void callback_release(struct callback *c, bool may_call);
