#include "farm/blocks/backlog.h"

#include <stdlib.h>

enum {
    LONG_BACKLOG = 8, /* times what a block holds */
    WAITS_REPAID = 4  /* a block that is of use runs for this many times its wait in the queue */
};

/* How readily a block is given up, from not at all. */
enum spareness {
    SPARE_NEVER,
    SPARE_LAST_HOLDER, /* of less urgent tasks */
    SPARE_ONE_OF_SEVERAL,
    SPARE_DRAINING, /* it has tasks, and fits none that wait */
    SPARE_QUEUED,
    SPARE_UNUSED
};

/* The farm leaves out a host that has fewer slots than a usual task takes. */
struct block_need backlog_need(const struct task_shape *s, unsigned slots_each)
{
    return (struct block_need){task_shape_ranks(s), MAX(s->cpus, slots_each), s->gpus, s->memory,
                               s->time_ms};
}

void backlog_read(struct backlog *l, const struct farm_core *core, const struct refusals *refusals,
                  uint64_t now)
{
    unsigned each = core->options->slots_each;
    struct farm_load load = dispatch_load(core->dispatch);
    struct task_demand *demand;
    size_t count = dispatch_demand(core->dispatch, &demand);

    l->count = 0;
    for (size_t i = 0; i < count && l->count < BACKLOG_ROWS - 1; i++) {
        struct backlog_row row = {demand[i], backlog_need(&demand[i].shape, each),
                                  .left = demand[i].count};

        if (!refusals_find(refusals, &row.need, now))
            l->rows[l->count++] = row;
    }
    free(demand);
    l->usual = load.waiting - load.placed;
    l->usual_for_new_blocks =
        MIN(retry_policy_counts(core->retry_policy)->waiting[NEED_NEW_BLOCK], l->usual);
    if (l->usual)
        l->rows[l->count++] =
            (struct backlog_row){.demand = {.shape.cpus = each, .count = l->usual},
                                 .need = {.ranks = 1, .cpus = each},
                                 .is_usual = true,
                                 .left = l->usual};
}

struct block_room {
    bool holds;
    uint64_t now, new; /* tasks that it can start; of those, with all of its time before them */
};

static bool has_hosts(const struct block *k)
{
    return k->farm_job && k->farm_job->introduced;
}

/* *SLOTS are those that more urgent tasks have left. */
static struct block_room room_to_come(const struct block *k, const struct backlog_row *row,
                                      uint64_t *slots)
{
    uint64_t each = (uint64_t)row->need.ranks * row->need.cpus;
    uint64_t room = block_request_room(&k->request, &row->need);
    uint64_t taken = MIN(room, *slots / each);

    *slots -= MIN(taken, row->left) * each;
    return (struct block_room){room > 0, taken, taken};
}

static struct block_room room_for_usual(const struct backlog *l, const struct block *k,
                                        uint64_t now)
{
    struct block_facts f = block_facts(k, now);

    if (k->request.holds_gpus)
        return (struct block_room){0};
    return (struct block_room){f.task_slots_open &&
                                   l->usual > (f.task_slots_new ? 0 : l->usual_for_new_blocks),
                               f.task_slots_free, f.task_slots_new};
}

static struct block_room room_for_placed(const struct block *k, const struct task_demand *demand,
                                         uint64_t now)
{
    const struct farm_job *j = k->farm_job;

    if (!j->count || (demand->need == NEED_NEW_BLOCK && now > j->hosts->host.new_until))
        return (struct block_room){0};
    return (struct block_room){
        .holds = dispatch_room(j->core->dispatch, j, &demand->shape, true, now) > 0,
        .now = dispatch_room(j->core->dispatch, j, &demand->shape, false, now)};
}

void backlog_offer(struct backlog *l, struct block *k, uint64_t now)
{
    bool is_heard = !k->told_silent && !k->gone_at;
    uint64_t slots = k->request.slots;

    k->serves = 0;
    for (struct backlog_row *row = l->rows; row < l->rows + l->count; row++) {
        struct block_room room = !has_hosts(k)   ? room_to_come(k, row, &slots)
                                 : row->is_usual ? room_for_usual(l, k, now)
                                                 : room_for_placed(k, &row->demand, now);

        k->serves |= (uint64_t)room.holds << (row - l->rows);
        row->holders += room.holds;
        if (!is_heard)
            continue;
        row->left -= MIN(row->left, room.now);
        if (row->is_usual)
            l->new_room += room.new;
    }
}

static bool is_short(const struct backlog *l, const struct backlog_row *row)
{
    return row->left || (row->is_usual && l->usual_for_new_blocks > l->new_room);
}

const struct backlog_row *backlog_next(const struct backlog *l)
{
    const struct backlog_row *best = NULL;

    for (const struct backlog_row *row = l->rows; row < l->rows + l->count; row++)
        if (is_short(l, row) && (!best || row->holders < best->holders))
            best = row;
    return best;
}

static unsigned tasks_of(const struct block *k, uint64_t now)
{
    return has_hosts(k) ? block_facts(k, now).tasks : 0;
}

/* Or two kinds of task that share no block would take turns after each wave. */
static bool has_had_its_turn(const struct block *k, uint64_t patience, uint64_t now)
{
    return has_hosts(k) &&
           now - k->since >= MAX(patience, WAITS_REPAID * (k->since - k->submitted_at));
}

static enum spareness spareness_of(const struct backlog *l, const struct backlog_row *starved,
                                   const struct block *k, uint64_t patience, uint64_t now)
{
    if (!k->serves)
        return tasks_of(k, now) ? SPARE_DRAINING : SPARE_UNUSED;
    for (const struct backlog_row *row = l->rows; row < l->rows + l->count; row++)
        if (k->serves >> (row - l->rows) & 1 && row->holders == 1)
            return row > starved && has_had_its_turn(k, patience, now) ? SPARE_LAST_HOLDER
                                                                       : SPARE_NEVER;
    return has_hosts(k) ? SPARE_ONE_OF_SEVERAL : SPARE_QUEUED;
}

/* It was made for other tasks, or for fewer, and a new one should hold twice as many. One that got
 * less than was asked for is as good as any. */
static bool is_outgrown(const struct backlog *l, const struct backlog_row *row,
                        const struct block *k, const struct block_wish *wish)
{
    uint64_t bit = 1ULL << (row - l->rows);
    uint64_t room = block_request_room(&k->request, &row->need);
    bool is_for_them = block_need_covers(&k->need, &row->need) && k->need.cpus == row->need.cpus;

    return (k->serves & (2 * bit - 1)) == bit && room && (!is_for_them || room >= k->tasks) &&
           2 * room <= block_wish_tasks(wish, &row->need, row->left) &&
           row->left >= LONG_BACKLOG * room;
}

static bool is_better_victim(const struct block *k, enum spareness s, const struct block *best,
                             enum spareness of_best, uint64_t now)
{
    return s > of_best || (best && s == of_best && tasks_of(k, now) <= tasks_of(best, now));
}

/* One goes at a time. But one that drains may take long, so an unused one goes beside it. */
struct block *backlog_victim(const struct backlog *l, const struct backlog_row *row,
                             const struct block_list *all, const struct block_wish *wish,
                             uint64_t patience, uint64_t now)
{
    enum spareness of_best = SPARE_NEVER;
    struct block *best = NULL;
    bool one_drains = false;
    struct block *k;

    TAILQ_FOREACH (k, all, entry) {
        enum spareness s = SPARE_NEVER;

        if (k->phase > BLOCK_LINKED)
            return NULL;
        one_drains |= k->retired;
        if (k->retired || (k->farm_job && !has_hosts(k)))
            continue;
        if (!row->holders && (!row->is_usual || k->request.holds_gpus))
            s = spareness_of(l, row, k, patience, now);
        else if (has_had_its_turn(k, patience, now) && is_outgrown(l, row, k, wish))
            s = SPARE_ONE_OF_SEVERAL;
        if (is_better_victim(k, s, best, of_best, now)) {
            best = k;
            of_best = s;
        }
    }
    return one_drains && of_best < SPARE_QUEUED ? NULL : best;
}
