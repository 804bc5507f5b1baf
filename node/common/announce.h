/* The lines that a new agent writes for its parent, which get there by the first hop:
 *
 *   qtether-agent PROTOCOL key FINGERPRINT
 *   qtether-agent PROTOCOL trouble CODE WHAT WAS OBSERVED     it goes on trying
 *   qtether-agent PROTOCOL failed CODE WHAT WAS OBSERVED      it exits
 *
 * The first two words never change, so that any two releases can tell that they differ. */
#pragma once

#include "lib/job/report.h"
#include "lib/net/key.h"

enum announcement_kind {
    ANNOUNCED_NOTHING,
    ANNOUNCED_KEY,
    ANNOUNCED_TROUBLE,
    ANNOUNCED_FAILURE
};

struct announcement {
    struct fingerprint key;
    struct report report; /* without its host */
};

void announce_key(const struct fingerprint *key);
void announce_problem(enum announcement_kind kind, enum cause cause, const char *observed);

/* A login script may have put other text before it on the line. Another protocol is a failure. */
enum announcement_kind announcement_parse(const char *line, struct announcement *a);
