/* The two ways in which a farm's owner reaches it: a socket on its own host, where the kernel names
 * the user, and a port for the others, where a caller's key must be in a file of the owner's. */
#pragma once

#include <sys/stat.h>

#include "farm/controller/journal.h"
#include "lib/net/listener.h"

struct control_listener;

/* Each connection is handed over as C, or as a local socket FD if that is NULL. */
typedef void control_called(void *arg, struct conn *c, int fd);

/* With no local socket, callers on this host use the port too. */
struct control_listener *control_listener_open(struct loop *loop, const struct stat *journal,
                                               control_called *called, void *arg);

/* Fills in ADDRESS, which stays valid as long as L. */
int control_listener_open_port(struct control_listener *l, const struct settings *s,
                               struct farm_address *address, struct error *err);

/* Meanwhile, callers on this host wait in the kernel's queue. */
void control_listener_pause(struct control_listener *l, bool paused);

void control_listener_close(struct control_listener *l);
