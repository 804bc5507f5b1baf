#include "farm/gateway/workers.h"

#include <signal.h>
#include <stdlib.h>

#include "farm/gateway/device_query.h"
#include "farm/gateway/reservations.h"
#include "lib/util/paths.h"
#include "plugin/common/given.h"

enum {
    WINDOW = 256 * 1024,
    RESTARTS_MAX = 16,    /* in a row, with no result in between */
    TRY_AGAIN_MS = 30000, /* for a host that did not come up */
};

struct worker_link {
    struct workers *workers;
    const qt_host *host;
    unsigned node, life, restarts;
    struct remote_task *task;
    bool garbled;
    size_t withheld; /* credit for output */
    struct timer *flusher, *again;
};

struct workers {
    struct loop *loop;
    struct remote *remote;
    const struct job *job;
    const struct workers_ops *ops;
    void *arg;
    struct worker_link *links;
    unsigned count, running;
    struct reservations *reservations;
    struct device_query *device_query;
    struct strv devices;
    struct buf brief, environment; /* the farm message without the environment, and that */
    struct buf unchanged;
    unsigned slots_each, umask;
    bool for_caller, withholding, dismissed, over;
};

static void report_up(struct workers *workers, unsigned node, unsigned life, qt_farm_msg_type type,
                      const struct report *r)
{
    workers->ops->farm_msg(workers->arg,
                           &(qt_farm_msg){node, life, {type, {.report = wire_from_report(r)}}});
}

static void finish(struct workers *workers)
{
    if (!workers->over)
        workers->ops->over(workers->arg);
    workers->over = true;
}

/* AGAIN_MS is NEVER for a host that is given up. */
static void lose(struct worker_link *link, const struct report *r, uint64_t again_ms)
{
    struct workers *workers = link->workers;

    reservations_lose_worker(workers->reservations, link->node);
    if (!workers->dismissed) {
        report_up(workers, link->node, link->life, again_ms ? QT_DOWN : QT_STARTING, r);
        timer_at(link->again, again_ms == NEVER ? NEVER : loop_now(workers->loop) + again_ms);
    } else if (!workers->running) {
        finish(workers);
    }
}

/* What the scheduler has set is among the unchanged. */
static bool has_chosen_threads(const struct workers *workers)
{
    struct strv env = {0};

    strv_unpack(&env, workers->environment.data, workers->environment.len);

    bool has = strv_get(env.v, "OMP_NUM_THREADS");
    strv_free(&env);
    return has;
}

static void launch(void *arg)
{
    struct worker_link *link = arg;
    struct workers *workers = link->workers;
    qt_task task = {.wants_input = true};
    qt_caller caller = wire_from_caller();
    struct buf argv = {0};
    struct error err;
    struct report r;

    buf_printf(&argv, "%s%c%s%c%u%c", PATH_WORKER, 0, link->host->name, 0,
               MIN(link->host->slots / workers->slots_each, QT_TASKS_MAX), 0);
    buf_printf(&argv, "%u%c%d%c", job_is_local(workers->job) ? 0 : link->host->cpus, 0,
               has_chosen_threads(workers), 0);

    qt_launch request = {
        .flags = QT_LAUNCH_MARKED | QT_LAUNCH_WHOLE | QT_LAUNCH_LISTS_TASKS,
        .argv = wire_words(&argv),
        .environment = wire_words(&workers->environment),
        .unchanged = wire_words(&workers->unchanged),
        .cwd = "/",
        .umask = workers->umask,
        .window = WINDOW,
        .tasks = {1, &task},
        .caller = workers->for_caller ? &caller : NULL,
    };
    link->life++;
    if (remote_launch(&link->task, &request, &err) == 0) {
        remote_task_write(link->task, workers->brief.data, workers->brief.len);
    } else {
        report_init(&r, CAUSE_LIMIT_REACHED, link->host->name, "%s", err.text);
        lose(link, &r, NEVER);
    }
    buf_free(&argv);
}

static void on_started(void *arg)
{
    ((struct worker_link *)arg)->workers->running++;
}

static void repay(struct worker_link *link)
{
    struct workers *workers = link->workers;

    if (!workers->dismissed && workers->ops->crowded(workers->arg)) {
        workers->withholding = true;
        return;
    }
    remote_task_consumed(link->task, link->withheld);
    link->withheld = 0;
}

static void on_gathered(void *arg, struct buf *records, size_t added)
{
    struct worker_link *link = arg;
    enum wire_result result = WIRE_MORE;
    qt_farm_msg farm_msg;

    while (!link->garbled && (result = wire_take_farm_msg(records, &farm_msg)) == WIRE_OK) {
        farm_msg.node = link->node;
        farm_msg.life = link->life;
        link->restarts = farm_msg.content.type == QT_RESULT ? 0 : link->restarts;
        reservations_from_worker(link->workers->reservations, &farm_msg);
        wire_free_farm_msg(&farm_msg);
    }
    if (result == WIRE_BAD) { /* such as a preloaded library's greeting */
        link->garbled = true;
        remote_task_signal(link->task, SIGTERM);
    }
    if (link->garbled)
        buf_free(records);
    link->withheld += added;
    repay(link);
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct worker_link *link = arg;
    struct report r;

    remote_end_explain(end, CAUSE_AGENT_DIED, link->host->name,
                       link->garbled ? "the farm's worker wrote what is not our protocol, and"
                                     : "the farm's worker",
                       &r);
    link->workers->running -= end->had_started;
    link->garbled = false;
    link->withheld = 0;
    if (end->how == REMOTE_EXITED && link->restarts++ < RESTARTS_MAX)
        lose(link, &r, 0);
    else
        lose(link, &r, end->how == REMOTE_LOST ? NEVER : TRY_AGAIN_MS);
}

static void on_notice(void *arg, const struct report *r)
{
    struct worker_link *link = arg;

    report_up(link->workers, link->node, link->life, QT_WARNING, r);
}

static void on_host_lost(void *arg, const struct report *r)
{
    lose(arg, r, NEVER);
}

static void flush(void *arg)
{
    remote_task_flush(((struct worker_link *)arg)->task);
}

static void to_worker(void *arg, const qt_farm_msg *farm_msg)
{
    struct worker_link *link = &((struct workers *)arg)->links[farm_msg->node - QT_MASTER];

    wire_put_farm_msg(remote_task_queue(link->task), farm_msg);
    timer_soon(link->flusher);
}

static void to_farm(void *arg, const qt_farm_msg *farm_msg)
{
    struct workers *workers = arg;

    workers->ops->farm_msg(workers->arg, farm_msg);
}

static void take_brief(struct workers *workers, const qt_farm_msg *farm_msg)
{
    const qt_brief *brief = &FARM_MSG(farm_msg).brief;
    qt_farm_msg bare = *farm_msg;

    FARM_MSG(&bare).brief.environment = (qt_words){0};
    wire_put_farm_msg(&workers->brief, &bare);
    buf_add(&workers->environment, brief->environment.qt_words_val,
            brief->environment.qt_words_len);
    given_sort(workers->job, &workers->environment, &workers->unchanged);
    workers->slots_each = MAX(brief->slots_each, 1);
    workers->umask = brief->umask;
    reservations_brief(workers->reservations, brief);
    for (unsigned i = 0; i < workers->count; i++)
        if (workers->links[i].host->slots >= workers->slots_each)
            launch(&workers->links[i]);
}

void workers_send(struct workers *workers, const qt_farm_msg *farm_msg)
{
    unsigned index = farm_msg->node - QT_MASTER;
    struct worker_link *link = index < workers->count ? &workers->links[index] : NULL;

    if (workers->dismissed)
        return;
    if (farm_msg->content.type == QT_UNKNOWN_FARM_MSG) {
        workers->ops->farm_msg(workers->arg, farm_msg);
    } else if (farm_msg->content.type == QT_BRIEF && !workers->brief.len) {
        take_brief(workers, farm_msg);
    } else if (farm_msg->content.type == QT_ASK_DEVICES && !workers->device_query) {
        workers->device_query = device_query_start(workers->remote, workers->count,
                                                   &workers->devices, to_farm, workers);
    } else if (link && link->life == farm_msg->life &&
               remote_task_state(link->task) != REMOTE_IDLE) {
        reservations_from_farm(workers->reservations, farm_msg);
    }
}

void workers_resume(struct workers *workers)
{
    if (!workers->withholding)
        return;
    workers->withholding = false;
    for (unsigned i = 0; i < workers->count; i++)
        repay(&workers->links[i]);
}

void workers_dismiss(struct workers *workers)
{
    workers->dismissed = true;
    reservations_recall_all(workers->reservations);
    workers_resume(workers);
    for (unsigned i = 0; i < workers->count; i++) {
        struct worker_link *link = &workers->links[i];

        timer_at(link->again, NEVER);
        buf_free(remote_task_queue(link->task));
        remote_task_close_input(link->task);
    }
    if (!workers->running)
        finish(workers);
}

void workers_lose_all(struct workers *workers, const struct report *why)
{
    if (!workers->dismissed)
        report_up(workers, QT_GATEWAY, 0, QT_DOWN, why);
    finish(workers);
}

struct workers *workers_new(struct loop *loop, struct remote *r, const struct job *job,
                            const qt_hosts *hosts, bool for_caller, const struct workers_ops *ops,
                            void *arg)
{
    static const struct remote_task_ops task_ops = {.started = on_started,
                                                    .gathered = on_gathered,
                                                    .ended = on_ended,
                                                    .notice = on_notice,
                                                    .host_lost = on_host_lost};
    static const struct reservations_ops reservations_ops = {to_worker, to_farm};
    struct workers *workers = xcalloc(1, sizeof *workers);

    *workers = (struct workers){
        .loop = loop, .remote = r, .job = job, .ops = ops, .arg = arg, .for_caller = for_caller};
    workers->count = hosts->list.list_len;
    workers->reservations = reservations_new(loop, r, job, workers->count, &workers->devices,
                                             &reservations_ops, workers);
    workers->links = xcalloc(workers->count, sizeof *workers->links);
    for (unsigned i = 0; i < workers->count; i++) {
        struct worker_link *link = &workers->links[i];

        *link = (struct worker_link){
            .workers = workers, .node = i + QT_MASTER, .host = &hosts->list.list_val[i]};
        link->task = remote_task_create(r, link->node, &task_ops, link);
        link->flusher = timer_new(loop, flush, link);
        link->again = timer_new(loop, launch, link);
    }
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    for (unsigned i = 0; i < workers->count; i++) {
        remote_task_destroy(workers->links[i].task);
        timer_free(workers->links[i].flusher);
        timer_free(workers->links[i].again);
    }
    reservations_free(workers->reservations);
    device_query_free(workers->device_query);
    strv_free(&workers->devices);
    buf_free(&workers->brief);
    buf_free(&workers->environment);
    buf_free(&workers->unchanged);
    free(workers->links);
    free(workers);
}
