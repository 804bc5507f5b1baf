#include "plugin/gridengine/ge_flavour.h"

#include <string.h>

/* One task runs all of a host's ranks, so it needs the limits of all their slots. */
#define OCS_PE_KEYS "ign_sreq_on_mhost FALSE\nmaster_forks_slaves FALSE\ndaemon_forks_slaves TRUE\n"
#define ANY_OCS .pe_keys = OCS_PE_KEYS, .accounts_no_status = true

/* The first match counts. A fact is set only where it has been seen to hold. */
static const struct ge_flavour flavours[] = {
    {"SGE 8.1.9\n", GE_REQUEST_8_1, .shields_rsh_daemon = true},
    {"SGE 8.1.", GE_REQUEST_UNKNOWN, .shields_rsh_daemon = true},
    /* Open Cluster Scheduler */
    {"OCS 9.0.", GE_REQUEST_9_0, .merges_queues = true, ANY_OCS},
    {"OCS 9.1.", GE_REQUEST_9_1, .request_security = GE_SECURITY_MUNGE | GE_SECURITY_TLS, ANY_OCS},
    {"OCS 9.", GE_REQUEST_UNKNOWN, ANY_OCS},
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
