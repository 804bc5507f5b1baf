#include "farm/control/control_protocol.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/job/statedir.h"

struct job control_rendezvous(const struct stat *journal)
{
    struct job name = {0};

    snprintf(name.id, sizeof name.id, "farm-%jx-%jx", (uintmax_t)journal->st_dev,
             (uintmax_t)journal->st_ino);
    return name;
}

char *control_key_directory(void)
{
    char *state = statedir_path();
    char *directory = xasprintf("%s/callers", state);

    free(state);
    return directory;
}
