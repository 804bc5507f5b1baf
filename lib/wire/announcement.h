/* The lines that a new agent writes for its parent, which get there by the first hop:
 *
 *   qtether-agent PROTOCOL key FINGERPRINT
 *   qtether-agent PROTOCOL trouble CODE WHAT WAS OBSERVED     it goes on trying
 *   qtether-agent PROTOCOL failed CODE WHAT WAS OBSERVED      it exits
 *
 * The first two words never change, so that any two releases can tell that they differ. A process
 * that cannot start the agent writes the last in its place. The rest is in node/common/announce.h,
 * which needs OpenSSL. */
#pragma once

#include "lib/job/cause.h"

#define ANNOUNCEMENT_MARK "qtether-agent "

enum announcement_kind {
    ANNOUNCED_NOTHING,
    ANNOUNCED_KEY,
    ANNOUNCED_TROUBLE,
    ANNOUNCED_FAILURE
};

void announce_problem(int fd, enum announcement_kind kind, enum cause cause, const char *observed);
