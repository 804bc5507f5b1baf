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

int scheduler_explain_lack(struct error *err)
{
    struct buf sought = {0};

    for (enum scheduler_kind kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (scheduler_submit(kind))
            buf_printf(&sought, "%s %s", sought.len ? " nor" : "neither",
                       scheduler_submit(kind)->sought);
    error_set(err, "this host has %s", buf_str(&sought));
    buf_free(&sought);
    return -1;
}

int submit_refuse_unusual(char *const *args, const char *what, struct error *err)
{
    for (; *args; args++)
        if (!strcmp(*args, "-t") || !strncmp(*args, "-J", 2) || !strcmp(*args, "-I"))
            return error_set(err, "%s: %s cannot be an array or an interactive job", *args, what);
    return 0;
}
