/* qtether-verbs VERB [ARGS...]: what qtether becomes for the verbs that it does not hold itself. */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "cmd/verbs.h"
#include "lib/util/error.h"
#include "lib/util/mem.h"
#include "plugin/scheduler.h"

static const struct {
    const char *name;
    int (*main)(char **argv);
} verbs[] = {
    {"alloc", alloc_main},
    {"config", config_main},
    {"doctor", doctor_main},
    {"farm", farm_main},
    {"farm-control", farm_control_main},
    {"install", install_main},
    {"status", status_main},
    {"steps", steps_main},
    {"uninstall", uninstall_main},
    {"why", why_main},
};

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, "qtether"); /* for top and killall */
    for (size_t i = 0; argc > 1 && i < COUNT_OF(verbs); i++) {
        if (!strcmp(argv[1], verbs[i].name)) {
            job_find_variables();
            return verbs[i].main(argv + 1);
        }
    }
    fputs("qtether-verbs is started by qtether, and not by hand; see qtether(1)\n", stderr);
    return EXIT_USAGE;
}
