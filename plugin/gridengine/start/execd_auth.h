/* How a task request says who sends it, and how execd is known, in each security mode. */
#pragma once

#include "lib/util/buf.h"
#include "plugin/gridengine/ge_flavour.h"
#include "plugin/gridengine/rsh/credential.h"

/* Who asks for tasks, and in which cell. Owns no memory. */
struct execd_sender {
    enum ge_task_request form;
    unsigned security; /* the cell's, as enum ge_security */
    char release[64];  /* as qconf names it, or empty */
    bool proven;       /* this release is known to take FORM in this security mode */
    char user[256];    /* empty if our uid has no name */
    char group[256];
};

/* Good for one connection. A zeroed one is empty. */
struct execd_auth {
    char identity[2][CREDENTIAL_MAX]; /* one for each message, since MUNGE takes none twice */
    struct buf certificate;           /* under TLS, the one that the cell has for this execd */
};

/* Sets SENDER's user and group. May block. */
void execd_sender_find_names(struct execd_sender *sender);

/* Whether SENDER's requests carry a MUNGE credential. */
bool execd_sender_uses_munge(const struct execd_sender *sender);

/* Fills AUTH for the execd of HOST. It may block if the cell has a security mode. The caller frees
 * AUTH's certificate either way. */
bool execd_auth_make(struct execd_auth *auth, const struct execd_sender *sender, const char *host,
                     struct objection *no);
