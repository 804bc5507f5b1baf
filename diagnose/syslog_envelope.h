/* What a log has around a message: the forms of syslog's files, of journalctl -o json, and of the
 * load sensor's file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"

enum envelope_kind {
    ENVELOPE_DAMAGED, /* or no log's line at all */
    ENVELOPE_FOREIGN, /* another program's */
    ENVELOPE_OURS
};

struct envelope {
    char *message;                /* in the line, or in the scratch buffer */
    int64_t ms;                   /* 0 if it has no time */
    bool has_uid, is_vouched_for; /* by the kernel, and in a place that no sender can write to */
    uint32_t uid;
};

/* LINE is changed. NOW_MS gives the year to a time that lacks it. */
enum envelope_kind envelope_open(char *line, int64_t now_ms, struct buf *scratch,
                                 struct envelope *e);
