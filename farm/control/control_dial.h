/* A call to a farm's port, at the address that its journal gives.
 *
 * The caller makes a key, and leaves its fingerprint in a directory that only the user can write
 * to. The farm lets it in once it has taken that file away. That proves the farm too, whoever may
 * have written the journal. */
#pragma once

#include "lib/net/conn.h"
#include "lib/util/json.h"

enum control_dial_result {
    DIAL_CONNECTED,
    DIAL_NOBODY, /* no such farm listens there */
    DIAL_BUSY,
    DIAL_SILENT,
    DIAL_FAILED
};

/* ADDRESS is a "control" record. Runs LOOP until it has a result, which ERR explains. */
enum control_dial_result control_dial(struct loop *loop, const json_t *address, struct conn **conn,
                                      struct error *err);
