#include "farm/controller/farm_task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "farm/controller/stated_task.h"

struct task_title farm_task_title(const struct farm_task *t)
{
    const char *name = t->spec ? t->spec->name : "";
    struct task_title title;
    char origin[32] = "added";

    if (t->line)
        snprintf(origin, sizeof origin, "line %" PRIu64, t->line);
    snprintf(title.s, sizeof title.s, "task %" PRIu64 " (%.255s%s%s)", t->id, name,
             *name ? ", " : "", origin);
    return title;
}

struct farm_task *farm_task_new(const char *command)
{
    size_t size = strlen(command) + 1;
    struct farm_task *t = xcalloc(1, sizeof *t + size);

    memcpy(t->command, command, size);
    return t;
}

void farm_task_free_all(struct farm_task_list *list)
{
    for (struct farm_task *t = TAILQ_FIRST(list), *next; t; t = next) {
        next = TAILQ_NEXT(t, entry);
        free(t);
    }
    TAILQ_INIT(list);
}

int farm_task_priority(const struct farm_task *t)
{
    return t->spec ? t->spec->priority : 0;
}
