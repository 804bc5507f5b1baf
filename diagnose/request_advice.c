#include "diagnose/request_advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/util/table.h"

enum {
    MIB = 1 << 20,
    GIB = 1 << 30,
    MEMORY_LEAST = 64 * MIB,
    MEMORY_NOTABLE = 256 * MIB,
    MINUTE_MS = 60000,
    HOUR_MS = 60 * MINUTE_MS,
    TIME_NOTABLE_MS = 10 * MINUTE_MS,
    CPUS_MOST = 1 << 16
};

/* Takes VALUE. */
PRINTF_LIKE(4, 5)
static void advise(json_t *advice, const char *key, json_t *value, const char *fmt, ...)
{
    char because[200];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(because, sizeof because, fmt, ap);
    va_end(ap);
    json_object_set_new(advice, key, json_pack("{s:o, s:s}", "value", value, "because", because));
}

static uint64_t round_up(uint64_t amount, uint64_t step)
{
    return (amount + step - 1) / step * step;
}

/* A tenth of a CPU is left to the threads of a runtime. */
static uint64_t whole_cpus(double used)
{
    return (uint64_t)MAX(MIN(used + 0.9, CPUS_MOST), 1);
}

/* Returns the number, if it is fewer than was asked for, and otherwise 0. */
static uint64_t advise_cpus(const struct group_usage *u, json_t *advice)
{
    uint64_t fewer = whole_cpus(u->most_cpus);

    if (!u->cpus_known || !u->succeeded)
        return 0;
    if (u->mean_cpus >= 1.5 * (double)u->asked.cpus)
        advise(advice, "cpus", json_integer((json_int_t)whole_cpus(u->mean_cpus)),
               "they kept %.1f CPUs busy, and asked for %" PRIu64, u->mean_cpus, u->asked.cpus);
    if (2 * fewer > u->asked.cpus || u->time.ended_at || u->time.is_unsure)
        return 0;
    advise(advice, "cpus", json_integer((json_int_t)fewer),
           "the busiest kept %.1f of its %" PRIu64 " CPUs busy on average", u->most_cpus,
           u->asked.cpus);
    return fewer;
}

/* A task that was ended under ASKED and is no longer here may have run in another group since. */
static bool tells_need(const struct group_usage *u, const struct limit_history *h, uint64_t asked)
{
    return u->succeeded && !h->is_unsure && !h->is_open && (!h->ended_at || h->ended_at < asked);
}

static uint64_t round_memory(uint64_t bytes)
{
    uint64_t step = MEMORY_LEAST;

    while (step <= bytes / 8)
        step *= 2;
    return round_up(MAX(bytes, 1), step);
}

static json_t *memory_value(uint64_t bytes)
{
    char text[32];

    snprintf(text, sizeof text, "%" PRIu64 "%c", bytes / (bytes % GIB ? MIB : GIB),
             bytes % GIB ? 'M' : 'G');
    return json_text(text);
}

static void advise_memory(const struct group_usage *u, json_t *advice)
{
    uint64_t asked = u->asked.memory;
    uint64_t enough = round_memory(MAX(u->peak_bytes + u->peak_bytes / 4, 2 * u->memory.ended_at));
    struct amount peak = amount_of_bytes(u->peak_bytes);

    if (u->peak_is_partial || !asked)
        return;
    if (u->memory.is_open && enough > asked)
        advise(advice, "memory", memory_value(enough),
               "one was ended for its memory at %s, so what it needs is not known",
               amount_of_bytes(u->memory.ended_at).s);
    else if (!u->peak_bytes || !tells_need(u, &u->memory, asked))
        return;
    else if (u->peak_bytes >= asked - asked / 10)
        advise(advice, "memory", memory_value(enough), "one held %s of its %s", peak.s,
               amount_of_bytes(asked).s);
    else if (2 * enough <= asked && asked - enough >= MEMORY_NOTABLE)
        advise(advice, "memory", memory_value(enough), "none held more than %s of its %s", peak.s,
               amount_of_bytes(asked).s);
}

static uint64_t round_time(uint64_t ms)
{
    return round_up(MAX(ms, 1), ms > 3ULL * HOUR_MS    ? HOUR_MS
                                : ms > TIME_NOTABLE_MS ? 5 * MINUTE_MS
                                                       : MINUTE_MS);
}

static json_t *time_value(uint64_t ms)
{
    char text[32];

    snprintf(text, sizeof text, "%" PRIu64 "%c", ms / (ms % HOUR_MS ? MINUTE_MS : HOUR_MS),
             ms % HOUR_MS ? 'm' : 'h');
    return json_text(text);
}

/* On FEWER_CPUS, a task takes at worst as long as before, and then their time for all its work. */
static void advise_time(const struct group_usage *u, uint64_t fewer_cpus, json_t *advice)
{
    uint64_t asked = u->asked.time_ms;
    uint64_t slowest = u->longest_ms + (fewer_cpus ? u->most_cpu_ms / fewer_cpus : 0);
    uint64_t enough = round_time(MAX(slowest + slowest / 2, 2 * u->time.ended_at));
    struct amount longest = amount_of_us(u->longest_ms * 1000);
    struct amount limit = amount_of_us(asked * 1000);

    if (u->time.is_open && enough > asked)
        advise(advice, "time", time_value(enough),
               "one was ended for its time after %s, so what it needs is not known",
               amount_of_us(u->time.ended_at * 1000).s);
    else if (!tells_need(u, &u->time, asked))
        return;
    else if (!asked && u->longest_ms >= TIME_NOTABLE_MS)
        advise(advice, "time", time_value(enough), "one took %s, and none stated a time",
               longest.s);
    else if (asked && slowest >= asked - asked / 10)
        advise(advice, "time", time_value(enough), "one took %s of its %s%s", longest.s, limit.s,
               fewer_cpus ? ", and may take longer on fewer CPUs" : "");
    else if (3 * enough <= asked && asked - enough >= TIME_NOTABLE_MS)
        advise(advice, "time", time_value(enough), "none took more than %s of its %s", longest.s,
               limit.s);
}

json_t *request_advice(const struct group_usage *u)
{
    json_t *advice = xcheck(json_object());
    uint64_t fewer_cpus = advise_cpus(u, advice);

    advise_memory(u, advice);
    advise_time(u, fewer_cpus, advice);
    if (json_object_size(advice))
        return advice;
    json_decref(advice);
    return NULL;
}
