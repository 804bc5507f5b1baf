/* Where a job's processes on one host meet: an abstract Unix socket named for the user and the
 * job. Binding it is the lock against a second leader or agent, it needs no file system, and it
 * vanishes with its holder. Each side checks that the other is the same user.
 *
 * Anyone can bind an abstract name, so a name that another user holds is passed over for the next
 * in a series. All sockets are non-blocking and close on exec. */
#pragma once

#include <sys/types.h>

#include "lib/job/job.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"

/* As LOCAL_HOST: the place of the master host's agent, since the host's own is the leader's. */
#define RENDEZVOUS_MASTER_AGENT "agent"
/* The same for a start hook that goes on beside the script. */
#define RENDEZVOUS_START_HOOK "hook"

/* Returns a connected socket, or -1; with ENOENT if this user has nobody there. */
int rendezvous_connect(const struct job *job, struct error *err);

/* For root: the same for OWNER's job. The second appends a uid_t for each user that has a name
 * bound for JOB here, or that another user has bound one for. */
int rendezvous_connect_to(const struct job *job, uid_t owner, struct error *err);
void rendezvous_list_owners(const struct job *job, struct buf *uids);

/* Returns a listening socket, or -1; with EADDRINUSE if this user has somebody there. */
int rendezvous_listen(const struct job *job, struct error *err);

/* Returns as accept() does. Another user is hung up on, with EPERM. With ONLY_LOOKS, root is let in
 * all the same, and that is set. */
int rendezvous_accept(int listener, pid_t *pid, bool *only_looks);
