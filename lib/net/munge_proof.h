/* MUNGE credentials, each one line of ASCII. The calls talk to munged, so they may block. ERR's
 * errnum is EAGAIN if munged could not be asked. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

#define MUNGE_PROOF_START "MUNGE:"
#define MUNGE_PROOF_ANYONE ((uid_t)-1)

enum {
    MUNGE_PROOF_MAX = 4096
};

/* Whether qtether was built with MUNGE. If not, the calls below fail. */
bool munge_proof_is_built(void);

/* Whether this host also has munged's socket. */
bool munge_proof_is_served(void);

/* Only the user READER can open it. */
int munge_proof_seal(const char *payload, size_t len, uid_t reader, char text[MUNGE_PROOF_MAX],
                     struct error *err);

/* Appends its payload, and sets UID to its maker's. It fails if TEXT was shown here before. */
int munge_proof_open(const char *text, struct buf *payload, uid_t *uid, struct error *err);
