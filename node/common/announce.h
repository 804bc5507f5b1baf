/* A new agent's key for its parent, and the parent's reading of all that it announces. */
#pragma once

#include "lib/job/report.h"
#include "lib/net/key.h"
#include "lib/wire/announcement.h"

struct announcement {
    struct fingerprint key;
    struct report report; /* without its host */
};

void announce_key(const struct fingerprint *key);

/* A login script may have put other text before it on the line. Another protocol is a failure. */
enum announcement_kind announcement_parse(const char *line, struct announcement *a);
