/* sim [--agents N] [--first SEED] [--seeds COUNT] [--trace]
 *
 * Without --agents, each seed has a small job of its own size. */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "lib/util/text.h"
#include "tests/sim/sim.h"

enum {
    SEEDS = 100
};

static void choose_settings(void)
{
    static const unsigned heartbeats[] = {200, 1000, 2000, 5000};
    bool small = world.agents < SMALL_JOB;

    world.fanout = small ? between(2, 6) : 32;
    world.heartbeat_ms = small ? heartbeats[below(COUNT_OF(heartbeats))] : 5000;
    world.silence_ms = world.heartbeat_ms * (small ? between(3, 5) : 3);
    faults_choose_timeout();
    world.launch_timeout_ms = between(world.storm_ms, world.timeout_ms) + 5000;
    trace("fanout %u, silence %" PRIu64 " ms, link.timeout %" PRIu64 " ms", world.fanout,
          world.silence_ms, world.timeout_ms);
}

static void play(void)
{
    bool small = world.agents < SMALL_JOB;
    bool ahead = !small || !one_in(3);

    choose_settings();
    leader_begin();
    for (unsigned node = 1; node <= world.agents; node++)
        if (ahead || one_in(2))
            leader_want(node);
    for (unsigned storms = small ? between(1, 3) : 1; storms; storms--) {
        traffic_begin(small ? between(1, 24) : 64, world.storm_ms, small && one_in(4));
        faults_storm();
        settle();
    }
}

static void run_seed(uint64_t seed, unsigned agents)
{
    world =
        (struct world){.seed = seed, .random = seed, .trace = world.trace, .totals = world.totals};
    world.agents = between(2, one_in(4) ? 100 : 30);
    if (agents)
        world.agents = agents;
    world.hosts = xcalloc(world.agents + 1, sizeof *world.hosts);
    for (unsigned node = 0; node <= world.agents; node++)
        world.hosts[node].may_lose_at = NEVER;
    play();
    traffic_free();
    network_free();
    for (struct agent *a = SLIST_FIRST(&world.all), *next; a; a = next) {
        next = SLIST_NEXT(a, entry);
        agent_free(a);
    }
    roster_free(world.roster);
    free(world.hosts);
}

static void on_crash(int sig)
{
    violated("signal %d", sig);
}

static void print_totals(uint64_t seeds)
{
    const struct totals *t = &world.totals;

    printf("seeds %" PRIu64 "\nevents %" PRIu64 "\nfaults %" PRIu64 "\nrelinks %" PRIu64
           "\nhosts-lost %" PRIu64 "\nsecond-agents %" PRIu64 "\nmessages %" PRIu64
           "\ntasks %" PRIu64 "\nbytes %" PRIu64 "\n",
           seeds, t->events, t->faults, t->relinks, t->lost, t->doubled, t->messages, t->tasks,
           t->bytes);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"agents", required_argument, NULL, 'a'},
                                            {"first", required_argument, NULL, 'f'},
                                            {"seeds", required_argument, NULL, 's'},
                                            {"trace", no_argument, NULL, 't'},
                                            {0}};
    struct sigaction crash = {.sa_handler = on_crash};
    uint64_t agents = 0;
    uint64_t first = 1;
    uint64_t seeds = SEEDS;
    bool usable = true;

    for (int option; usable && (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        world.trace |= option == 't';
        usable = option == 't' || (option == 'a' && text_uint(optarg, QT_NODES_MAX - 1, &agents)) ||
                 (option == 'f' && text_uint(optarg, UINT32_MAX, &first)) ||
                 (option == 's' && text_uint(optarg, UINT32_MAX, &seeds));
    }
    if (!usable || optind < argc) {
        fputs("usage: sim [--agents N] [--first SEED] [--seeds COUNT] [--trace]\n", stderr);
        return 2;
    }
    sigaction(SIGABRT, &crash, NULL);
    sigaction(SIGSEGV, &crash, NULL);
    for (uint64_t seed = first; seed < first + seeds; seed++)
        run_seed(seed, (unsigned)agents);
    print_totals(seeds);
    return 0;
}
