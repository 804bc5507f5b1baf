#include "plugin/gridengine/qrsh.h"

#include <stdlib.h>

/* By its full path, from the job's variables: the PATH may lead to our own shim. */
void *qrsh_start(const struct start_request *request, const char *rsh_command,
                 const struct start_events *events, void *arg)
{
    const char *directory = getenv("SGE_BINARY_PATH");
    struct strv prefix = {0};

    if (*rsh_command) {
        strv_add(&prefix, "/usr/bin/env");
        strv_addf(&prefix, "SGE_RSH_COMMAND=%s", rsh_command);
    }
    strv_addf(&prefix, "%s/qrsh", directory ? directory : "/usr/bin");
    strv_add_all(&prefix,
                 (char *[]){"-inherit", "-nostdin", "-noshell", (char *)request->host, NULL});

    void *attempt = held_start(request, prefix.v, events, arg);
    strv_free(&prefix);
    return attempt;
}
