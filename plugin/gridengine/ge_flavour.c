#include "plugin/gridengine/ge_flavour.h"

#include <string.h>

/* The first match counts. A fact is set only where it has been seen to hold. */
static const struct ge_flavour flavours[] = {
    {"SGE 8.1.9\n", GE_REQUEST_8_1, .shields_rsh_daemon = true},
    {"SGE 8.1.", GE_REQUEST_UNKNOWN, .shields_rsh_daemon = true},
    {"OCS 9.", GE_REQUEST_UNKNOWN, .shields_rsh_daemon = false}, /* Open Cluster Scheduler */
    {"", GE_REQUEST_UNKNOWN, .shields_rsh_daemon = false},
};

static bool begins_a_line(const char *text, const char *prefix)
{
    for (const char *at = text; (at = strstr(at, prefix)); at++)
        if (at == text || at[-1] == '\n')
            return true;
    return false;
}

const struct ge_flavour *ge_flavour_of(const char *text)
{
    const struct ge_flavour *f = flavours;

    while (!begins_a_line(text, f->release))
        f++;
    return f;
}
