#include "node/agent/peer_probe.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "plugin/common/starter.h"

struct look {
    LIST_ENTRY(look) entry;
    struct node *node;
    unsigned about;
    bool full_size;
    struct probe *probe;
};

struct peer_probe {
    struct node *node;
    LIST_HEAD(, look) looks;
};

static void look_free(struct look *look)
{
    probe_free(look->probe);
    free(look);
}

/* The greeting is only there because execd takes a silent connection for an error. */
static void on_result(void *arg, const struct probe_result *result)
{
    struct look *look = arg;
    bool connected = *result->report.from_address && result->report.step_code != STEP_CONNECT_EXECD;
    bool ok = result->ok || (connected && !look->full_size);

    node_tell_news(look->node, QT_LEADER, QT_VIEW, look->about, ok ? QT_HOST_UP : QT_HOST_FAILED,
                   &result->report);
    LIST_REMOVE(look, entry);
    look_free(look);
}

void peer_probe_look(struct peer_probe *w, const qt_ask_view *question)
{
    const struct scheduler_start *scheduler = scheduler_start(w->node->job.scheduler);

    if (!scheduler->probe)
        return;

    struct look *look = xcalloc(1, sizeof *look);
    struct probe_request request = {.depth =
                                        question->full_size ? PROBE_FULL_SIZE : PROBE_HANDSHAKE,
                                    .done = on_result,
                                    .arg = look};

    connector_target_init(&request.target, w->node->host, question->host, scheduler->daemon,
                          question->port);
    look->node = w->node;
    look->full_size = question->full_size;
    look->about = question->about;
    look->probe = scheduler->probe(w->node->loop, &request);
    LIST_INSERT_HEAD(&w->looks, look, entry);
}

struct peer_probe *peer_probe_new(struct node *n)
{
    struct peer_probe *w = xcalloc(1, sizeof *w);

    w->node = n;
    return w;
}

void peer_probe_free(struct peer_probe *w)
{
    for (struct look *look = w ? LIST_FIRST(&w->looks) : NULL, *next; look; look = next) {
        next = LIST_NEXT(look, entry);
        look_free(look);
    }
    free(w);
}
