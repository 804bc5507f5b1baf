/* A block that holds the largest of some needs in each respect holds them all. So one question
 * settles most files, and a range of needs is halved only if its question is refused. */
#include "farm/blocks/need_check.h"

#include <stdlib.h>

#include "farm/blocks/backlog.h"

enum {
    QUESTIONS_MAX = 64
};

struct need_inquiry {
    const struct block_wish *wish;
    struct buf needs;
    unsigned questions;
    struct block_need refused;
    struct error why;
};

static int compare_needs(const void *left, const void *right)
{
    const struct block_need *a = left;
    const struct block_need *b = right;
    const uint64_t keys[][2] = {{a->gpus, b->gpus},
                                {a->cpus, b->cpus},
                                {a->ranks, b->ranks},
                                {a->memory, b->memory},
                                {a->time_ms, b->time_ms}};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static struct block_need largest_of(const struct block_need *needs, size_t count)
{
    struct block_need most = *needs;

    for (const struct block_need *n = needs; n < needs + count; n++)
        most = (struct block_need){MAX(most.ranks, n->ranks), MAX(most.cpus, n->cpus),
                                   MAX(most.gpus, n->gpus), MAX(most.memory, n->memory),
                                   MAX(most.time_ms, n->time_ms)};
    return most;
}

static enum block_answer ask_about(struct need_inquiry *q, const struct block_need *need)
{
    struct block_request request;

    if (block_wish_allows(q->wish, need, &q->why) < 0)
        return BLOCK_REFUSED;
    if (q->questions == QUESTIONS_MAX)
        return BLOCK_GRANTED;
    q->questions++;

    enum block_answer answer = block_request_shape(&request, q->wish, need, 1, &q->why);
    block_request_free(&request);
    return answer;
}

// NOLINTNEXTLINE(misc-no-recursion): each call halves COUNT
static enum block_answer check_range(struct need_inquiry *q, const struct block_need *needs,
                                     size_t count)
{
    q->refused = largest_of(needs, count);

    enum block_answer answer = ask_about(q, &q->refused);
    if (answer != BLOCK_REFUSED || count == 1)
        return answer;
    answer = check_range(q, needs, count / 2);
    return answer == BLOCK_GRANTED ? check_range(q, needs + count / 2, count - count / 2) : answer;
}

enum block_answer need_check(struct block_need *needs, size_t count, const struct block_wish *wish,
                             struct block_need *refused, struct error *err)
{
    struct need_inquiry q = {.wish = wish};
    enum block_answer answer = BLOCK_GRANTED;
    size_t distinct = 0;
    size_t without_gpus = 0;

    qsort(needs, count, sizeof *needs, compare_needs);
    for (size_t i = 0; i < count; i++) {
        if (distinct && !compare_needs(&needs[distinct - 1], &needs[i]))
            continue;
        without_gpus += !needs[i].gpus;
        needs[distinct++] = needs[i];
    }
    if (without_gpus)
        answer = check_range(&q, needs, without_gpus);
    if (answer == BLOCK_GRANTED && distinct > without_gpus)
        answer = check_range(&q, needs + without_gpus, distinct - without_gpus);
    *refused = q.refused;
    *err = q.why;
    return answer;
}

static int check_limits(void *wish, const struct task_shape *s, struct error *err)
{
    struct block_need need = backlog_need(s, ((const struct block_wish *)wish)->slots_each);
    struct error why;

    return block_wish_allows(wish, &need, &why) < 0 ? refusals_explain(s, why.text, err) : 0;
}

static int gather(void *arg, const struct task_shape *s, struct error *err)
{
    struct need_inquiry *q = arg;
    struct block_need need = backlog_need(s, q->wish->slots_each);

    buf_add(&q->needs, &need, sizeof need);
    return check_limits((void *)q->wish, s, err);
}

static int blame(void *arg, const struct task_shape *s, struct error *err)
{
    const struct need_inquiry *q = arg;
    struct block_need need = backlog_need(s, q->wish->slots_each);

    return compare_needs(&need, &q->refused) ? 0 : refusals_explain(s, q->why.text, err);
}

/* With no task yet, the arguments for qsub are still worth a check. */
static int check_gathered(struct need_inquiry *q, struct task_table *tasks, struct error *err)
{
    struct block_need usual = {.ranks = 1, .cpus = q->wish->slots_each};
    size_t count = q->needs.len / sizeof usual;
    enum block_answer answer = need_check(count ? (void *)q->needs.data : &usual, MAX(count, 1),
                                          q->wish, &q->refused, &q->why);

    if (answer == BLOCK_GRANTED)
        return 0;
    if (answer == BLOCK_REFUSED && count)
        return task_table_check(tasks, blame, q, err);
    return error_set(err, "no block can run: %s", q->why.text);
}

int need_check_tasks(struct task_table *tasks, const struct block_wish *wish, struct error *err)
{
    struct need_inquiry q = {.wish = wish};
    int result = task_table_check(tasks, gather, &q, err) < 0 ? -1 : check_gathered(&q, tasks, err);

    buf_free(&q.needs);
    return result < 0 ? -1 : task_table_check(tasks, check_limits, (void *)wish, err);
}
