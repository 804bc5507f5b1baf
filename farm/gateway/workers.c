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

struct hand {
    struct crew *crew;
    unsigned node, life, restarts;
    const qt_host *host;
    bool launched;
    struct feed feed;
    size_t owed;
    struct timer *feeder, *again;
};

struct crew {
    struct loop *loop;
    struct client *client;
    const struct crew_ops *ops;
    void *arg;
    struct watch *watch;
    struct timer *flusher;
    struct hand *hands;
    unsigned count, running;
    struct buf brief, environment; /* the slip without the environment, and that */
    struct buf unchanged;
    unsigned slots_each, umask;
    bool for_caller, withholding, dismissed, over;
};

static void send_to(struct hand *h, qt_body body)
{
    struct error ignored; /* a lost connection shows when the client next reads */

    client_send(h->crew->client, &(qt_msg){.node = h->node, .tag = h->life, .body = body},
                &ignored);
    timer_soon(h->crew->flusher);
}

static void report_up(struct hand *h, qt_slip_type type, const qt_report *report)
{
    h->crew->ops->slip(h->crew->arg, &(qt_slip){h->node, h->life, {type, {.report = *report}}});
}

static void launch(void *arg)
{
    struct hand *h = arg;
    struct crew *crew = h->crew;
    qt_task task = {.wants_input = true};
    qt_caller caller = wire_from_caller();
    struct buf argv = {0};

    buf_printf(&argv, "%s%c%s%c%u%c", PATH_WORKER, 0, h->host->name, 0,
               MIN(h->host->slots / crew->slots_each, QT_TASKS_MAX), 0);
    h->life++;
    h->launched = true;
    buf_add(&h->feed.down, crew->brief.data, crew->brief.len);
    send_to(h, (qt_body){QT_LAUNCH,
                         {.launch = {.flags = QT_LAUNCH_MARKED | QT_LAUNCH_WHOLE,
                                     .argv = wire_words(&argv),
                                     .environment = wire_words(&crew->environment),
                                     .unchanged = wire_words(&crew->unchanged),
                                     .cwd = "/",
                                     .umask = crew->umask,
                                     .window = WINDOW,
                                     .tasks = {1, &task},
                                     .caller = crew->for_caller ? &caller : NULL}}});
    buf_free(&argv);
}

static void feed(void *arg)
{
    struct hand *h = arg;

    feed_send(&h->feed, h->crew->client, h->node, h->life, h->crew->dismissed);
    timer_soon(h->crew->flusher);
}

static void finish(struct crew *crew)
{
    if (!crew->over)
        crew->ops->over(crew->arg);
    crew->over = true;
}

static void clear(struct hand *h)
{
    h->crew->running -= h->feed.started;
    h->launched = false;
    h->owed = 0;
    feed_free(&h->feed);
}

/* AGAIN_MS is NEVER for a host that is given up. */
static void lose(struct hand *h, const qt_report *report, uint64_t again_ms)
{
    struct crew *crew = h->crew;

    if (!crew->dismissed) {
        report_up(h, again_ms ? QT_DOWN : QT_STARTING, report);
        timer_at(h->again, again_ms == NEVER ? NEVER : loop_now(crew->loop) + again_ms);
    }
    clear(h);
    if (crew->dismissed && !crew->running)
        finish(crew);
}

static void on_exited(struct hand *h, const qt_exited *exited)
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
static void repay(struct hand *h)
{
    struct crew *crew = h->crew;

    if (h->owed < WINDOW / 4)
        return;
    if (!crew->dismissed && crew->ops->crowded(crew->arg)) {
        crew->withholding = true;
        return;
    }
    send_to(h, (qt_body){QT_CREDIT, {.credit = (unsigned)h->owed}});
    h->owed = 0;
}

static void on_output(struct hand *h, const qt_output *output)
{
    enum wire_result result;
    qt_slip slip;

    while ((result = wire_take_slip(&h->feed.up, &slip)) == WIRE_OK) {
        slip.node = h->node;
        slip.life = h->life;
        h->restarts = slip.errand.type == QT_RESULT ? 0 : h->restarts;
        h->crew->ops->slip(h->crew->arg, &slip);
        wire_free_slip(&slip);
    }
    if (result == WIRE_BAD) { /* such as a preloaded library's greeting */
        buf_printf(&h->feed.complaint, " (it wrote what is not our protocol)");
        buf_free(&h->feed.up);
        send_to(h, (qt_body){QT_SIGNAL, {.signal = SIGTERM}});
    }
    h->owed += output->data.qt_data_len;
    repay(h);
}

static void take(struct hand *h, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;

    if (type == QT_HOST_LOST) {
        lose(h, &BODY(msg).report, NEVER);
    } else if (type == QT_NOTICE) {
        report_up(h, QT_WARNING, &BODY(msg).report);
    } else if (!h->launched || msg->tag != h->life) {
        return;
    } else if (type == QT_STARTED || type == QT_CREDIT) {
        h->crew->running += !h->feed.started;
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
    struct crew *crew = arg;

    client_flush(crew->client);
    watch_set(crew->watch,
              crew->over ? 0
                         : WATCH_READ | (client_events(crew->client) & POLLOUT ? WATCH_WRITE : 0));
}

static void on_leader_lost(struct crew *crew)
{
    struct report r;

    client_loss(crew->client, &r);
    if (!crew->dismissed)
        crew->ops->slip(crew->arg,
                        &(qt_slip){QT_FOREMAN, 0, {QT_DOWN, {.report = wire_from_report(&r)}}});
    finish(crew);
}

static void on_ready(void *arg, unsigned events)
{
    struct crew *crew = arg;
    qt_msg msg;
    int got;

    (void)events;
    client_pump(crew->client);
    while ((got = client_next(crew->client, &msg)) > 0) {
        if (msg.node >= QT_MASTER && msg.node <= crew->count)
            take(&crew->hands[msg.node - 1], &msg);
        wire_free_msg(&msg);
    }
    if (got < 0)
        on_leader_lost(crew);
    timer_soon(crew->flusher);
}

static void take_brief(struct crew *crew, const qt_slip *slip)
{
    const qt_brief *brief = &SLIP(slip).brief;
    qt_slip bare = *slip;

    SLIP(&bare).brief.environment = (qt_words){0};
    wire_put_slip(&crew->brief, &bare);
    buf_add(&crew->environment, brief->environment.qt_words_val, brief->environment.qt_words_len);
    given_sort(client_job(crew->client), &crew->environment, &crew->unchanged);
    crew->slots_each = MAX(brief->slots_each, 1);
    crew->umask = brief->umask;
    for (struct hand *h = crew->hands; h < crew->hands + crew->count; h++)
        if (h->host->slots >= crew->slots_each)
            launch(h);
}

void crew_send(struct crew *crew, const qt_slip *slip)
{
    struct hand *h = slip->node && slip->node <= crew->count ? &crew->hands[slip->node - 1] : NULL;

    if (crew->dismissed)
        return;
    if (slip->errand.type == QT_BRIEF && !crew->brief.len) {
        take_brief(crew, slip);
    } else if (h && h->launched && h->life == slip->life) {
        wire_put_slip(&h->feed.down, slip);
        timer_soon(h->feeder);
    }
}

void crew_resume(struct crew *crew)
{
    if (!crew->withholding)
        return;
    crew->withholding = false;
    for (unsigned i = 0; i < crew->count; i++)
        repay(&crew->hands[i]);
}

void crew_dismiss(struct crew *crew)
{
    crew->dismissed = true;
    crew_resume(crew);
    for (struct hand *h = crew->hands; h < crew->hands + crew->count; h++) {
        timer_at(h->again, NEVER);
        buf_free(&h->feed.down);
        feed(h);
    }
    if (!crew->running)
        finish(crew);
}

struct crew *crew_new(struct loop *loop, struct client *c, const qt_hosts *hosts, bool for_caller,
                      const struct crew_ops *ops, void *arg)
{
    struct crew *crew = xcalloc(1, sizeof *crew);

    *crew =
        (struct crew){.loop = loop, .client = c, .ops = ops, .arg = arg, .for_caller = for_caller};
    crew->count = hosts->list.list_len;
    crew->hands = xcalloc(crew->count, sizeof *crew->hands);
    for (unsigned i = 0; i < crew->count; i++) {
        struct hand *h = &crew->hands[i];

        *h = (struct hand){.crew = crew, .node = i + 1, .host = &hosts->list.list_val[i]};
        h->feeder = timer_new(loop, feed, h);
        h->again = timer_new(loop, launch, h);
    }
    crew->watch = watch_new(loop, client_fd(c), on_ready, crew);
    crew->flusher = timer_new(loop, flush, crew);
    flush(crew);
    return crew;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    for (struct hand *h = crew->hands; h < crew->hands + crew->count; h++) {
        clear(h);
        timer_free(h->feeder);
        timer_free(h->again);
    }
    watch_free(crew->watch);
    timer_free(crew->flusher);
    buf_free(&crew->brief);
    buf_free(&crew->environment);
    buf_free(&crew->unchanged);
    free(crew->hands);
    free(crew);
}
