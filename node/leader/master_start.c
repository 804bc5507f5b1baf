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

/* A process has one leader, and that one master host. */
static struct node *leader;
static struct master_attempt *current;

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

    (void)n;
    if (!current || current->output) {
        conn_free(c);
        return;
    }
    current->output = c;
    timer_at(current->deadline, NEVER);
    conn_hand_over(c, &ops, current);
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
    struct asker client = {.node = QT_LEADER, .client = relay_client_in_job(leader->relay)};
    struct buf command = {0};

    current = xcalloc(1, sizeof *current);
    *current = (struct master_attempt){request, events, arg, NULL, NULL};
    current->deadline = timer_new(request->loop, on_deadline, current);
    timer_in(current->deadline, ANSWER_MS);
    strv_pack(request->argv, &command);
    node_answer(leader, &client, (qt_body){QT_START_AGENT, {.command = wire_words(&command)}});
    buf_free(&command);
    return current;
}

static void free_attempt(void *attempt)
{
    struct master_attempt *a = attempt;

    timer_free(a->deadline);
    conn_free(a->output);
    free(a);
    current = NULL;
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

    leader = n;
    if (node != QT_MASTER || !is_possible(n->owner) || !relay_client_in_job(n->relay))
        return NULL;
    return attempt > 1 || master_start_is_needed(n->owner) ? &inside : NULL;
}
