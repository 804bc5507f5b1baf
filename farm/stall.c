#include "farm/stall.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostrange.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    ANSWER_MS = 3000,
    SCHEDULER_ANSWER_MS = 40000,
    LINES_A_KIND = 5,
    COMMAND_SHOWN = 60
};

enum stall_kind {
    KIND_OUTPUT,
    KIND_BLOCKS,
    KIND_SILENT,
    KIND_STUCK,
    KIND_UNUSED, /* hosts that take no tasks */
    KIND_BUSY,
    KINDS
};

struct stall_reasons {
    struct buf text[KINDS];
    unsigned count[KINDS];
    struct strv silent;
    unsigned running;
    const struct farm_host *oldest;
};

PRINTF_LIKE(3, 4)
static void add(struct stall_reasons *r, enum stall_kind kind, const char *fmt, ...)
{
    char line[1500];
    va_list ap;

    if (r->count[kind]++ >= LINES_A_KIND)
        return;
    va_start(ap, fmt);
    vsnprintf(line, sizeof line, fmt, ap);
    va_end(ap);
    text_make_printable(line, strlen(line));
    buf_printf(&r->text[kind], "  %s\n", line);
}

static const char *command_of(const struct farm_host *h, uint64_t id)
{
    const struct farm_task *t = dispatch_find(&h->host, id);

    return t ? t->command : "";
}

static void look_at_tasks(struct stall_reasons *r, const struct farm_host *h)
{
    const struct host_activity *d = &h->activity;

    if (d->blocked || d->stopped)
        add(r, KIND_STUCK, "%s: %u of %u tasks %s%s; task %" PRIu64 " began %s ago: %.*s",
            h->host.name, d->blocked ? d->blocked : d->stopped, d->running,
            d->blocked ? "stuck on " : "stopped by a signal", d->waits_for, d->stuck,
            amount_of_us(d->stuck_ms * 1000).s, COMMAND_SHOWN, command_of(h, d->stuck));
    r->running += d->running - MIN(d->running, d->blocked + d->stopped);
    if (d->running && !d->blocked && !d->stopped &&
        (!r->oldest || d->oldest_ms > r->oldest->activity.oldest_ms))
        r->oldest = h;
}

static void look_at_host(struct stall_reasons *r, const struct farm_host *h)
{
    const char *name = h->host.name;

    if (h->activity.asked && !h->activity.answered)
        strv_add(&r->silent, name);
    else
        look_at_tasks(r, h);
    if (h->host.state == HOST_STARTING)
        add(r, KIND_UNUSED, "%s is not linked yet%s%s", name, *h->trouble ? ": " : "", h->trouble);
    else if (h->host.state != HOST_READY)
        add(r, KIND_UNUSED, "%s takes no tasks: %s", name, h->trouble);
    else if (host_health_is_aside(h->host.health))
        add(r, KIND_UNUSED, "%s is set aside", name);
    else if (host_health_suspicion(h->host.health))
        add(r, KIND_UNUSED, "%s is paused, since its last %u tasks failed at once", name,
            host_health_suspicion(h->host.health));
}

static void add_block_line(void *arg, const char *line)
{
    add(arg, KIND_BLOCKS, "%s", line);
}

static void look_at_demand(const struct stall *s, struct stall_reasons *r)
{
    struct task_demand *demand;
    struct buf needs = {0};

    if (dispatch_demand(s->core->dispatch, &demand)) {
        task_shape_describe(&demand->shape, &needs);
        add(r, KIND_BUSY, "the first task that waits for room needs %s", buf_str(&needs));
    }
    buf_free(&needs);
    free(demand);
}

static void gather(const struct stall *s, struct stall_reasons *r)
{
    const char *stuck_on =
        record_writer_stuck_on(recorder_record_writer(s->core->recorder), ANSWER_MS);
    const struct farm_job *farm_job;
    struct buf names = {0};

    if (stuck_on) {
        /* Hosts cannot be heard behind the output that waits. */
        add(r, KIND_OUTPUT, "the farm is stuck writing to %s", stuck_on);
        return;
    }
    if (s->blocks)
        blocks_explain(s->blocks, add_block_line, r);
    LIST_FOREACH (farm_job, &s->core->farm_jobs, entry)
        for (unsigned i = 0; i < farm_job->count; i++)
            look_at_host(r, &farm_job->hosts[i]);
    if (r->silent.count) {
        hostrange_compress((const char *const *)r->silent.v, r->silent.count, &names);
        add(r, KIND_SILENT,
            "%s: the agent is silent, with no answer in %d s; its tasks run elsewhere if that "
            "lasts "
            "for link.timeout (%s)",
            buf_str(&names), ANSWER_MS / 1000,
            amount_of_us(s->core->settings.link_timeout * 1000).s);
    }
    if (r->oldest)
        add(r, KIND_BUSY, "%u running and not blocked; task %" PRIu64 " on %s began %s ago: %.*s",
            r->running, r->oldest->activity.oldest, r->oldest->host.name,
            amount_of_us(r->oldest->activity.oldest_ms * 1000).s, COMMAND_SHOWN,
            command_of(r->oldest, r->oldest->activity.oldest));
    look_at_demand(s, r);
    buf_free(&names);
}

/* Tasks that are merely long are no news, and nor is the same trouble until it has lasted twice as
 * long. Once none waits, only stuck or silent ones are worth a word. */
static bool is_news(const struct stall *s, unsigned kinds, uint64_t waiting, uint64_t now)
{
    if (!waiting && !(kinds & (1U << KIND_OUTPUT | 1U << KIND_SILENT | 1U << KIND_STUCK)))
        return false;
    if (kinds != s->told)
        return true;
    return kinds != 1U << KIND_BUSY &&
           (s->told_at < s->quiet_since || now - s->told_at >= s->told_at - s->quiet_since);
}

static void tell(struct stall *s, uint64_t now)
{
    struct farm_load load = dispatch_load(s->core->dispatch);
    struct stall_reasons r = {0};
    struct buf text = {0};
    unsigned kinds = 0;

    gather(s, &r);
    buf_printf(&text,
               "qtether: no task has started or ended for %s; %" PRIu64 " waiting, %" PRIu64
               " running\n",
               amount_of_us((now - s->quiet_since) * 1000).s, load.waiting, load.running);
    for (enum stall_kind kind = 0; kind < KINDS; kind++) {
        kinds |= r.count[kind] ? 1U << kind : 0;
        buf_add(&text, r.text[kind].data, r.text[kind].len);
        if (r.count[kind] > LINES_A_KIND)
            buf_printf(&text, "  ... and %u more\n", r.count[kind] - LINES_A_KIND);
        buf_free(&r.text[kind]);
    }
    if (!kinds && !s->blocks)
        buf_printf(&text, "  the job's leader has not answered yet\n");
    if (is_news(s, kinds ? kinds : 1U << KINDS, load.waiting, now)) {
        recorder_lines(s->core->recorder, buf_str(&text));
        s->told = kinds ? kinds : 1U << KINDS;
        s->told_at = now;
    }
    strv_free(&r.silent);
    buf_free(&text);
}

static bool all_have_answered(const struct stall *s, uint64_t waited)
{
    const struct farm_job *farm_job;

    if (s->blocks && blocks_inquiring(s->blocks) && waited < SCHEDULER_ANSWER_MS)
        return false;
    LIST_FOREACH (farm_job, &s->core->farm_jobs, entry)
        for (const struct farm_host *h = farm_job->hosts; h < farm_job->hosts + farm_job->count;
             h++)
            if (h->activity.asked && !h->activity.answered && waited < ANSWER_MS)
                return false;
    return true;
}

void stall_tick(struct stall *s)
{
    struct farm_core *core = s->core;
    uint64_t now = loop_now(core->loop);
    bool idle = dispatch_is_empty(core->dispatch) &&
                !record_writer_stuck_on(recorder_record_writer(core->recorder), 0);
    uint64_t event = idle || !s->quiet_since ? now : dispatch_last_event(core->dispatch);
    struct farm_job *farm_job;

    if (event > s->quiet_since) {
        s->quiet_since = s->looked_at = event;
        s->asking = false;
    } else if (s->asking && all_have_answered(s, now - s->asked_at)) {
        tell(s, now);
        s->asking = false;
        s->looked_at = now;
    } else if (!s->asking && now - s->looked_at >= core->options->stall) {
        s->asking = true;
        s->asked_at = now;
        LIST_FOREACH (farm_job, &core->farm_jobs, entry)
            farm_job_tell(farm_job, QT_INQUIRE);
        if (s->blocks)
            blocks_inquire(s->blocks);
    }
}
