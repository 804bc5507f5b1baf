/* MUNGE credentials that are good for one side of one TLS session and one task. */
#pragma once

#include <stdbool.h>

#include "lib/job/report.h"
#include "lib/net/munge_proof.h"

enum {
    CREDENTIAL_MAX = MUNGE_PROOF_MAX,
    BINDING_SIZE = 32
};

struct credential_claim {
    bool daemon;                        /* which side makes it */
    char session[2 * BINDING_SIZE + 1]; /* in hex, from the TLS exporter */
    char task[2048];                    /* the task's spool directory */
};

/* Why a credential could not be made or was not believed. */
struct objection {
    enum cause cause;
    bool may_pass;
    char text[512];
};

/* All talk to munged, so they may block. A credential is one line of ASCII. */
bool credential_make(const struct credential_claim *claim, char text[CREDENTIAL_MAX],
                     struct objection *no);

/* As credential_make(), but for the LEN bytes at PAYLOAD, which another program's protocol asks
 * for. */
bool credential_seal(const char *payload, size_t len, char text[CREDENTIAL_MAX],
                     struct objection *no);

/* Whether TEXT was made by our own user, for exactly EXPECTED, and was not shown here before. */
bool credential_check(const char *text, const struct credential_claim *expected,
                      struct objection *no);
