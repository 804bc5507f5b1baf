#include <stdlib.h>

#include "plugin/agent/held.h"
#include "plugin/gridengine/gridengine.h"

/* By its full path, from the job's variables: the PATH may lead to our own shim. */
static void *start(const struct start_request *request, const struct start_events *events,
                   void *arg)
{
    const char *directory = getenv("SGE_BINARY_PATH");
    char *qrsh = xasprintf("%s/qrsh", directory ? directory : "/usr/bin");
    char *prefix[] = {qrsh, "-inherit", "-nostdin", "-noshell", (char *)request->host, NULL};
    void *attempt = held_start(request, prefix, events, arg);

    free(qrsh);
    return attempt;
}

const struct starter qrsh_starter = {.name = "qrsh", .start = start, .free = held_free};
