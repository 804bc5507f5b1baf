/* The first hop, as agent_start.c and a scheduler play it. In a storm an attempt may fail, hang, or
 * be reported as failed while its agent comes all the same. */
#include <stdlib.h>

#include "tests/sim/sim.h"

enum phase {
    IDLE,
    PAUSING,
    ASKING,
    RUNNING, /* the scheduler's task */
    ENDING   /* ... is over, and word of that is on its way */
};

struct start {
    LIST_ENTRY(start) entry;
    struct agent *parent, *child;
    unsigned node;
    enum phase phase;
    bool wanted, linked;
    struct alarm step, deadline;
};

static void give_up(struct start *s)
{
    alarm_at(&s->deadline, NEVER);
    if (s->wanted)
        agent_tell_news(s->parent, s->node, QT_HOST_FAILED, true);
    s->wanted = false;
}

static void ask(struct start *s)
{
    s->phase = ASKING;
    alarm_in(&s->step, world.storm && one_in(20) ? below(world.storm_ms) : between(5, 400));
}

static void fail(struct start *s)
{
    s->child = NULL;
    s->phase = IDLE;
    if (world.storm && one_in(4))
        give_up(s);
    if (s->wanted) {
        agent_tell_news(s->parent, s->node, QT_HOST_STARTING, true);
        s->phase = PAUSING;
        alarm_in(&s->step, between(100, 2000));
    }
}

static void run_task(struct start *s)
{
    bool trouble = world.storm && one_in(world.agents < SMALL_JOB ? 5 : 100);

    if (trouble && one_in(2)) {
        fail(s);
        return;
    }
    s->phase = RUNNING;
    s->child = agent_new(s->node, s->parent);
    s->child->start = s;
    if (trouble) {
        s->child->stalled_until = world.now + below(world.storm_ms);
        s->child->stalled_ms = s->child->stalled_until - world.now;
        fail(s);
    }
}

static void on_step(void *arg)
{
    struct start *s = arg;

    if (s->parent->state != AGENT_JOINED || agent_puts_off(s->parent, &s->step))
        return;
    if (s->phase == PAUSING && s->wanted) {
        ask(s);
    } else if (s->phase == PAUSING) {
        s->phase = IDLE;
    } else if (s->phase == ASKING) {
        run_task(s);
    } else if (s->linked) {
        s->phase = IDLE;
        if (s->child->joined)
            agent_tell_news(s->parent, s->node, QT_HOST_IDLE, true);
    } else {
        fail(s);
    }
}

static void on_deadline(void *arg)
{
    struct start *s = arg;

    if (s->parent->state == AGENT_JOINED && !agent_puts_off(s->parent, &s->deadline))
        give_up(s);
}

static struct start *find(const struct agent *parent, unsigned node)
{
    struct start *s;

    LIST_FOREACH (s, &parent->starts, entry)
        if (s->node == node)
            return s;
    return NULL;
}

void start_order(struct agent *parent, const qt_start_host *order)
{
    struct start *s = find(parent, order->about);

    if (!s) {
        s = xcalloc(1, sizeof *s);
        s->parent = parent;
        s->node = order->about;
        alarm_init(&s->step, on_step, s);
        alarm_init(&s->deadline, on_deadline, s);
        LIST_INSERT_HEAD(&parent->starts, s, entry);
    }
    if (s->linked)
        return;
    s->wanted = true;
    alarm_in(&s->deadline, order->timeout_ms);
    if (s->phase <= PAUSING)
        ask(s);
}

void start_reached(struct agent *parent, unsigned node)
{
    struct start *s = find(parent, node);

    if (s) {
        s->linked = true;
        s->wanted = false;
        give_up(s);
    }
}

bool start_is_linked(const struct start *s)
{
    return s->linked;
}

void start_task_ended(const struct agent *a)
{
    if (a->start->child == a && a->start->phase == RUNNING) {
        a->start->phase = ENDING;
        alarm_in(&a->start->step, between(1, 1500));
    }
}

void starts_free(struct agent *parent)
{
    for (struct start *s = LIST_FIRST(&parent->starts), *next; s; s = next) {
        next = LIST_NEXT(s, entry);
        alarm_at(&s->step, NEVER);
        alarm_at(&s->deadline, NEVER);
        free(s);
    }
}
