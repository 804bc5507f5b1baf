#include "plugin/gridengine/start/qrsh.h"

#include <stdlib.h>

/* By its full path, from the job's variables: the PATH may lead to our own shim. */
void *qrsh_start(const struct start_request *request, const struct host_config *facts,
                 const struct start_events *events, void *arg)
{
    const char *directory = getenv("SGE_BINARY_PATH");
    struct strv prefix = {0};

    if (*facts->rsh_command || *facts->wrapper)
        strv_add(&prefix, "/usr/bin/env");
    if (*facts->rsh_command)
        strv_addf(&prefix, "SGE_RSH_COMMAND=%s", facts->rsh_command);
    if (*facts->wrapper)
        strv_addf(&prefix, "QRSH_WRAPPER=%s", facts->wrapper);
    strv_addf(&prefix, "%s/qrsh", directory ? directory : "/usr/bin");
    strv_add(&prefix, "-inherit");

    /* With "builtin" the holder ends qrsh's input. That would hang up a terminal, and the task's
     * death by SIGHUP would kill the job. */
    if (facts->daemon != TRANSPORT_BUILTIN || facts->terminal)
        strv_add(&prefix, "-nostdin");
    strv_add_all(&prefix, (char *[]){"-noshell", (char *)request->host, NULL});

    void *attempt = held_command_start(request, prefix.v, events, arg);
    strv_free(&prefix);
    return attempt;
}
