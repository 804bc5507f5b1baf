/* How root asks a job's leader for its status from another host, with no ticket.
 *
 * The leader listens on one of a few ports that follow from the job's id. Inside TLS, root sends
 * a MUNGE credential and the leader answers with its own. Each names the job and the key that its
 * sender has proved, so it is of no use to anyone else. The rest is as for a ticket's holder. */
#pragma once

#include "lib/job/settings.h"
#include "lib/net/key.h"
#include "lib/net/munge_proof.h"

enum {
    ROOT_ACCESS_PORTS = 8
};

/* The port of this INDEX, in the order in which the leader tries them. */
unsigned root_access_port(const char *job_id, const struct settings *s, unsigned index);

/* These talk to munged, so they may block. */
int root_access_prove(const char *job_id, const struct fingerprint *own, uid_t reader,
                      char text[MUNGE_PROOF_MAX], struct error *err);
int root_access_check(const char *text, const char *job_id, const struct fingerprint *peer,
                      uid_t maker, struct error *err);
