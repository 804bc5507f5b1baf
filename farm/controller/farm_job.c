#include "farm/controller/farm_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/output_name.h"
#include "lib/util/table.h"

enum {
    MARGIN_LEAST_MS = 3000,
    MARGIN_MOST_MS = 60000,
    MARGIN_SHARE = 20,
    LINGERERS_TOLD = 10,
    NEW_SHARE = 20, /* of its time, for which a block is as good as new */

    /* Grid Engine ends a job within this time after it has killed a task of it for memory. */
    DOOMED_MS = 10000,
};

uint64_t depot_margin_ms(uint64_t time_ms)
{
    return MIN(MAX(time_ms / MARGIN_SHARE, MARGIN_LEAST_MS), MARGIN_MOST_MS);
}

static uint64_t ends_at(const struct depot *s, uint64_t age_ms)
{
    if (s->time_ms == NEVER)
        return NEVER;

    uint64_t used = age_ms + depot_margin_ms(s->time_ms);
    return loop_now(s->yard->loop) + s->time_ms - MIN(used, s->time_ms);
}

static void take_crew(struct depot *s, const qt_crew *crew)
{
    unsigned each = s->yard->options->slots_each;
    unsigned most = 0;
    uint64_t unused = 0;

    s->introduced = true;
    s->memory_a_slot = crew->memory_a_slot;
    snprintf(s->job, sizeof s->job, "%s", crew->job);
    s->posts = xcalloc(crew->hosts.hosts_len + 1, sizeof *s->posts);
    for (unsigned i = 0; i < crew->hosts.hosts_len; i++) {
        const qt_crew_host *granted = &crew->hosts.hosts_val[i];
        struct post *p = &s->posts[s->count];

        most = MAX(most, granted->slots);
        unused += granted->slots % each;
        if (granted->slots < each)
            continue;
        *p = (struct post){.depot = s, .node = i + 1, .slots = granted->slots, .died_at = NEVER};
        p->host = (struct host){.name = xstrdup(granted->name),
                                .lanes = MIN(granted->slots / each, QT_TASKS_MAX),
                                .ends_at = ends_at(s, crew->age_ms),
                                .new_until = NEVER};
        dispatch_add(s->yard->dispatch, &p->host);
        s->count++;
    }
    if (!s->count)
        ledger_note(s->yard->ledger,
                    "a task takes %u slots, and no host of job %s has more than %u", each, s->job,
                    most);
    else if (unused)
        ledger_note(s->yard->ledger, "%u of the slots of job %s stay idle, since a task takes %u",
                    (unsigned)unused, s->job, each);
}

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct post *p = element;

    return node < p->node ? -1 : node > p->node;
}

static bool has_expired(const struct post *p)
{
    uint64_t heard_at = MIN(MIN(p->depot->broken_at, p->died_at), loop_now(p->depot->yard->loop));

    return heard_at >= p->host.ends_at;
}

bool depot_has_expired(const struct depot *s)
{
    return s->count && MIN(s->broken_at, loop_now(s->yard->loop)) >= s->posts->host.ends_at;
}

static void cut_off_if_expired(struct post *p)
{
    struct block_limit limit = {.is_time = true};

    if (!has_expired(p))
        return;
    REPORT_SET(limit.text, "its block's time limit of %s; give a longer --block-time%s",
               amount_of_us(p->depot->time_ms * 1000).s,
               p->depot->time_ms < p->depot->yard->options->block_time
                   ? " in a queue that allows it"
                   : "");
    dispatch_cut_off(p->depot->yard->dispatch, &p->host, &limit, false,
                     loop_now(p->depot->yard->loop));
}

void depot_cut_off(struct depot *s, const struct post *host, const struct block_limit *limit)
{
    unsigned busy = 0;

    for (const struct post *p = s->posts; p < s->posts + s->count; p++)
        busy += p->host.count > 0;
    for (struct post *p = s->posts; p < s->posts + s->count; p++)
        if (!host || p == host)
            dispatch_cut_off(s->yard->dispatch, &p->host, limit, !host && busy > 1,
                             loop_now(s->yard->loop));
}

static void change(struct post *p, enum host_state state)
{
    if (state == HOST_STARTING || state == HOST_DOWN)
        cut_off_if_expired(p);
    p->died_at = NEVER;
    p->host.unreachable = p->depot->broken_at != NEVER;
    dispatch_change(p->depot->yard->dispatch, &p->host, state, loop_now(p->depot->yard->loop));
}

/* The host may be the first sign that the scheduler is ending the block for memory. */
static void take_death(struct post *p)
{
    if (!p->depot->memory_a_slot || !p->host.count || has_expired(p)) {
        change(p, HOST_DOWN);
        return;
    }
    p->died_at = MIN(p->died_at, loop_now(p->depot->yard->loop));
    p->host.unreachable = true;
}

void depot_tend(struct depot *s)
{
    uint64_t now = loop_now(s->yard->loop);

    for (struct post *p = s->posts; p < s->posts + s->count && s->broken_at == NEVER; p++)
        if (p->died_at != NEVER && now - p->died_at >= DOOMED_MS)
            change(p, HOST_DOWN);
}

/* The same trouble is told once, however often the host is tried. */
static void take_trouble(struct post *p, qt_slip_type type, const qt_report *wire)
{
    struct ledger *ledger = p->depot->yard->ledger;
    enum host_state state = p->host.state;
    struct report r;

    wire_to_report(wire, &r);
    if (type == QT_RESTING)
        ledger_note(ledger, "%s gets no new tasks while it is short of memory: %s", r.host,
                    r.observed);
    else if (type == QT_WARNING && state != HOST_DOWN)
        ledger_note(ledger, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
    else if (state != HOST_DOWN && !has_expired(p))
        ledger_report(ledger, &r);
    snprintf(p->trouble, sizeof p->trouble, "%s: %s", cause_name(r.cause), r.observed);
    if (type == QT_DOWN)
        take_death(p);
    else if (type != QT_WARNING)
        change(p, type == QT_RESTING ? HOST_RESTING : HOST_STARTING);
}

/* From the first host that is ready, so that a slow start cannot use it up. */
static void begin_as_new(struct depot *s, uint64_t now)
{
    for (struct post *p = s->posts; p < s->posts + s->count; p++)
        p->host.new_until = now + s->time_ms / NEW_SHARE;
}

static void take_ready(struct post *p, unsigned life)
{
    struct yard *yard = p->depot->yard;

    if (p->died_at != NEVER)
        change(p, HOST_DOWN);
    if (p->host.state == HOST_RESTING || p->host.state == HOST_DOWN)
        ledger_note(yard->ledger, "%s takes tasks again", p->host.name);
    if (p->host.new_until == NEVER && p->depot->time_ms != NEVER)
        begin_as_new(p->depot, loop_now(yard->loop));
    p->life = life;
    *p->trouble = '\0';
    change(p, HOST_READY);
}

static void take_printed(struct post *p, const qt_printed *printed)
{
    struct task *t = dispatch_find(&p->host, printed->id);

    if (!t)
        return;
    t->printed += printed->data.data_len;
    scribe_hold(ledger_scribe(p->depot->yard->ledger), t->id, printed->stream,
                printed->data.data_val, printed->data.data_len);
}

static void take_returned(struct post *p, const qt_returned *returned)
{
    struct yard *yard = p->depot->yard;
    struct report fault;

    if (returned->fault)
        wire_to_report(returned->fault, &fault);
    dispatch_returned(yard->dispatch, &p->host, returned->id, returned->fault ? &fault : NULL,
                      loop_now(yard->loop));
}

static void take_doings(struct post *p, const qt_doing *list, unsigned count)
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

static void take_lingering(struct post *p, const qt_lingering *lingering)
{
    const struct task *t = dispatch_find(&p->host, lingering->id);
    struct yard *yard = p->depot->yard;

    if (!t || yard->lingerers++ >= LINGERERS_TOLD)
        return;
    ledger_note(yard->ledger,
                "task %" PRIu64 " (line %" PRIu64 ") on %s waits for %s, which %s; a daemon leaves "
                "by setsid, with its output redirected%s",
                t->id, t->line, p->host.name, lingering->processes,
                lingering->for_output ? "can still write to its output" : "it has left running",
                yard->lingerers == LINGERERS_TOLD ? " (no more such tasks are named)" : "");
}

static void take_from_host(struct post *p, const qt_slip *slip)
{
    qt_slip_type type = slip->errand.type;

    if (type == QT_RESULT)
        dispatch_result(p->depot->yard->dispatch, &p->host, &SLIP(slip).result,
                        loop_now(p->depot->yard->loop));
    else if (type == QT_PRINTED)
        take_printed(p, &SLIP(slip).printed);
    else if (type == QT_RETURNED)
        take_returned(p, &SLIP(slip).returned);
    else if (type == QT_READY)
        take_ready(p, slip->life);
    else if (type == QT_LINGERING)
        take_lingering(p, &SLIP(slip).lingering);
    else if (type == QT_DOINGS)
        take_doings(p, SLIP(slip).doings.doings_val, SLIP(slip).doings.doings_len);
    else if (type == QT_STARTING || type == QT_DOWN || type == QT_WARNING || type == QT_RESTING)
        take_trouble(p, type, &SLIP(slip).report);
}

static void on_slip(void *arg, qt_slip *slip)
{
    struct depot *s = arg;
    struct post *p =
        s->count ? bsearch(&slip->node, s->posts, s->count, sizeof *p, compare_node) : NULL;
    struct report r;

    if (p) {
        take_from_host(p, slip);
    } else if (slip->errand.type == QT_CREW && !s->introduced) {
        take_crew(s, &SLIP(slip).crew);
    } else if (slip->errand.type == QT_DOWN && slip->node == QT_FOREMAN) {
        wire_to_report(&SLIP(slip).report, &r);
        ledger_report(s->yard->ledger, &r);
        s->failed = true;
    }
    timer_soon(s->yard->advance);
}

static void on_broken(void *arg, const char *why)
{
    struct depot *s = arg;

    s->broken_at = loop_now(s->yard->loop);
    s->left = !why;
    snprintf(s->why_broken, sizeof s->why_broken, "%s", why ? why : "it has left");
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.unreachable = true;
    timer_soon(s->yard->advance);
}

static void mark_connected(struct depot *s)
{
    s->broken_at = NEVER;
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.unreachable = s->posts[i].died_at != NEVER;
}

void depot_attach(struct depot *s, struct conn *c)
{
    mark_connected(s);
    tether_attach(s->tether, c);
}

void depot_attach_socket(struct depot *s, int fd)
{
    mark_connected(s);
    tether_attach_socket(s->tether, fd);
}

struct depot *depot_new(struct yard *yard, uint64_t time_ms)
{
    static const struct tether_ops ops = {on_slip, on_broken, NULL};
    struct depot *s = xcalloc(1, sizeof *s);

    *s = (struct depot){.yard = yard, .time_ms = time_ms};
    s->tether = tether_new(yard->loop, time_ms == NEVER ? NULL : &yard->settings, &ops, s);
    tether_send(s->tether, &(qt_slip){.errand = {QT_BRIEF, {.brief = yard->brief}}});
    tether_pause(s->tether, yard->paused);
    LIST_INSERT_HEAD(&yard->depots, s, entry);
    return s;
}

void depot_free(struct depot *s)
{
    if (!s)
        return;
    for (struct post *p = s->posts; p < s->posts + s->count; p++) {
        cut_off_if_expired(p);
        dispatch_remove(s->yard->dispatch, &p->host, loop_now(s->yard->loop));
        free((char *)p->host.name);
    }
    LIST_REMOVE(s, entry);
    tether_free(s->tether);
    free(s->posts);
    free(s);
}

void depot_close(struct depot *s)
{
    for (unsigned i = 0; i < s->count; i++)
        s->posts[i].host.closed = true;
}

void depot_tell(struct depot *s, qt_slip_type type)
{
    for (struct post *p = s->posts; p < s->posts + s->count; p++) {
        if (type == QT_INQUIRE)
            p->doings = (struct doings){.asked = p->host.count > 0};
        if (p->host.count)
            tether_send(s->tether, &(qt_slip){p->node, p->life, {.type = type}});
    }
}

static char *file_of(const char *pattern, const struct post *p, const struct task *t,
                     struct buf *out)
{
    if (!pattern)
        return "";
    filename_expand(pattern, &(struct filename_values){t->id, p->host.name, p->depot->job}, out);
    return buf_str(out);
}

void depot_send_task(void *arg, struct host *h, const struct task *t)
{
    struct post *p = (struct post *)h;
    const struct farm_options *o = p->depot->yard->options;
    struct buf output = {0};
    struct buf error = {0};
    qt_run run = {t->id, t->attempts + 1, (char *)t->command, file_of(o->output, p, t, &output),
                  file_of(o->error, p, t, &error)};

    (void)arg;
    tether_send(p->depot->tether, &(qt_slip){p->node, p->life, {QT_RUN, {.run = run}}});
    buf_free(&output);
    buf_free(&error);
}
