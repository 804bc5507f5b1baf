#include "plugin/common/block_request.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    MARGIN_LEAST_MS = 3000,
    MARGIN_MOST_MS = 60000,
    MARGIN_SHARE = 20,
    START_LEAST_MS = 2000, /* from a block's start to its first task */
    START_AMPLE_MS = 60000,
    BLOCK_SLOTS_MAX = 1 << 24,
    MEMORY_MARGIN = 64 << 20,
    MEMORY_A_SLOT_LEAST = 1 << 30,
};

/* Above this, memory is what a host runs out of first. */
static const uint64_t memory_a_slot_usual = 4ULL << 30;

uint64_t block_margin_ms(uint64_t time_ms)
{
    return MIN(MAX(time_ms / MARGIN_SHARE, MARGIN_LEAST_MS), MARGIN_MOST_MS);
}

static uint64_t seconds_around(uint64_t task_ms)
{
    uint64_t margin = block_margin_ms(task_ms + task_ms / (MARGIN_SHARE - 1));

    return (task_ms + margin + 999) / 1000;
}

static uint64_t task_time(const struct block_wish *wish, const struct block_need *need)
{
    return MAX(need->time_ms, wish->task_ms);
}

uint64_t block_least_seconds(const struct block_wish *wish, const struct block_need *need)
{
    return seconds_around(task_time(wish, need) + START_LEAST_MS);
}

uint64_t block_rank_memory(const struct block_need *need, bool tight)
{
    return tight || !need->memory ? need->memory
                                  : MAX(need->memory, (uint64_t)need->cpus * MEMORY_A_SLOT_LEAST);
}

uint64_t block_memory_with_margin(uint64_t memory)
{
    return memory + memory / MARGIN_SHARE + MEMORY_MARGIN;
}

bool block_wish_picks_hosts(const struct block_wish *w)
{
    for (char *const *arg = w->args; *arg; arg++)
        if (text_starts_with(*arg, "-q") || text_starts_with(*arg, "-l"))
            return true;
    return false;
}

bool block_request_names_resource(char *const *args, const char *name)
{
    struct strv resources = {0};
    size_t len = strlen(name);
    bool found = false;

    for (; *args; args++)
        if (text_starts_with(*args, "-l"))
            strv_split(&resources, (*args)[2] || !args[1] ? *args + 2 : args[1], ", ");
    for (size_t i = 0; i < resources.count; i++)
        found |= !strncmp(resources.v[i], name, len) && resources.v[i][len] == '=';
    strv_free(&resources);
    return found;
}

static int check_arguments(char *const *args, struct error *err)
{
    static const char *const own[] = {"h_rt", "s_rt", "walltime"};

    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (block_request_names_resource(args, own[i]))
            return error_set(err, "the farm sets %s itself; give the time with --block-time",
                             own[i]);
    return submit_refuse_unusual(args, "a block", err);
}

static int check_time(uint64_t time_ms, const struct block_wish *wish, struct error *err)
{
    struct amount time = amount_of_us(time_ms * 1000);
    uint64_t margin = block_margin_ms(time_ms);
    bool lowered = time_ms < wish->time_ms;

    if (wish->task_ms + margin >= time_ms)
        return error_set(err, "a block of %s%s is too short for a task of %s and %s to spare",
                         time.s, lowered ? ", the queue's limit," : "",
                         wish->task_ms ? amount_of_us(wish->task_ms * 1000).s : "any length",
                         amount_of_us(margin * 1000).s);
    if (lowered && !wish->quiet)
        fprintf(stderr, "qtether: blocks ask for %s, which is the queue's limit\n", time.s);
    return 0;
}

bool block_need_covers(const struct block_need *a, const struct block_need *b)
{
    return a->ranks >= b->ranks && a->cpus >= b->cpus && a->gpus >= b->gpus &&
           !a->gpus == !b->gpus && a->memory >= b->memory && a->time_ms >= b->time_ms;
}

int block_wish_prepare(struct block_wish *w, const char *scheduler, struct error *err)
{
    w->system = scheduler_submit(scheduler ? scheduler_named(scheduler) : scheduler_of_host());
    if (w->system)
        return check_arguments(w->args, err);
    scheduler_explain_lack(err);
    return error_prefix(err, "--submit");
}

int block_wish_allows(const struct block_wish *w, const struct block_need *need, struct error *err)
{
    uint64_t slots = (uint64_t)need->ranks * need->cpus;
    uint64_t least_ms = block_least_seconds(w, need) * 1000;

    if (w->slots_is_limit && slots > w->slots)
        return error_set(err, "it takes %" PRIu64 " slots, and --block-slots is %u", slots,
                         w->slots);
    if (slots > BLOCK_SLOTS_MAX)
        return error_set(err, "it takes %" PRIu64 " slots, and a block has at most %u", slots,
                         BLOCK_SLOTS_MAX);
    if (w->time_is_limit && need->time_ms && least_ms > w->time_ms)
        return error_set(err, "it takes a block of %s, and --block-time is %s",
                         amount_of_us(least_ms * 1000).s, amount_of_us(w->time_ms * 1000).s);
    return 0;
}

unsigned block_wish_tasks(const struct block_wish *w, const struct block_need *need,
                          uint64_t waiting)
{
    uint64_t tasks = w->slots / ((uint64_t)need->ranks * need->cpus);
    bool is_scarce = need->gpus || need->memory / need->cpus > memory_a_slot_usual;

    return (unsigned)MAX(is_scarce ? MIN(tasks, waiting) : tasks, 1);
}

static void begin(struct block_request *r, const struct block_wish *wish)
{
    *r = (struct block_request){.system = wish->system,
                                .time_ms = (wish->time_ms + 999) / 1000 * 1000,
                                .slots = wish->slots};
}

int block_request_make(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    begin(r, wish);
    r->parts = (struct block_need){.ranks = r->slots / wish->slots_each, .cpus = wish->slots_each};
    if (r->system->fit_block(r, wish, err) < 0)
        return -1;
    return check_time(r->time_ms, wish, err);
}

enum block_answer block_request_shape(struct block_request *r, const struct block_wish *wish,
                                      const struct block_need *need, unsigned tasks,
                                      struct error *err)
{
    uint64_t ample_ms = seconds_around(task_time(wish, need) + START_AMPLE_MS) * 1000;

    begin(r, wish);
    if (block_wish_allows(wish, need, err) < 0)
        return BLOCK_REFUSED;
    if (!wish->time_is_limit)
        r->time_ms = MAX(r->time_ms, ample_ms);
    if (r->time_ms < block_least_seconds(wish, need) * 1000) {
        error_set(err, "--block-time %s is too short for a task of %s",
                  amount_of_us(r->time_ms * 1000).s, amount_of_us(task_time(wish, need) * 1000).s);
        return BLOCK_REFUSED;
    }
    return r->system->shape_block(r, wish, need, tasks, err);
}

uint64_t block_request_room(const struct block_request *r, const struct block_need *need)
{
    const struct block_need *part = &r->parts;
    uint64_t each = part->cpus / need->cpus;

    if ((r->holds_gpus && !need->gpus) ||
        (need->time_ms && seconds_around(need->time_ms + START_LEAST_MS) * 1000 > r->time_ms))
        return 0;
    if (need->gpus)
        each = MIN(each, part->gpus / need->gpus);
    if (need->memory)
        each = MIN(each, part->memory / need->memory);
    return each * part->ranks / need->ranks;
}

void block_request_copy(struct block_request *to, const struct block_request *from)
{
    *to = *from;
    to->args = (struct strv){0};
    strv_add_all(&to->args, from->args.v);
}

void block_request_free(struct block_request *r)
{
    strv_free(&r->args);
}

void block_request_arguments(const struct block_request *r, const struct strv *avoid,
                             struct strv *args)
{
    strv_add_all(args, r->args.v);
    if (avoid->count && r->system->avoid_hosts)
        r->system->avoid_hosts(r, avoid, args);
}
