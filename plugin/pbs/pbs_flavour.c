#include "plugin/pbs/pbs_flavour.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/lookup.h"
#include "plugin/pbs/pbsconf.h"

static const struct pbs_flavour flavours[] = {
    {
        .name = "Torque", /* where tm_publish() frees memory twice */
        .unsupported = "Torque is not supported, since qtether's tasks would crash its pbs_mom",
        .version_word = "torque",
        .own_variables = {"PBS_NUM_NODES", "PBS_NUM_PPN"},
        .absent_variable = "PBS_JOBDIR",
        .own_commands = {"qchkpt", "pbs_track"},
        .own_symbol = "tm_adopt",
        .not_published = 15011,
    },
    {
        .name = "PBS", /* OpenPBS and PBS Professional, in which nothing that we use differs */
        .not_published = 15009,
    },
};

static const struct pbs_flavour *const usual = &flavours[COUNT_OF(flavours) - 1];

/* A module may change PBS_VERSION. */
static bool runs_job(const struct pbs_flavour *f)
{
    const char *version = getenv("PBS_VERSION");

    return (version && strcasestr(version, f->version_word)) ||
           (getenv(f->own_variables[0]) && getenv(f->own_variables[1]) &&
            !getenv(f->absent_variable));
}

const struct pbs_flavour *pbs_flavour_of_job(void)
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !runs_job(f))
        f++;
    return f;
}

const struct pbs_flavour *pbs_flavour_of_command(const char *path)
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !lookup_beside(path, f->own_commands[0]) &&
           !lookup_beside(path, f->own_commands[1]))
        f++;
    return f;
}

const struct pbs_flavour *pbs_flavour_of_library(void *library,
                                                 void *(*find)(void *library, const char *name))
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !find(library, f->own_symbol))
        f++;
    return f;
}

int pbs_flavour_check(struct error *err)
{
    char *name = pbs_program("pbsnodes");
    char *path = lookup_program(name, getenv("PATH"));
    const struct pbs_flavour *f = path ? pbs_flavour_of_command(path) : usual;
    int result =
        f->unsupported ? error_set(err, "%s (%s is %s's)", f->unsupported, path, f->name) : 0;

    free(path);
    free(name);
    return result;
}
