#include "node/leader/master_start.h"

#include <stdlib.h>

#include "node/common/relay.h"
#include "node/leader/leader.h"

enum {
    ANSWER_MS = 3000
};

struct master_attempt {
    const struct start_request *request;
    const struct start_events *events;
    void *arg;
    struct timer *deadline;
    struct conn *output;
};

static void on_input(void *arg, struct conn *c)
{
    struct master_attempt *a = arg;
    struct buf said = *conn_in(c);

    *conn_in(c) = (struct buf){0};
    a->events->output(a->arg, said.data, said.len);
    buf_free(&said);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct master_attempt *a = arg;

    (void)c, (void)errnum;
    a->events->ended(a->arg, 0);
}

void master_start_take_output(struct node *n, struct conn *c)
{
    static const struct conn_ops ops = {NULL, on_input, NULL, on_closed};
    struct master_attempt *a = ((struct leader *)n->owner)->master_attempt;

    if (!a || a->output) {
        conn_free(c);
        return;
    }
    a->output = c;
    timer_at(a->deadline, NEVER);
    conn_hand_over(c, &ops, a);
}

static void on_deadline(void *arg)
{
    struct master_attempt *a = arg;
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, a->request->host,
                "the process of the job that was asked to start the agent did not do so");
    a->events->failed(a->arg, &r, true);
}

static void *start(const struct start_request *request, const struct start_events *events,
                   void *arg)
{
    struct leader *l = request->owner;
    struct master_attempt *a = xcalloc(1, sizeof *a);
    struct asker client = {.node = QT_LEADER, .client = relay_client_in_job(l->node.relay)};
    struct buf command = {0};

    l->master_attempt = a;
    *a = (struct master_attempt){request, events, arg, NULL, NULL};
    a->deadline = timer_new(request->loop, on_deadline, a);
    timer_in(a->deadline, ANSWER_MS);
    strv_pack(request->argv, &command);
    node_answer(&l->node, &client, (qt_body){QT_START_AGENT, {.command = wire_words(&command)}});
    buf_free(&command);
    return a;
}

static void free_attempt(void *attempt)
{
    struct master_attempt *a = attempt;

    ((struct leader *)a->request->owner)->master_attempt = NULL;
    timer_free(a->deadline);
    conn_free(a->output);
    free(a);
}

static bool is_possible(const struct leader *l)
{
    return !job_is_local(&l->node.job) && !(l->grant.places && *l->grant.places != NO_PLACE);
}

bool master_start_is_needed(const struct leader *l)
{
    /* The master host takes one task fewer than a slave with as many slots. */
    unsigned as_slave = allocation_slots(l->grant.allocation, 0) + l->grant.extra_tasks;

    return is_possible(l) &&
           (l->grant.places || l->node.ends_abruptly || l->node.hosts == 1 || as_slave < 3 ||
            l->grant.takes_no_tasks || l->grant.has_site_wrappers || l->grant.no_master_task);
}

const struct starter *master_start_starter_for(struct node *n, unsigned node, unsigned attempt)
{
    static const struct starter inside = {.start = start, .free = free_attempt};

    if (node != QT_MASTER || !is_possible(n->owner) || !relay_client_in_job(n->relay))
        return NULL;
    return attempt > 1 || master_start_is_needed(n->owner) ? &inside : NULL;
}
