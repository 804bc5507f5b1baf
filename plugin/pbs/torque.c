#include "plugin/pbs/torque.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/lookup.h"
#include "plugin/pbs/pbsconf.h"

bool torque_runs_job(void)
{
    const char *version = getenv("PBS_VERSION");

    if (version && strcasestr(version, "torque"))
        return true;

    /* A module may change PBS_VERSION. Torque alone sets the first two, and never the last. */
    return getenv("PBS_NUM_NODES") && getenv("PBS_NUM_PPN") && !getenv("PBS_JOBDIR");
}

bool torque_owns_command(const char *path)
{
    return lookup_beside(path, "qchkpt") || lookup_beside(path, "pbs_track");
}

int torque_refuse(struct error *err)
{
    char *name = pbs_program("pbsnodes");
    char *path = lookup_program(name, getenv("PATH"));
    int result = path && torque_owns_command(path)
                     ? error_set(err, TORQUE_UNSUPPORTED " (%s is Torque's)", path)
                     : 0;

    free(path);
    free(name);
    return result;
}
