/* qtether-step: the one helper of a step on a host. A step that needs no service starts none. */
#include <string.h>

#include "lib/util/spawn.h"
#include "step/common/relay_service.h"
#include "step/helper/services.h"
#include "step/pmi/pmi_service.h"

/* The stage comes after the files, since its answer speaks for both. */
static const struct step_service *const services[] = {
    &relay_service, &files_service, &stage_service, &pmi_service, NULL,
};

int main(int argc, char **argv)
{
    /* A terminal's keeper has to be its program's parent, and so is launched in that one's place.
     */
    if (argc > 2 && !strcmp(argv[1], "terminal"))
        spawn_exit_as(run_on_terminal(argv + 2, NULL));
    if (argc > 3 && !strcmp(argv[1], "session"))
        spawn_exit_as(run_on_terminal(argv + 3, argv[2]));
    return step_helper_main(argc, argv, services);
}
