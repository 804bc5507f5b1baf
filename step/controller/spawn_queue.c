#include "step/controller/spawn_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "step/controller/world.h"

enum {
    SPAWNS_MAX = 1024, /* that wait or run */
    SLOTS_WAIT_MS = 10000,
    OVERLAP_WAIT_MS = 1000, /* with --oversubscribe, for slots that other steps hold */
    TAG_FIRST = 1 << 16,    /* above those of the step itself, and below those of remote_task.h */
    TAGS = 1 << 30
};

struct queued_spawn {
    LIST_ENTRY(queued_spawn) link;
    struct spawn_queue *queue;
    struct call_origin from;
    struct spawn_plan *plan;
    unsigned tag;
    bool overlaps;
    struct timer *deadline; /* NULL once it has its slots */
};

struct spawn_queue {
    struct loop *loop;
    const struct step_spec *first;
    const struct call_ops *ops;
    void (*granted)(void *arg, struct spawn_plan *plan);
    LIST_HEAD(, queued_spawn) spawns;
    unsigned count, last_number, requests;
    bool closed;
};

static void tell_leader(const struct queued_spawn *s, qt_body body)
{
    struct error ignored; /* it is far from any limit */

    client_send(s->queue->first->client, &(qt_msg){.node = QT_LEADER, .tag = s->tag, .body = body},
                &ignored);
}

static void ask(struct queued_spawn *s, bool overlaps)
{
    bool may_overlap = s->queue->first->options->oversubscribe && !overlaps;

    s->tag = TAG_FIRST + s->queue->requests++ % TAGS;
    s->overlaps = overlaps;
    tell_leader(s, (qt_body){QT_TAKE_SLOTS, {.take = spawn_plan_request(s->plan, overlaps)}});
    timer_in(s->deadline, may_overlap ? OVERLAP_WAIT_MS : SLOTS_WAIT_MS);
}

static void remove_spawn(struct queued_spawn *s)
{
    tell_leader(s, (qt_body){.type = QT_GIVE_SLOTS});
    LIST_REMOVE(s, link);
    s->queue->count--;
    timer_free(s->deadline);
    spawn_plan_destroy(s->plan);
    free(s);
}

static void refuse(struct spawn_queue *q, const struct call_origin *from, const char *why)
{
    char *words = xasprintf("cannot spawn: %s", why);

    call_end(q->ops, from, QT_CALL_NO_ROOM, words);
    free(words);
}

static void refuse_for_slots(struct spawn_queue *q, const struct call_origin *from,
                             const struct spawn_plan *plan, const char *holders)
{
    unsigned ranks = spawn_plan_ranks(plan);
    bool has_gpus = q->first->options->gpus_per_task;
    struct error err;

    error_set(&err, "no free slots%s for %u more rank%s: the job has room for %u in all, and %s%s",
              has_gpus ? " with GPUs" : "", ranks, ranks == 1 ? "" : "s",
              spawn_plan_universe(q->first), holders,
              has_gpus ? "" : "; --oversubscribe allows more ranks than slots");
    refuse(q, from, err.text);
}

static void on_deadline(void *arg)
{
    struct queued_spawn *s = arg;

    if (s->queue->first->options->oversubscribe && !s->overlaps) {
        tell_leader(s, (qt_body){.type = QT_GIVE_SLOTS});
        ask(s, true);
        return;
    }
    if (s->overlaps && !s->queue->first->options->gpus_per_task)
        refuse(s->queue, &s->from, "the job's leader has not answered in 10 s");
    else
        refuse_for_slots(s->queue, &s->from, s->plan, "too few came free in 10 s");
    remove_spawn(s);
}

static void count_ranks(const struct layout *l, unsigned *busy)
{
    for (unsigned i = 0; i < l->host_count; i++)
        busy[l->hosts[i].node - 1] += l->hosts[i].rank_count;
}

/* Beside the ranks of PARENT; or, if that is NULL, beside all that the step has. */
static bool fits_beside(const struct spawn_queue *q, struct spawn_plan *plan,
                        const struct step_spec *parent)
{
    unsigned *busy = xcalloc(q->first->hosts->list.list_len, sizeof *busy);
    const struct queued_spawn *s;

    count_ranks(q->first->layout, busy);
    LIST_FOREACH (s, &q->spawns, link)
        if (!s->deadline && (!parent || parent == spawn_plan_spec(s->plan)))
            count_ranks(spawn_plan_spec(s->plan)->layout, busy);

    bool fits = spawn_plan_fits_beside(plan, busy);
    free(busy);
    return fits;
}

static void enqueue(struct spawn_queue *q, const struct call_origin *from, struct spawn_plan *plan)
{
    const struct run_options *o = q->first->options;
    bool overlaps = (o->overlap || o->oversubscribe) && (!fits_beside(q, plan, NULL) || o->overlap);
    struct queued_spawn *s = xcalloc(1, sizeof *s);

    *s = (struct queued_spawn){.queue = q, .from = *from, .plan = plan};
    s->deadline = timer_new(q->loop, on_deadline, s);
    LIST_INSERT_HEAD(&q->spawns, s, link);
    q->count++;
    q->last_number++;
    ask(s, overlaps);
}

void spawn_queue_add(struct spawn_queue *q, const struct call_origin *from, const qt_call *call)
{
    const struct world *parent = q->ops->find(q->ops->arg, from->process.world);
    const struct run_options *o = q->first->options;
    struct spawn_plan *plan = NULL;
    struct error err;

    if (q->closed)
        error_set(&err, "the step is ending");
    else if (q->count == SPAWNS_MAX)
        error_set(&err, "a step can have at most %d spawns at a time", SPAWNS_MAX);
    else
        plan = spawn_plan_create(q->first, world_spec(parent), mpi_interface(world_mpi(parent)),
                                 q->last_number + 1, call, &err);
    if (!plan) {
        refuse(q, from, err.text);
    } else if (o->overlap || o->oversubscribe || fits_beside(q, plan, world_spec(parent))) {
        enqueue(q, from, plan);
    } else {
        refuse_for_slots(q, from, plan, "the step's own ranks leave too few");
        spawn_plan_destroy(plan);
    }
}

static void take_answer(struct queued_spawn *s, const qt_msg *msg)
{
    struct spawn_queue *q = s->queue;

    if (msg->body.type == QT_FAILED) {
        refuse(q, &s->from, BODY(msg).report.observed);
        remove_spawn(s);
        return;
    }
    timer_free(s->deadline);
    s->deadline = NULL;
    spawn_plan_grant(s->plan, &BODY(msg).slots);
    q->granted(q->ops->arg, s->plan);
    q->ops->reply(q->ops->arg, &s->from, (qt_reply){.number = spawn_plan_spec(s->plan)->id});
}

void spawn_queue_handle(struct spawn_queue *q, const qt_msg *msg)
{
    struct queued_spawn *s;

    if (msg->body.type != QT_SLOTS && msg->body.type != QT_FAILED)
        return;
    LIST_FOREACH (s, &q->spawns, link)
        if (s->deadline && s->tag == msg->tag)
            break;
    if (s)
        take_answer(s, msg);
}

void spawn_queue_give_back(struct spawn_queue *q, struct spawn_plan *plan)
{
    struct queued_spawn *s = LIST_FIRST(&q->spawns);

    while (s->plan != plan)
        s = LIST_NEXT(s, link);
    remove_spawn(s);
}

void spawn_queue_close(struct spawn_queue *q)
{
    q->closed = true;
    for (struct queued_spawn *s = LIST_FIRST(&q->spawns), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        if (s->deadline) {
            call_end(q->ops, &s->from, QT_CALL_FAILED, NULL);
            remove_spawn(s);
        }
    }
}

struct spawn_queue *spawn_queue_create(struct loop *loop, const struct step_spec *first,
                                       const struct call_ops *ops,
                                       void (*granted)(void *arg, struct spawn_plan *plan))
{
    struct spawn_queue *q = xcalloc(1, sizeof *q);

    *q = (struct spawn_queue){.loop = loop, .first = first, .ops = ops, .granted = granted};
    return q;
}

void spawn_queue_destroy(struct spawn_queue *q)
{
    free(q);
}
