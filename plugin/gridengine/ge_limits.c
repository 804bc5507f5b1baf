/* The limits that the shepherd has given our script or task. */
#include <math.h>
#include <stdio.h>

#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/gevalue.h"

/* NAN if it is missing or UNDEFINED. */
static double configured(const struct strv *config, const char *prefix, const char *name,
                         const char *suffix)
{
    char key[64];
    double value;

    snprintf(key, sizeof key, "%s%s%s", prefix, name, suffix);

    const char *text = strv_get(config->v, key);
    return text && gevalue_number(text, &value) ? value : NAN;
}

bool ge_has_limit(const struct strv *config, const char *name)
{
    return isfinite(configured(config, "s_", name, "")) ||
           isfinite(configured(config, "h_", name, ""));
}

/* As the shepherd works them out, in its setrlimits(). */
void ge_add_limits(struct softlimits *l)
{
    static const struct {
        const char *name;
        int resource;
        bool per_slot;
        double least;
    } known[] = {
        {"cpu", RLIMIT_CPU, true, 2},          {"fsize", RLIMIT_FSIZE, false, 15 << 10},
        {"data", RLIMIT_DATA, true, 10 << 20}, {"stack", RLIMIT_STACK, true, 1 << 20},
        {"core", RLIMIT_CORE, false, 0},       {"rss", RLIMIT_RSS, false, 10 << 20},
        {"vmem", RLIMIT_AS, true, 10 << 20},   {"descriptors", RLIMIT_NOFILE, true, 100},
        {"maxproc", RLIMIT_NPROC, true, 20},   {"memorylocked", RLIMIT_MEMLOCK, true, 4 << 10},
    };
    struct strv config = {0};

    gespool_read("config", &config);

    double slots = configured(&config, "", "host_slots", "");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        double soft = configured(&config, "s_", known[i].name, "");
        double hard = configured(&config, "h_", known[i].name, "");
        const char *side = isnan(soft) || hard < soft ? "h_" : "s_";
        double value = configured(&config, side, known[i].name, "");

        if (isnan(value))
            continue;
        value = MAX(value, known[i].least);
        if (known[i].per_slot && slots > 1 &&
            !(configured(&config, side, known[i].name, "_is_consumable_job") > 0))
            value *= slots;
        softlimits_set(l, known[i].resource, value < 0x1p63 ? (uint64_t)value : RLIM64_INFINITY);
    }
    strv_free(&config);
}
