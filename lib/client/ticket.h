/* A running job's ticket: a file in its owner's state directory with the leader's address, the
 * leader's fingerprint, and a key for which the leader gives its status, or looks for a guest's
 * fingerprint (key_drop.h), and does nothing else. */
#pragma once

#include "lib/net/dial.h"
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

/* Appends the ids of the jobs that have a ticket and that NAME stands for, as 42 does for 42.server
 * and for an array's tasks. NULL stands for all. */
void ticket_list(const char *name, struct strv *job_ids);

/* Says in ERR that a choice among JOB_IDS is needed. Returns -1. */
int ticket_refuse_choice(const struct strv *job_ids, struct error *err);

/* The caller frees the key. */
int ticket_read(const char *job_id, struct ticket *ticket, struct error *err);

/* Says in ERR why a call with the ticket of a leader on HOST had this RESULT, and no WELCOME. */
void ticket_explain(const char *host, const struct dial_result *result, struct error *err);
