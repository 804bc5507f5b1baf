/* qtether-pmix: a step's helper for PMIx. It is a program of its own because of libpmix. Linked
 * into qtether-step, that library and those that it needs would be loaded for every step, and a
 * host that lacks them could not even write output files. */
#include <stdio.h>
#include <string.h>

#include "step/common/relay_service.h"
#include "step/pmix/pmix_service.h"

/* For qtether doctor. */
static int name_library(void)
{
    const char *library = pmix_service_library();

    if (library)
        puts(library);
    else
        fputs("this qtether was built without libpmix\n", stderr);
    return !library;
}

int main(int argc, char **argv)
{
    static const struct step_service *const services[] = {&relay_service, &pmix_service, NULL};

    if (argc == 2 && !strcmp(argv[1], "--library"))
        return name_library();
    return step_helper_main(argc, argv, services);
}
