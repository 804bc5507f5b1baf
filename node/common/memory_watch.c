#include "node/common/memory_watch.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/memory_holders.h"

enum {
    LEAST_MS = 250,
    MOST_MS = 10000,
    REST_FACTOR = 500,        /* times the CPU time of a look */
    BYTES_A_MS = 4 << 20,     /* programs seldom grow faster */
    NEWS_GAP_MOST_MS = 600000 /* for news that is no new peak */
};

struct memory_look {
    struct memory_watch *watch;
    pid_t root;
    struct memory_holders found;
    uint64_t cpu_us;
};

struct memory_watch {
    struct node *node;
    pid_t root;
    struct timer *timer;
    struct work *work;
    bool is_due, has_no_limit;
    struct memory_holders told;
    uint64_t peak, told_at, gap;
};

static void look(void *arg)
{
    struct memory_look *l = arg;

    memory_holders_take(l->root, &l->found);
    l->cpu_us = clock_thread_cpu_us(); /* the thread is new */
}

/* The limit's being passed is always a new peak, however little is added. */
static void tell_if_news(struct memory_watch *w, const struct memory_holders *m)
{
    uint64_t now = loop_now(w->node->loop);
    bool peaks =
        m->total > w->peak + w->peak / 10 || (m->total > m->allowed && w->peak <= m->allowed);

    if (!m->held || (!peaks && (!strcmp(m->holder, w->told.holder) || now < w->told_at + w->gap)))
        return;
    w->gap = peaks ? w->gap : MIN(MAX(2 * w->gap, LEAST_MS), NEWS_GAP_MOST_MS);
    w->peak = MAX(w->peak, m->total);
    w->told = *m;
    w->told_at = now;

    json_t *event = json_event("memory-high");
    json_put_text(event, "host", w->node->host);
    json_put_text(event, "holder", m->holder);
    json_put_count(event, "bytes", m->held);
    json_put_count(event, "total_bytes", m->total);
    json_put_count(event, "allowed_bytes", m->allowed);
    node_log(w->node, event);
}

static void looked(void *arg, bool wanted)
{
    struct memory_look *l = arg;
    struct memory_watch *w = l->watch;
    const struct memory_holders *m = &l->found;

    if (wanted) {
        uint64_t safe_ms = (m->allowed - MIN(m->allowed, m->total)) / BYTES_A_MS;

        w->work = NULL;
        w->has_no_limit = !m->allowed;
        tell_if_news(w, m);
        timer_in(w->timer,
                 MIN(MAX(MAX(l->cpu_us * REST_FACTOR / 1000, safe_ms), LEAST_MS), MOST_MS));
    }
    free(l);
}

static void on_timer(void *arg)
{
    struct memory_watch *w = arg;

    w->is_due = w->root && !w->has_no_limit && !w->node->ending;
    if (!w->is_due)
        return;

    struct memory_look *l = xcalloc(1, sizeof *l);
    *l = (struct memory_look){.watch = w, .root = w->root};
    w->work = loop_offload(w->node->loop, look, looked, l);
}

void memory_watch_follow(struct memory_watch *w, pid_t root)
{
    w->root = root;
    if (!root || w->is_due || w->has_no_limit)
        return;
    w->is_due = true;
    timer_in(w->timer, LEAST_MS);
}

struct memory_watch *memory_watch_new(struct node *n)
{
    struct memory_watch *w = xcalloc(1, sizeof *w);

    w->node = n;
    w->timer = timer_new(n->loop, on_timer, w);
    return w;
}

void memory_watch_free(struct memory_watch *w)
{
    if (!w)
        return;
    work_abandon(w->work);
    timer_free(w->timer);
    free(w);
}
