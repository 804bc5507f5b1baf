#include "farm/gateway/workers.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>

#include "lib/client/feed.h"
#include "lib/util/paths.h"
#include "plugin/common/given.h"

enum {
    WINDOW = 256 * 1024,
    RESTARTS_MAX = 16,    /* in a row, with no result in between */
    TRY_AGAIN_MS = 30000, /* for a host that did not come up */
};

struct worker_link {
    struct workers *workers;
    unsigned node, life, restarts;
    const qt_host *host;
    bool launched;
    struct feed feed;
    size_t owed;
    struct timer *feeder, *again;
};

struct workers {
    struct loop *loop;
    struct client *client;
    const struct workers_ops *ops;
    void *arg;
    struct watch *watch;
    struct timer *flusher;
    struct worker_link *hands;
    unsigned count, running;
    struct buf brief, environment; /* the farm message without the environment, and that */
    struct buf unchanged;
    unsigned slots_each, umask;
    bool for_caller, withholding, dismissed, over;
};

static void send_to(struct worker_link *h, qt_body body)
{
    struct error ignored; /* a lost connection shows when the client next reads */

    client_send(h->workers->client, &(qt_msg){.node = h->node, .tag = h->life, .body = body},
                &ignored);
    timer_soon(h->workers->flusher);
}

static void report_up(struct worker_link *h, qt_farm_msg_type type, const qt_report *report)
{
    h->workers->ops->farm_msg(h->workers->arg,
                              &(qt_farm_msg){h->node, h->life, {type, {.report = *report}}});
}

static void launch(void *arg)
{
    struct worker_link *h = arg;
    struct workers *workers = h->workers;
    qt_task task = {.wants_input = true};
    qt_caller caller = wire_from_caller();
    struct buf argv = {0};

    buf_printf(&argv, "%s%c%s%c%u%c", PATH_WORKER, 0, h->host->name, 0,
               MIN(h->host->slots / workers->slots_each, QT_TASKS_MAX), 0);
    h->life++;
    h->launched = true;
    buf_add(&h->feed.down, workers->brief.data, workers->brief.len);
    send_to(h, (qt_body){QT_LAUNCH,
                         {.launch = {.flags = QT_LAUNCH_MARKED | QT_LAUNCH_WHOLE,
                                     .argv = wire_words(&argv),
                                     .environment = wire_words(&workers->environment),
                                     .unchanged = wire_words(&workers->unchanged),
                                     .cwd = "/",
                                     .umask = workers->umask,
                                     .window = WINDOW,
                                     .tasks = {1, &task},
                                     .caller = workers->for_caller ? &caller : NULL}}});
    buf_free(&argv);
}

static void feed(void *arg)
{
    struct worker_link *h = arg;

    feed_send(&h->feed, h->workers->client, h->node, h->life, h->workers->dismissed);
    timer_soon(h->workers->flusher);
}

static void finish(struct workers *workers)
{
    if (!workers->over)
        workers->ops->over(workers->arg);
    workers->over = true;
}

static void clear(struct worker_link *h)
{
    h->workers->running -= h->feed.started;
    h->launched = false;
    h->owed = 0;
    feed_free(&h->feed);
}

/* AGAIN_MS is NEVER for a host that is given up. */
static void lose(struct worker_link *h, const qt_report *report, uint64_t again_ms)
{
    struct workers *workers = h->workers;

    if (!workers->dismissed) {
        report_up(h, again_ms ? QT_DOWN : QT_STARTING, report);
        timer_at(h->again, again_ms == NEVER ? NEVER : loop_now(workers->loop) + again_ms);
    }
    clear(h);
    if (workers->dismissed && !workers->running)
        finish(workers);
}

static void on_exited(struct worker_link *h, const qt_exited *exited)
{
    struct report r;

    report_init(&r, CAUSE_AGENT_DIED, h->host->name, "the farm's worker %s %u%s%s",
                exited->signal ? "was killed by signal" : "exited with status",
                exited->signal ? exited->signal : exited->status, h->feed.complaint.len ? ": " : "",
                buf_str(&h->feed.complaint));
    r.task = TASK_UNKNOWN;

    qt_report report = exited->report ? *exited->report : wire_from_report(&r);
    lose(h, &report, h->restarts++ < RESTARTS_MAX ? 0 : TRY_AGAIN_MS);
}

/* Credit goes back in large pieces, which saves a message for nearly every result. */
static void repay(struct worker_link *h)
{
    struct workers *workers = h->workers;

    if (h->owed < WINDOW / 4)
        return;
    if (!workers->dismissed && workers->ops->crowded(workers->arg)) {
        workers->withholding = true;
        return;
    }
    send_to(h, (qt_body){QT_CREDIT, {.credit = (unsigned)h->owed}});
    h->owed = 0;
}

static void on_output(struct worker_link *h, const qt_output *output)
{
    enum wire_result result;
    qt_farm_msg farm_msg;

    while ((result = wire_take_farm_msg(&h->feed.up, &farm_msg)) == WIRE_OK) {
        farm_msg.node = h->node;
        farm_msg.life = h->life;
        h->restarts = farm_msg.errand.type == QT_RESULT ? 0 : h->restarts;
        h->workers->ops->farm_msg(h->workers->arg, &farm_msg);
        wire_free_farm_msg(&farm_msg);
    }
    if (result == WIRE_BAD) { /* such as a preloaded library's greeting */
        buf_printf(&h->feed.complaint, " (it wrote what is not our protocol)");
        buf_free(&h->feed.up);
        send_to(h, (qt_body){QT_SIGNAL, {.signal = SIGTERM}});
    }
    h->owed += output->data.qt_data_len;
    repay(h);
}

static void take(struct worker_link *h, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;

    if (type == QT_HOST_LOST) {
        lose(h, &BODY(msg).report, NEVER);
    } else if (type == QT_NOTICE) {
        report_up(h, QT_WARNING, &BODY(msg).report);
    } else if (!h->launched || msg->tag != h->life) {
        return;
    } else if (type == QT_STARTED || type == QT_CREDIT) {
        h->workers->running += !h->feed.started;
        feed_take(&h->feed, msg);
        feed(h);
    } else if (type == QT_OUTPUT) {
        feed_take(&h->feed, msg);
        on_output(h, &BODY(msg).output);
    } else if (type == QT_EXITED) {
        on_exited(h, &BODY(msg).exited);
    } else if (type == QT_FAILED) {
        lose(h, &BODY(msg).report, TRY_AGAIN_MS);
    }
}

static void flush(void *arg)
{
    struct workers *workers = arg;

    client_flush(workers->client);
    watch_set(workers->watch,
              workers->over
                  ? 0
                  : WATCH_READ | (client_events(workers->client) & POLLOUT ? WATCH_WRITE : 0));
}

static void on_leader_lost(struct workers *workers)
{
    struct report r;

    client_loss(workers->client, &r);
    if (!workers->dismissed)
        workers->ops->farm_msg(
            workers->arg,
            &(qt_farm_msg){QT_GATEWAY, 0, {QT_DOWN, {.report = wire_from_report(&r)}}});
    finish(workers);
}

static void on_ready(void *arg, unsigned events)
{
    struct workers *workers = arg;
    qt_msg msg;
    int got;

    (void)events;
    client_pump(workers->client);
    while ((got = client_next(workers->client, &msg)) > 0) {
        if (msg.node >= QT_MASTER && msg.node <= workers->count)
            take(&workers->hands[msg.node - 1], &msg);
        wire_free_msg(&msg);
    }
    if (got < 0)
        on_leader_lost(workers);
    timer_soon(workers->flusher);
}

static void take_brief(struct workers *workers, const qt_farm_msg *farm_msg)
{
    const qt_brief *brief = &FARM_MSG(farm_msg).brief;
    qt_farm_msg bare = *farm_msg;

    FARM_MSG(&bare).brief.environment = (qt_words){0};
    wire_put_farm_msg(&workers->brief, &bare);
    buf_add(&workers->environment, brief->environment.qt_words_val,
            brief->environment.qt_words_len);
    given_sort(client_job(workers->client), &workers->environment, &workers->unchanged);
    workers->slots_each = MAX(brief->slots_each, 1);
    workers->umask = brief->umask;
    for (struct worker_link *h = workers->hands; h < workers->hands + workers->count; h++)
        if (h->host->slots >= workers->slots_each)
            launch(h);
}

void workers_send(struct workers *workers, const qt_farm_msg *farm_msg)
{
    struct worker_link *h = farm_msg->node && farm_msg->node <= workers->count
                                ? &workers->hands[farm_msg->node - 1]
                                : NULL;

    if (workers->dismissed)
        return;
    if (farm_msg->errand.type == QT_BRIEF && !workers->brief.len) {
        take_brief(workers, farm_msg);
    } else if (h && h->launched && h->life == farm_msg->life) {
        wire_put_farm_msg(&h->feed.down, farm_msg);
        timer_soon(h->feeder);
    }
}

void workers_resume(struct workers *workers)
{
    if (!workers->withholding)
        return;
    workers->withholding = false;
    for (unsigned i = 0; i < workers->count; i++)
        repay(&workers->hands[i]);
}

void workers_dismiss(struct workers *workers)
{
    workers->dismissed = true;
    workers_resume(workers);
    for (struct worker_link *h = workers->hands; h < workers->hands + workers->count; h++) {
        timer_at(h->again, NEVER);
        buf_free(&h->feed.down);
        feed(h);
    }
    if (!workers->running)
        finish(workers);
}

struct workers *workers_new(struct loop *loop, struct client *c, const qt_hosts *hosts,
                            bool for_caller, const struct workers_ops *ops, void *arg)
{
    struct workers *workers = xcalloc(1, sizeof *workers);

    *workers = (struct workers){
        .loop = loop, .client = c, .ops = ops, .arg = arg, .for_caller = for_caller};
    workers->count = hosts->list.list_len;
    workers->hands = xcalloc(workers->count, sizeof *workers->hands);
    for (unsigned i = 0; i < workers->count; i++) {
        struct worker_link *h = &workers->hands[i];

        *h = (struct worker_link){
            .workers = workers, .node = i + 1, .host = &hosts->list.list_val[i]};
        h->feeder = timer_new(loop, feed, h);
        h->again = timer_new(loop, launch, h);
    }
    workers->watch = watch_new(loop, client_fd(c), on_ready, workers);
    workers->flusher = timer_new(loop, flush, workers);
    flush(workers);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    for (struct worker_link *h = workers->hands; h < workers->hands + workers->count; h++) {
        clear(h);
        timer_free(h->feeder);
        timer_free(h->again);
    }
    watch_free(workers->watch);
    timer_free(workers->flusher);
    buf_free(&workers->brief);
    buf_free(&workers->environment);
    buf_free(&workers->unchanged);
    free(workers->hands);
    free(workers);
}
