#include "farm/controller/farm_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/output_name.h"
#include "lib/util/table.h"
#include "plugin/common/block_request.h"

enum {
    LINGERERS_TOLD = 10,
    NEW_SHARE = 20, /* of its time, for which a block is as good as new */

    /* Grid Engine ends a job within this time after it has killed a task of it for memory. */
    DOOMED_MS = 10000,
};

static uint64_t ends_at(const struct farm_job *s, uint64_t age_ms)
{
    if (s->time_ms == NEVER)
        return NEVER;

    uint64_t used = age_ms + block_margin_ms(s->time_ms);
    return loop_now(s->farm_core->loop) + s->time_ms - MIN(used, s->time_ms);
}

static void take_workers(struct farm_job *s, const qt_workers *workers)
{
    unsigned each = s->farm_core->options->slots_each;
    unsigned most = 0;
    uint64_t unused = 0;

    s->introduced = true;
    s->memory_a_slot = workers->memory_a_slot;
    snprintf(s->job, sizeof s->job, "%s", workers->job);
    s->posts = xcalloc(workers->hosts.hosts_len + 1, sizeof *s->posts);
    for (unsigned i = 0; i < workers->hosts.hosts_len; i++) {
        const qt_workers_host *granted = &workers->hosts.hosts_val[i];
        struct farm_host *p = &s->posts[s->count];

        most = MAX(most, granted->slots);
        unused += granted->slots % each;
        if (granted->slots < each)
            continue;
        *p = (struct farm_host){
            .farm_job = s, .node = i + 1, .slots = granted->slots, .died_at = NEVER};
        p->host = (struct host){.name = xstrdup(granted->name),
                                .lanes = MIN(granted->slots / each, QT_TASKS_MAX),
                                .ends_at = ends_at(s, workers->age_ms),
                                .new_until = NEVER};
        dispatch_add(s->farm_core->dispatch, &p->host);
        s->count++;
    }
    if (!s->count)
        recorder_note(s->farm_core->recorder,
                      "a task takes %u slots, and no host of job %s has more than %u", each, s->job,
                      most);
    else if (unused)
        recorder_note(s->farm_core->recorder,
                      "%u of the slots of job %s stay idle, since a task takes %u",
                      (unsigned)unused, s->job, each);
}

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct farm_host *p = element;

    return node < p->node ? -1 : node > p->node;
}

static bool has_expired(const struct farm_host *p)
{
    uint64_t heard_at =
        MIN(MIN(p->farm_job->broken_at, p->died_at), loop_now(p->farm_job->farm_core->loop));

    return heard_at >= p->host.ends_at;
}

bool farm_job_has_expired(const struct farm_job *s)
{
    return s->count && MIN(s->broken_at, loop_now(s->farm_core->loop)) >= s->posts->host.ends_at;
}

static void cut_off_if_expired(struct farm_host *p)
{
    struct block_limit limit = {.is_time = true};

    if (!has_expired(p))
        return;
    REPORT_SET(limit.text, "its block's time limit of %s; give a longer --block-time%s",
               amount_of_us(p->farm_job->time_ms * 1000).s,
               p->farm_job->time_ms < p->farm_job->farm_core->options->block_time
                   ? " in a queue that allows it"
                   : "");
    dispatch_cut_off(p->farm_job->farm_core->dispatch, &p->host, &limit, false,
                     loop_now(p->farm_job->farm_core->loop));
}

void farm_job_cut_off(struct farm_job *s, const struct farm_host *host,
                      const struct block_limit *limit)
{
    unsigned busy = 0;

    for (const struct farm_host *p = s->posts; p < s->posts + s->count; p++)
        busy += p->host.count > 0;
    for (struct farm_host *p = s->posts; p < s->posts + s->count; p++)
        if (!host || p == host)
            dispatch_cut_off(s->farm_core->dispatch, &p->host, limit, !host && busy > 1,
                             loop_now(s->farm_core->loop));
}

static void change(struct farm_host *p, enum host_state state)
{
    if (state == HOST_STARTING || state == HOST_DOWN)
        cut_off_if_expired(p);
    p->died_at = NEVER;
    p->host.unreachable = p->farm_job->broken_at != NEVER;
    dispatch_change(p->farm_job->farm_core->dispatch, &p->host, state,
                    loop_now(p->farm_job->farm_core->loop));
}

/* The host may be the first sign that the scheduler is ending the block for memory. */
static void take_death(struct farm_host *p)
{
    if (!p->farm_job->memory_a_slot || !p->host.count || has_expired(p)) {
        change(p, HOST_DOWN);
        return;
    }
    p->died_at = MIN(p->died_at, loop_now(p->farm_job->farm_core->loop));
    p->host.unreachable = true;
}

void farm_job_tend(struct farm_job *s)
{
    uint64_t now = loop_now(s->farm_core->loop);

    for (struct farm_host *p = s->posts; p < s->posts + s->count && s->broken_at == NEVER; p++)
        if (p->died_at != NEVER && now - p->died_at >= DOOMED_MS)
            change(p, HOST_DOWN);
}

/* The same trouble is told once, however often the host is tried. */
static void take_trouble(struct farm_host *p, qt_farm_msg_type type, const qt_report *wire)
{
    struct recorder *recorder = p->farm_job->farm_core->recorder;
    enum host_state state = p->host.state;
    struct report r;

    wire_to_report(wire, &r);
    if (type == QT_RESTING)
        recorder_note(recorder, "%s gets no new tasks while it is short of memory: %s", r.host,
                      r.observed);
    else if (type == QT_WARNING && state != HOST_DOWN)
        recorder_note(recorder, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
    else if (state != HOST_DOWN && !has_expired(p))
        recorder_report(recorder, &r);
    snprintf(p->trouble, sizeof p->trouble, "%s: %s", cause_name(r.cause), r.observed);
    if (type == QT_DOWN)
        take_death(p);
    else if (type != QT_WARNING)
        change(p, type == QT_RESTING ? HOST_RESTING : HOST_STARTING);
}

/* From the first host that is ready, so that a slow start cannot use it up. */
static void begin_as_new(struct farm_job *s, uint64_t now)
{
    for (struct farm_host *p = s->posts; p < s->posts + s->count; p++)
        p->host.new_until = now + s->time_ms / NEW_SHARE;
}

static void take_ready(struct farm_host *p, unsigned life)
{
    struct farm_core *farm_core = p->farm_job->farm_core;

    if (p->died_at != NEVER)
        change(p, HOST_DOWN);
    if (p->host.state == HOST_RESTING || p->host.state == HOST_DOWN)
        recorder_note(farm_core->recorder, "%s takes tasks again", p->host.name);
    if (p->host.new_until == NEVER && p->farm_job->time_ms != NEVER)
        begin_as_new(p->farm_job, loop_now(farm_core->loop));
    p->life = life;
    *p->trouble = '\0';
    change(p, HOST_READY);
}

static void take_printed(struct farm_host *p, const qt_printed *printed)
{
    struct task *t = dispatch_find(&p->host, printed->id);

    if (!t)
        return;
    t->printed += printed->data.data_len;
    record_writer_hold(recorder_record_writer(p->farm_job->farm_core->recorder), t->id,
                       printed->stream, printed->data.data_val, printed->data.data_len);
}

static void take_returned(struct farm_host *p, const qt_returned *returned)
{
    struct farm_core *farm_core = p->farm_job->farm_core;
    struct report fault;

    if (returned->fault)
        wire_to_report(returned->fault, &fault);
    dispatch_returned(farm_core->dispatch, &p->host, returned->id, returned->fault ? &fault : NULL,
                      loop_now(farm_core->loop));
}

static void take_doings(struct farm_host *p, const qt_doing *list, unsigned count)
{
    struct doings *d = &p->doings;

    *d = (struct doings){.asked = true, .answered = true, .running = count};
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

static void take_lingering(struct farm_host *p, const qt_lingering *lingering)
{
    const struct task *t = dispatch_find(&p->host, lingering->id);
    struct farm_core *farm_core = p->farm_job->farm_core;

    if (!t || farm_core->lingerers++ >= LINGERERS_TOLD)
        return;
    recorder_note(farm_core->recorder,
                  "task %" PRIu64 " (line %" PRIu64
                  ") on %s waits for %s, which %s; a daemon leaves "
                  "by setsid, with its output redirected%s",
                  t->id, t->line, p->host.name, lingering->processes,
                  lingering->for_output ? "can still write to its output" : "it has left running",
                  farm_core->lingerers == LINGERERS_TOLD ? " (no more such tasks are named)" : "");
}

static void take_from_host(struct farm_host *p, const qt_farm_msg *farm_msg)
{
    qt_farm_msg_type type = farm_msg->errand.type;

    if (type == QT_RESULT)
        dispatch_result(p->farm_job->farm_core->dispatch, &p->host, &FARM_MSG(farm_msg).result,
                        loop_now(p->farm_job->farm_core->loop));
    else if (type == QT_PRINTED)
        take_printed(p, &FARM_MSG(farm_msg).printed);
    else if (type == QT_RETURNED)
        take_returned(p, &FARM_MSG(farm_msg).returned);
    else if (type == QT_READY)
        take_ready(p, farm_msg->life);
    else if (type == QT_LINGERING)
        take_lingering(p, &FARM_MSG(farm_msg).lingering);
    else if (type == QT_DOINGS)
        take_doings(p, FARM_MSG(farm_msg).doings.doings_val, FARM_MSG(farm_msg).doings.doings_len);
    else if (type == QT_STARTING || type == QT_DOWN || type == QT_WARNING || type == QT_RESTING)
        take_trouble(p, type, &FARM_MSG(farm_msg).report);
}

static void on_farm_msg(void *arg, qt_farm_msg *farm_msg)
{
    struct farm_job *s = arg;
    struct farm_host *p =
        s->count ? bsearch(&farm_msg->node, s->posts, s->count, sizeof *p, compare_node) : NULL;
    struct report r;

    if (p) {
        take_from_host(p, farm_msg);
    } else if (farm_msg->errand.type == QT_WORKERS && !s->introduced) {
        take_workers(s, &FARM_MSG(farm_msg).workers);
    } else if (farm_msg->errand.type == QT_DOWN && farm_msg->node == QT_GATEWAY) {
        wire_to_report(&FARM_MSG(farm_msg).report, &r);
        recorder_report(s->farm_core->recorder, &r);
        s->failed = true;
    }
    timer_soon(s->farm_core->advance);
}

static void on_broken(void *arg, const char *why)
{
    struct farm_job *s = arg;

    s->broken_at = loop_now(s->farm_core->loop);
    s->left = !why;
    snprintf(s->why_broken, sizeof s->why_broken, "%s", why ? why : "it has left");
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.unreachable = true;
    timer_soon(s->farm_core->advance);
}

static void mark_connected(struct farm_job *s)
{
    s->broken_at = NEVER;
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.unreachable = s->posts[i].died_at != NEVER;
}

void farm_job_attach(struct farm_job *s, struct conn *c)
{
    mark_connected(s);
    resumable_attach(s->resumable, c);
}

void farm_job_attach_socket(struct farm_job *s, int fd)
{
    mark_connected(s);
    resumable_attach_socket(s->resumable, fd);
}

struct farm_job *farm_job_new(struct farm_core *farm_core, uint64_t time_ms)
{
    static const struct resumable_ops ops = {on_farm_msg, on_broken, NULL};
    struct farm_job *s = xcalloc(1, sizeof *s);

    *s = (struct farm_job){.farm_core = farm_core, .time_ms = time_ms};
    s->resumable =
        resumable_new(farm_core->loop, time_ms == NEVER ? NULL : &farm_core->settings, &ops, s);
    resumable_send(s->resumable, &(qt_farm_msg){.errand = {QT_BRIEF, {.brief = farm_core->brief}}});
    resumable_pause(s->resumable, farm_core->paused);
    LIST_INSERT_HEAD(&farm_core->farm_jobs, s, entry);
    return s;
}

void farm_job_free(struct farm_job *s)
{
    if (!s)
        return;
    for (struct farm_host *p = s->posts; p < s->posts + s->count; p++) {
        cut_off_if_expired(p);
        dispatch_remove(s->farm_core->dispatch, &p->host, loop_now(s->farm_core->loop));
        free((char *)p->host.name);
    }
    LIST_REMOVE(s, entry);
    resumable_free(s->resumable);
    free(s->posts);
    free(s);
}

void farm_job_close(struct farm_job *s)
{
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.closed = true;
}

void farm_job_tell(struct farm_job *s, qt_farm_msg_type type)
{
    for (struct farm_host *p = s->posts; p < s->posts + s->count; p++) {
        if (type == QT_INQUIRE)
            p->doings = (struct doings){.asked = p->host.count > 0};
        if (p->host.count)
            resumable_send(s->resumable, &(qt_farm_msg){p->node, p->life, {.type = type}});
    }
}

static char *file_of(const char *pattern, const struct farm_host *p, const struct task *t,
                     struct buf *out)
{
    if (!pattern)
        return "";
    output_name_expand(pattern, &(struct filename_values){t->id, p->host.name, p->farm_job->job},
                       out);
    return buf_str(out);
}

void farm_job_send_task(void *arg, struct host *h, const struct task *t)
{
    struct farm_host *p = (struct farm_host *)h;
    const struct farm_options *o = p->farm_job->farm_core->options;
    struct buf output = {0};
    struct buf error = {0};
    qt_run run = {t->id, t->attempts + 1, (char *)t->command, file_of(o->output, p, t, &output),
                  file_of(o->error, p, t, &error)};

    (void)arg;
    resumable_send(p->farm_job->resumable,
                   &(qt_farm_msg){p->node, p->life, {QT_RUN, {.run = run}}});
    buf_free(&output);
    buf_free(&error);
}
