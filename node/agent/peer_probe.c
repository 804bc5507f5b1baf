#include "node/agent/peer_probe.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "plugin/common/starter.h"

struct running_probe {
    LIST_ENTRY(running_probe) entry;
    struct node *node;
    unsigned about;
    bool full_size;
    struct probe *probe;
};

struct peer_probe {
    struct node *node;
    LIST_HEAD(, running_probe) running;
};

static void running_probe_free(struct running_probe *p)
{
    probe_free(p->probe);
    free(p);
}

/* The greeting is only there because execd takes a silent connection for an error. */
static void on_result(void *arg, const struct probe_result *result)
{
    struct running_probe *p = arg;
    bool connected = *result->report.from_address && result->report.step_code != STEP_CONNECT_EXECD;
    bool ok = result->ok || (connected && !p->full_size);

    node_tell_news(p->node, QT_LEADER, QT_PROBED, p->about, ok ? QT_HOST_UP : QT_HOST_FAILED,
                   &result->report);
    LIST_REMOVE(p, entry);
    running_probe_free(p);
}

void peer_probe_start(struct peer_probe *all, const qt_probe *question)
{
    const struct scheduler_start *scheduler = scheduler_start(all->node->job.scheduler);

    if (!scheduler->probe)
        return;

    struct running_probe *p = xcalloc(1, sizeof *p);
    struct probe_request request = {.depth =
                                        question->full_size ? PROBE_FULL_SIZE : PROBE_HANDSHAKE,
                                    .done = on_result,
                                    .arg = p};

    connector_target_init(&request.target, all->node->host, question->host, scheduler->daemon,
                          question->port);
    request.target.tls = question->tls;
    p->node = all->node;
    p->full_size = question->full_size;
    p->about = question->about;
    p->probe = scheduler->probe(all->node->loop, &request);
    LIST_INSERT_HEAD(&all->running, p, entry);
}

struct peer_probe *peer_probe_new(struct node *n)
{
    struct peer_probe *all = xcalloc(1, sizeof *all);

    all->node = n;
    return all;
}

void peer_probe_free(struct peer_probe *all)
{
    for (struct running_probe *p = all ? LIST_FIRST(&all->running) : NULL, *next; p; p = next) {
        next = LIST_NEXT(p, entry);
        running_probe_free(p);
    }
    free(all);
}
