#include "cmd/srun_options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/util/text.h"
#include "step/controller/run_options.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    PARTS_MAX = 3,
    PART_MAX = 10000000
};

static bool read_seconds(char *text, uint64_t *seconds)
{
    static const unsigned units[PARTS_MAX] = {HOUR, MINUTE, 1};
    const char *days = strchr(text, '-') ? strsep(&text, "-") : NULL;
    uint64_t parts[PARTS_MAX];
    size_t count = 0;

    *seconds = 0;
    if (days && !text_uint(days, PART_MAX, seconds))
        return false;
    *seconds *= DAY;
    while (text)
        if (count == PARTS_MAX || !text_uint(strsep(&text, ":"), PART_MAX, &parts[count++]))
            return false;
    for (size_t i = 0; i < count; i++)
        *seconds += parts[i] * units[days || count == PARTS_MAX ? i : i + 1];
    return true;
}

int srun_time(const struct option_use *use, void *field, struct error *err)
{
    char *text = xstrdup(use->text);
    uint64_t seconds = 0;
    bool sound = !strcasecmp(text, "unlimited") || !strcasecmp(text, "infinite") ||
                 read_seconds(text, &seconds);

    free(text);
    *(uint64_t *)field = 1000 * seconds;
    return sound ? 0
                 : error_set(err,
                             "%s takes minutes, M:S, H:M:S or D-H[:M[:S]], and not '%s'; --timeout "
                             "takes times such as 90s",
                             use->spelling, use->text);
}

int srun_export(const struct option_use *use, void *field, struct error *err)
{
    struct exported *e = field;
    struct strv items = {0};
    bool sound;

    strv_split(&items, use->text, ",");
    sound = items.count;
    e->only_named = true;
    for (size_t i = 0; i < items.count; i++) {
        sound &= *items.v[i] != '=';
        if (!strcasecmp(items.v[i], "all"))
            e->only_named = false;
        else if (strcasecmp(items.v[i], "none") != 0)
            strv_add(strchr(items.v[i], '=') ? &e->values : &e->names, items.v[i]);
    }
    strv_free(&items);
    return sound ? 0
                 : error_set(err, "%s takes ALL, NONE, NAME and NAME=VALUE, parted by commas",
                             use->spelling);
}

#define FOR_QSUB "that is asked of qsub, for the whole job"

const struct option_advice srun_advice[] = {
    {"--nodes", "for one rank on each of H hosts, give -N H --per-host 1"},
    {"--overcommit", "give --oversubscribe"},
    {"-O", "give --oversubscribe"},
    {"--multi-prog", "part the programs by a colon: A : -n 3 B"},
    {"--cpu-bind", "give --bind slots or --bind none"},
    {"--exact", "a step always takes only the slots that its ranks need"},
    {"--exclusive", "steps never share slots, unless --overlap is given"},
    {"--input", "give --stdin, with a rank, all or none"},
    {"--mem", FOR_QSUB},
    {"--mem-per-cpu", FOR_QSUB},
    {"--gres", "ask qsub for the job's GPUs, and give --gpus-per-task"},
    {"--gpus", "give --gpus-per-task"},
    {"--gpus-per-node", "give --gpus-per-task"},
    {"--gpu-bind", "with --gpus-per-task each rank has its own GPUs, and cores near them"},
    {"--partition", FOR_QSUB},
    {"-p", FOR_QSUB},
    {"--account", FOR_QSUB},
    {"--job-name", FOR_QSUB},
    {0},
};
