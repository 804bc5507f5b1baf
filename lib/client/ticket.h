/* A running job's ticket: a file in its owner's state directory with the leader's address, the
 * leader's fingerprint, and a key for which the leader gives its status and nothing else. */
#pragma once

#include "lib/net/key.h"
#include "lib/net/net.h"
#include "lib/util/strv.h"

enum {
    STATUS_JSON_VERSION = 1 /* of what the leader answers */
};

struct ticket {
    char host[256];
    struct endpoints at;
    struct fingerprint leader;
    struct key *key;
};

struct posting;

/* Writes the file on a thread. TICKET is not retained. Where it cannot be written there is none. */
struct posting *ticket_post(const char *job_id, const struct ticket *ticket);

/* Removes the file, waiting at most a second. Accepts NULL. */
void ticket_withdraw(struct posting *p);

/* The rest may block. */

/* Appends the ids of the jobs that have a ticket. */
void ticket_list(struct strv *job_ids);

/* The caller frees the key. */
int ticket_read(const char *job_id, struct ticket *ticket, struct error *err);
