#include "plugin/common/submit.h"

#include <string.h>

enum scheduler_kind scheduler_of_host(void)
{
    for (enum scheduler_kind kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (scheduler_submit(kind) && scheduler_submit(kind)->present())
            return kind;
    return SCHEDULER_LOCAL;
}

enum scheduler_kind scheduler_named(const char *name)
{
    for (enum scheduler_kind kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (!strcmp(name, scheduler_name(kind)))
            return kind;
    return SCHEDULER_LOCAL;
}
