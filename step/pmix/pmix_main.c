/* qtether-pmix: a step's helper for PMIx. It is a program of its own because of libpmix. Linked
 * into qtether-step, that library and those that it needs would be loaded for every step, and a
 * host that lacks them could not even write output files. */
#include "step/common/relay_service.h"
#include "step/pmix/pmix_service.h"

int main(int argc, char **argv)
{
    static const struct step_service *const services[] = {&relay_service, &pmix_service, NULL};

    return step_helper_main(argc, argv, services);
}
