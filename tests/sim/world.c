/* Chance, time and the verdict. */
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "tests/sim/sim.h"

enum {
    SLOTS = 1 << 15,
    RINGS_A_MS_MAX = 10000000
};

struct world world;

/* A slot for each millisecond, round and round. */
static LIST_HEAD(, alarm) wheel[SLOTS];

/* SplitMix64, so that a seed means the same with every C library. */
unsigned below(uint64_t limit)
{
    uint64_t z = world.random += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (unsigned)(((z ^ z >> 31) >> 32) * limit >> 32);
}

unsigned between(uint64_t low, uint64_t high)
{
    return (unsigned)low + below(high - low + 1);
}

bool one_in(unsigned n)
{
    return below(n) == 0;
}

void alarm_init(struct alarm *a, void (*ring)(void *arg), void *arg)
{
    *a = (struct alarm){.at = NEVER, .ring = ring, .arg = arg};
}

void alarm_at(struct alarm *a, uint64_t at)
{
    at = MAX(at, world.now);
    if (a->at == at)
        return;
    if (a->at != NEVER)
        LIST_REMOVE(a, entry);
    a->at = at;
    if (at != NEVER)
        LIST_INSERT_HEAD(&wheel[at % SLOTS], a, entry);
}

void alarm_in(struct alarm *a, uint64_t delay_ms)
{
    alarm_at(a, world.now + delay_ms);
}

static struct alarm *next_due(void)
{
    struct alarm *a;

    LIST_FOREACH (a, &wheel[world.now % SLOTS], entry)
        if (a->at == world.now)
            return a;
    return NULL;
}

void run_for(uint64_t ms)
{
    for (uint64_t until = world.now + ms; world.now < until; world.now++) {
        unsigned rings = 0;

        for (struct alarm *a; (a = next_due()); rings++) {
            REQUIRE(rings < RINGS_A_MS_MAX, "something spins without letting time pass");
            alarm_at(a, NEVER);
            a->ring(a->arg);
        }
        world.totals.events += rings;
    }
}

void trace(const char *fmt, ...)
{
    va_list ap;

    if (!world.trace)
        return;
    printf("%9" PRIu64 " ", world.now);
    va_start(ap, fmt);
    vprintf(fmt, ap);
    va_end(ap);
    putchar('\n');
}

void violated(const char *fmt, ...)
{
    va_list ap;

    fflush(stdout);
    fprintf(stderr, "sim: seed %" PRIu64 ", at %" PRIu64 " ms: ", world.seed, world.now);
    va_start(ap, fmt);
    vfprintf(stderr, fmt, ap);
    va_end(ap);
    fprintf(stderr,
            "\nsim: to see it again: sim --agents %u --first %" PRIu64 " --seeds 1 --trace\n",
            world.agents, world.seed);
    _exit(1);
}
