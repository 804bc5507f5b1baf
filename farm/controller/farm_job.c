#include "farm/controller/farm_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/table.h"
#include "plugin/common/block_request.h"

enum {
    LINGERERS_TOLD = 10,
    HELD_UP_TOLD = 3,
    TIMES_TAKEN_TOLD = 4,
    NEW_SHARE = 20, /* of its time, for which a block is as good as new */

    /* Grid Engine ends a job within this time after it has killed a task of it for memory. */
    DOOMED_MS = 10000,
};

static uint64_t ends_at(const struct farm_job *j, uint64_t age_ms)
{
    if (j->time_ms == NEVER)
        return NEVER;

    uint64_t used = age_ms + block_margin_ms(j->time_ms);
    return loop_now(j->core->loop) + j->time_ms - MIN(used, j->time_ms);
}

static void take_workers(struct farm_job *j, const qt_workers *workers)
{
    unsigned each = j->core->options->slots_each;
    unsigned most = 0;
    uint64_t unused = 0;

    j->introduced = true;
    j->memory_a_slot = workers->memory_a_slot;
    snprintf(j->job, sizeof j->job, "%s", workers->job);
    j->hosts = xcalloc(workers->hosts.hosts_len + 1, sizeof *j->hosts);
    for (unsigned i = 0; i < workers->hosts.hosts_len; i++) {
        const qt_workers_host *granted = &workers->hosts.hosts_val[i];
        struct farm_host *h = &j->hosts[j->count];

        most = MAX(most, granted->slots);
        unused += granted->slots % each;
        if (granted->slots < each)
            continue;
        *h = (struct farm_host){
            .farm_job = j, .node = i + 1, .slots = granted->slots, .died_at = NEVER};
        h->host = (struct dispatch_host){.name = xstrdup(granted->name),
                                         .job = j,
                                         .is_for_gpus = j->is_for_gpus,
                                         .slots = granted->slots,
                                         .cpus = granted->cpus,
                                         .memory = j->memory_a_slot * granted->slots,
                                         .task_slots = MIN(granted->slots / each, QT_TASKS_MAX),
                                         .ends_at = ends_at(j, workers->age_ms),
                                         .new_until = NEVER};
        dispatch_add(j->core->dispatch, &h->host);
        j->count++;
    }
    if (!j->count)
        recorder_note(j->core->recorder,
                      "a task takes %u slots, and no host of job %s has more than %u", each, j->job,
                      most);
    else if (unused)
        recorder_note(j->core->recorder,
                      "%u of the slots of job %s stay idle, since a task takes %u",
                      (unsigned)unused, j->job, each);
}

void farm_job_ask_for_gpus(struct farm_job *j)
{
    if (j->asked_for_gpus || !j->core->needs_gpus)
        return;
    j->asked_for_gpus = true;
    resumable_send(j->resumable, &(qt_farm_msg){.content.type = QT_ASK_DEVICES});
}

static void take_devices(struct farm_job *j, const qt_devices *devices)
{
    j->told_gpus = true;
    REPORT_SET(j->why_no_gpus, "%s", devices->failure);
    for (struct farm_host *h = j->hosts; h < j->hosts + j->count; h++) {
        h->host.gpus =
            h->node <= devices->counts.counts_len ? devices->counts.counts_val[h->node - 1] : 0;
        h->host.has_told_gpus = true;
    }
    timer_soon(j->core->tick);
}

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct farm_host *h = element;

    return node < h->node ? -1 : node > h->node;
}

static bool has_expired(const struct farm_host *h)
{
    uint64_t heard_at =
        MIN(MIN(h->farm_job->broken_at, h->died_at), loop_now(h->farm_job->core->loop));

    return heard_at >= h->host.ends_at;
}

bool farm_job_has_expired(const struct farm_job *j)
{
    return j->count && MIN(j->broken_at, loop_now(j->core->loop)) >= j->hosts->host.ends_at;
}

static void cut_off_if_expired(struct farm_host *h)
{
    struct block_limit limit = {.is_time = true};

    if (!has_expired(h))
        return;
    REPORT_SET(limit.text, "its block's time limit of %s; give a longer --block-time%s",
               amount_of_us(h->farm_job->time_ms * 1000).s,
               h->farm_job->time_ms < h->farm_job->core->options->block_time
                   ? " in a queue that allows it"
                   : "");
    dispatch_cut_off(h->farm_job->core->dispatch, &h->host, &limit, false,
                     loop_now(h->farm_job->core->loop));
}

void farm_job_cut_off(struct farm_job *j, const struct farm_host *host,
                      const struct block_limit *limit)
{
    unsigned busy = 0;

    for (const struct farm_host *h = j->hosts; h < j->hosts + j->count; h++)
        busy += h->host.count > 0;
    for (struct farm_host *h = j->hosts; h < j->hosts + j->count; h++)
        if (!host || h == host)
            dispatch_cut_off(j->core->dispatch, &h->host, limit, !host && busy > 1,
                             loop_now(j->core->loop));
}

static void change(struct farm_host *h, enum host_state state)
{
    if (state == HOST_STARTING || state == HOST_DOWN)
        cut_off_if_expired(h);
    h->died_at = NEVER;
    h->host.unreachable = h->farm_job->broken_at != NEVER;
    dispatch_change(h->farm_job->core->dispatch, &h->host, state,
                    loop_now(h->farm_job->core->loop));
}

/* The host may be the first sign that the scheduler is ending the block for memory. */
static void take_death(struct farm_host *h)
{
    if (!h->farm_job->memory_a_slot || !h->host.count || has_expired(h)) {
        change(h, HOST_DOWN);
        return;
    }
    h->died_at = MIN(h->died_at, loop_now(h->farm_job->core->loop));
    h->host.unreachable = true;
}

void farm_job_tend(struct farm_job *j)
{
    uint64_t now = loop_now(j->core->loop);

    for (struct farm_host *h = j->hosts; h < j->hosts + j->count && j->broken_at == NEVER; h++)
        if (h->died_at != NEVER && now - h->died_at >= DOOMED_MS)
            change(h, HOST_DOWN);
}

/* The same trouble is told once, however often the host is tried. */
static void take_trouble(struct farm_host *h, qt_farm_msg_type type, const qt_report *wire)
{
    struct recorder *recorder = h->farm_job->core->recorder;
    enum host_state state = h->host.state;
    struct report r;

    wire_to_report(wire, &r);
    if (type == QT_RESTING)
        recorder_note(recorder, "%s gets no new tasks while it is short of memory: %s", r.host,
                      r.observed);
    else if (type == QT_WARNING && state != HOST_DOWN)
        recorder_note(recorder, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
    else if (state != HOST_DOWN && !has_expired(h))
        recorder_report(recorder, &r);
    snprintf(h->trouble, sizeof h->trouble, "%s: %s", cause_name(r.cause), r.observed);
    if (type == QT_DOWN)
        take_death(h);
    else if (type != QT_WARNING)
        change(h, type == QT_RESTING ? HOST_RESTING : HOST_STARTING);
}

/* From the first host that is ready, so that a slow start cannot use it up. */
static void begin_as_new(struct farm_job *j, uint64_t now)
{
    for (struct farm_host *h = j->hosts; h < j->hosts + j->count; h++)
        h->host.new_until = now + j->time_ms / NEW_SHARE;
}

static void take_ready(struct farm_host *h, unsigned life, uint64_t memory)
{
    struct farm_core *core = h->farm_job->core;
    uint64_t granted = h->farm_job->granted_a_slot * h->slots;

    if (h->died_at != NEVER)
        change(h, HOST_DOWN);
    if (h->host.state == HOST_RESTING || h->host.state == HOST_DOWN)
        recorder_note(core->recorder, "%s takes tasks again", h->host.name);
    if (h->host.new_until == NEVER && h->farm_job->time_ms != NEVER)
        begin_as_new(h->farm_job, loop_now(core->loop));
    if (memory)
        h->host.memory = MIN(memory, h->farm_job->memory_a_slot * h->slots ?: memory);
    if (granted)
        h->host.memory = MIN(granted, h->host.memory ?: granted);
    h->life = life;
    *h->trouble = '\0';
    change(h, HOST_READY);
}

static void take_printed(struct farm_host *h, const qt_printed *printed)
{
    struct farm_task *t = dispatch_find(&h->host, printed->id);

    if (!t)
        return;
    t->printed += printed->data.data_len;
    record_writer_hold(recorder_record_writer(h->farm_job->core->recorder), t->id, printed->stream,
                       printed->data.data_val, printed->data.data_len);
}

static void take_held_up(struct farm_core *core, struct farm_task *t)
{
    dispatch_was_taken(t, loop_now(core->loop));
    if (t->times_taken == TIMES_TAKEN_TOLD && core->held_up++ < HELD_UP_TOLD)
        recorder_note(core->recorder, "%s waits for %s that other steps of the job hold%s",
                      farm_task_title(t).s, t->shape.gpus ? "slots or GPUs" : "slots",
                      core->held_up == HELD_UP_TOLD ? " (no more such tasks are named)" : "");
}

static void take_returned(struct farm_host *h, const qt_returned *returned)
{
    struct farm_core *core = h->farm_job->core;
    struct farm_task *t = returned->is_taken ? dispatch_find(&h->host, returned->id) : NULL;
    struct report fault;

    if (t)
        take_held_up(core, t);
    if (returned->fault)
        wire_to_report(returned->fault, &fault);
    dispatch_returned(core->dispatch, &h->host, returned->id, returned->fault ? &fault : NULL,
                      loop_now(core->loop));
}

static void take_activity(struct farm_host *h, const qt_doing *list, unsigned count)
{
    struct host_activity *d = &h->activity;

    *d = (struct host_activity){.asked = true, .answered = true, .running = count};
    for (const qt_doing *task = list; task < list + count; task++) {
        bool blocked = *task->waits_for;

        if (task->age_ms >= d->oldest_ms) {
            d->oldest = task->id;
            d->oldest_ms = task->age_ms;
        }
        if (!d->blocked && (blocked || (task->stopped && !d->stopped))) {
            d->stuck = task->id;
            d->stuck_ms = task->age_ms;
            snprintf(d->waits_for, sizeof d->waits_for, "%s", task->waits_for);
        }
        d->blocked += blocked;
        d->stopped += task->stopped;
    }
}

static void take_lingering(struct farm_host *h, const qt_lingering *lingering)
{
    const struct farm_task *t = dispatch_find(&h->host, lingering->id);
    struct farm_core *core = h->farm_job->core;

    if (!t || core->lingerers++ >= LINGERERS_TOLD)
        return;
    recorder_note(core->recorder,
                  "%s on %s waits for %s, which %s; a daemon leaves "
                  "by setsid, with its output redirected%s",
                  farm_task_title(t).s, h->host.name, lingering->processes,
                  lingering->for_output ? "can still write to its output" : "it has left running",
                  core->lingerers == LINGERERS_TOLD ? " (no more such tasks are named)" : "");
}

static void take_from_host(struct farm_host *h, const qt_farm_msg *farm_msg)
{
    qt_farm_msg_type type = farm_msg->content.type;

    if (type == QT_RESULT)
        dispatch_result(h->farm_job->core->dispatch, &h->host, &FARM_MSG(farm_msg).result,
                        loop_now(h->farm_job->core->loop));
    else if (type == QT_PRINTED)
        take_printed(h, &FARM_MSG(farm_msg).printed);
    else if (type == QT_RETURNED)
        take_returned(h, &FARM_MSG(farm_msg).returned);
    else if (type == QT_READY)
        take_ready(h, farm_msg->life, FARM_MSG(farm_msg).ready.memory);
    else if (type == QT_LINGERING)
        take_lingering(h, &FARM_MSG(farm_msg).lingering);
    else if (type == QT_DOINGS)
        take_activity(h, FARM_MSG(farm_msg).doings.doings_val,
                      FARM_MSG(farm_msg).doings.doings_len);
    else if (type == QT_STARTING || type == QT_DOWN || type == QT_WARNING || type == QT_RESTING)
        take_trouble(h, type, &FARM_MSG(farm_msg).report);
}

static void on_farm_msg(void *arg, qt_farm_msg *farm_msg)
{
    struct farm_job *j = arg;
    struct farm_host *h =
        j->count ? bsearch(&farm_msg->node, j->hosts, j->count, sizeof *h, compare_node) : NULL;
    struct report r;

    if (h) {
        take_from_host(h, farm_msg);
    } else if (farm_msg->content.type == QT_WORKERS && !j->introduced) {
        take_workers(j, &FARM_MSG(farm_msg).workers);
    } else if (farm_msg->content.type == QT_DEVICES && j->introduced) {
        take_devices(j, &FARM_MSG(farm_msg).devices);
    } else if (farm_msg->content.type == QT_DOWN && farm_msg->node == QT_GATEWAY) {
        wire_to_report(&FARM_MSG(farm_msg).report, &r);
        recorder_report(j->core->recorder, &r);
        j->failed = true;
    }
    timer_soon(j->core->advance);
}

static void on_broken(void *arg, const char *why)
{
    struct farm_job *j = arg;

    j->broken_at = loop_now(j->core->loop);
    j->left = !why;
    snprintf(j->why_broken, sizeof j->why_broken, "%s", why ? why : "it has left");
    for (unsigned i = 0; i < j->count; i++)
        j->hosts[i].host.unreachable = true;
    timer_soon(j->core->advance);
}

static void mark_connected(struct farm_job *j)
{
    j->broken_at = NEVER;
    for (unsigned i = 0; i < j->count; i++)
        j->hosts[i].host.unreachable = j->hosts[i].died_at != NEVER;
}

void farm_job_attach(struct farm_job *j, struct conn *c)
{
    mark_connected(j);
    resumable_attach(j->resumable, c);
}

void farm_job_attach_socket(struct farm_job *j, int fd)
{
    mark_connected(j);
    resumable_attach_socket(j->resumable, fd);
}

struct farm_job *farm_job_new(struct farm_core *core, uint64_t time_ms)
{
    static const struct resumable_ops ops = {on_farm_msg, on_broken, NULL, NULL};
    struct farm_job *j = xcalloc(1, sizeof *j);

    *j = (struct farm_job){.core = core, .time_ms = time_ms};
    j->resumable = resumable_new(core->loop, time_ms == NEVER ? NULL : &core->settings, &ops, j);
    resumable_send(j->resumable, &(qt_farm_msg){.content = {QT_BRIEF, {.brief = core->brief}}});
    resumable_pause(j->resumable, core->paused);
    LIST_INSERT_HEAD(&core->farm_jobs, j, entry);
    return j;
}

void farm_job_free(struct farm_job *j)
{
    if (!j)
        return;
    for (struct farm_host *h = j->hosts; h < j->hosts + j->count; h++) {
        cut_off_if_expired(h);
        dispatch_remove(j->core->dispatch, &h->host, loop_now(j->core->loop));
    }
    for (unsigned i = 0; i < j->count; i++) /* only now, since a step's record names them all */
        free((char *)j->hosts[i].host.name);
    LIST_REMOVE(j, entry);
    resumable_free(j->resumable);
    free(j->hosts);
    free(j);
}

void farm_job_close(struct farm_job *j)
{
    for (unsigned i = 0; i < j->count; i++)
        j->hosts[i].host.closed = true;
}

void farm_job_tell(struct farm_job *j, qt_farm_msg_type type)
{
    for (struct farm_host *h = j->hosts; h < j->hosts + j->count; h++) {
        if (type == QT_INQUIRE)
            h->activity = (struct host_activity){.asked = h->host.count > 0};
        if (h->host.count)
            resumable_send(j->resumable, &(qt_farm_msg){h->node, h->life, {.type = type}});
    }
}
