#include "node/leader/job_recorder.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tree/nodeset.h"
#include "node/leader/followers.h"
#include "node/leader/job_hold.h"
#include "plugin/common/conclusion.h"

enum {
    LOG_WAIT_MS = 500,
    AWAITING_MAX = 256,
    CUT_SHORT_MS = 1000 /* what ends so shortly before the job is taken to have ended with it */
};

struct job_recorder {
    struct leader *leader;
    struct end_question question;

    /* The hosts that have been starting, without a pause, since LINKING_SINCE. */
    struct nodeset *starting;
    unsigned starting_count, linked;
    uint64_t linking_since;

    json_t *orphans; /* a step-end for each step whose controller has just been killed */
    struct timer *orphan_timer;
    bool has_farm_steps;

    struct asker awaiting[AWAITING_MAX];
    unsigned awaiting_count;
    unsigned linkings;
    uint64_t unwritten_since;
    struct timer *log_timer;
};

/* Then nobody is left to conclude, and the leader has a fraction of a millisecond. */
static bool is_killed_at_the_end(const struct leader *l)
{
    return l->node.leader_in_job && l->grant.lacks_stop_hook;
}

static uint64_t now(const struct job_recorder *r)
{
    return loop_now(r->leader->node.loop);
}

static json_t *event_of_host(const struct leader *l, const char *name, unsigned node)
{
    json_t *event = json_event(name);

    json_put_text(event, "host", leader_host_name(l, node));
    return event;
}

static void time_linking(struct job_recorder *r, enum roster_event event, unsigned node)
{
    if (event == ROSTER_RETRY || (event == ROSTER_STARTING) == nodeset_has(r->starting, node))
        return;
    if (event == ROSTER_STARTING) {
        r->linking_since = r->starting_count++ ? r->linking_since : now(r);
        nodeset_add(r->starting, node);
        return;
    }
    nodeset_remove(r->starting, node);
    r->linked += event == ROSTER_UP;
    if (--r->starting_count || !r->linked)
        return;

    json_t *linked = json_event("linked");
    json_put_count(linked, "hosts", r->linked);
    json_put_count(linked, "elapsed_ms", now(r) - r->linking_since);
    eventlog_add(r->leader->log, linked);
    r->linked = 0;
    r->linkings++;
    if (is_killed_at_the_end(r->leader) && !(r->linkings & (r->linkings - 1))) /* 1, 2, 4... */
        eventlog_tell_ahead(r->leader->log);
}

void job_recorder_host(struct job_recorder *r, enum roster_event event, unsigned node,
                       const struct report *report)
{
    static const struct {
        const char *name;
        bool trouble;
    } events[] = {
        [ROSTER_STARTING] = {"host-starting", false},
        [ROSTER_RETRY] = {"retry", true},
        [ROSTER_UP] = {"host-up", false},
        [ROSTER_FAILED] = {"host-failed", true},
        [ROSTER_LINK_DOWN] = {"link-down", true},
        [ROSTER_RESUMED] = {"link-resumed", false},
        [ROSTER_LOST] = {"host-lost", true},
        [ROSTER_LEFT] = {"host-left", false},
    };
    struct leader *l = r->leader;

    if (events[event].trouble) {
        eventlog_trouble(l->log, events[event].name, report);
    } else {
        json_t *step = event_of_host(l, events[event].name, node);

        json_put_text(step, "from", leader_host_name(l, roster_parent(l->roster, node)));
        if (event == ROSTER_STARTING)
            json_put_count(step, "slots", allocation_slots(l->grant.allocation, node - QT_MASTER));
        eventlog_add(l->log, step);
    }
    r->question.cut_short |= event == ROSTER_LEFT;
    time_linking(r, event, node);
}

void job_recorder_here(struct job_recorder *r, unsigned node, const qt_here *here)
{
    if (!here->retransmits || node > r->leader->node.hosts)
        return;

    json_t *event = event_of_host(r->leader, "packets-lost", node);
    json_put_count(event, "retransmits", here->retransmits);
    eventlog_add(r->leader->log, event);
}

void job_recorder_step_started(struct job_recorder *r, const struct step_record *step)
{
    if (step->of_farm) { /* there may be millions, and the farm's journal has them */
        if (!r->has_farm_steps)
            eventlog_step(r->leader->log, "farm-steps", NULL, NULL);
        r->has_farm_steps = true;
        return;
    }

    json_t *event = json_event("step-start");
    json_put_count(event, "step", step->id);
    leader_describe_step(r->leader, step, event);
    eventlog_add(r->leader->log, event);
}

static void log_orphans(void *arg)
{
    struct job_recorder *r = arg;
    bool ended_with_job = r->leader->node.ending || r->leader->node.script_is_over;

    for (size_t i = 0; i < json_array_size(r->orphans) && !ended_with_job; i++)
        eventlog_add(r->leader->log, json_incref(json_array_get(r->orphans, i)));
    json_array_clear(r->orphans);
}

void job_recorder_step_left(struct job_recorder *r, const struct step_record *step)
{
    if (!job_digest_step_runs(eventlog_digest(r->leader->log), step->id))
        return;

    json_t *event = json_event("step-end");
    json_put_count(event, "step", step->id);
    json_put_text(event, "command", step->command);
    json_put_count(event, "status", EXIT_SIGNAL_BASE + SIGKILL);
    json_put_count(event, "wall_ms", leader_now(r->leader) - step->since);
    json_put_text(event, "failure", "its qtether run was killed");
    if (step->of_guest)
        json_object_set_new(event, "guest", json_true());
    if (!json_array_size(r->orphans))
        timer_in(r->orphan_timer, CUT_SHORT_MS);
    json_array_append_new(r->orphans, event);
}

/* A log that has hung once is not waited for again until it has caught up. */
static void answer_awaiting(void *arg)
{
    struct job_recorder *r = arg;

    r->unwritten_since =
        eventlog_is_written(r->leader->log) ? NEVER : MIN(r->unwritten_since, now(r));
    if (r->unwritten_since != NEVER && now(r) - r->unwritten_since < LOG_WAIT_MS &&
        r->awaiting_count < AWAITING_MAX) {
        timer_in(r->log_timer, 1);
        return;
    }
    while (r->awaiting_count)
        node_answer(&r->leader->node, &r->awaiting[--r->awaiting_count],
                    (qt_body){.type = QT_DONE});
    if (r->unwritten_since != NEVER)
        timer_in(r->log_timer, LOG_WAIT_MS);
}

void job_recorder_take(struct job_recorder *r, const qt_msg *msg)
{
    if (msg->body.type == QT_AWAIT_LOG && !BODY(msg).on_disk) {
        struct asker asker = asker_of(msg);

        node_answer(&r->leader->node, &asker, (qt_body){.type = QT_DONE});
        return;
    }
    if (msg->body.type == QT_AWAIT_LOG) {
        r->awaiting[r->awaiting_count++] = asker_of(msg);
        answer_awaiting(r);
        return;
    }

    json_t *event = json_loads(BODY(msg).json, 0, NULL);
    unsigned step = (unsigned)json_get_count(event, "step");
    bool is_for_farm = false;

    if (!strcmp(json_get_text(event, "event"), "step-end")) {
        followers_step_ended(r->leader->followers, step, (unsigned)json_get_count(event, "status"));
        is_for_farm = step_table_note_end(r->leader->steps, step, BODY(msg).json);
    }
    if (msg->client & QT_GUEST && !job_hold_is_claimed_by(r->leader->hold, msg->client))
        json_object_set_new(event, "guest", json_true());
    if (*json_get_text(event, "event") && !is_for_farm)
        eventlog_add(r->leader->log, json_incref(event));
    json_decref(event);
}

void job_recorder_end(struct job_recorder *r, bool script_is_over)
{
    struct leader *l = r->leader;
    const struct job_digest *d = eventlog_digest(l->log);

    r->question.script_is_over = script_is_over;
    r->question.cut_short |= d->failure || json_object_size(d->running);
    eventlog_step(l->log, "job-end", NULL, NULL);
    if (is_killed_at_the_end(l))
        eventlog_conclude(l->log, &(struct job_end){0});
}

struct job_recorder *job_recorder_new(struct leader *l)
{
    struct job_recorder *r = xcalloc(1, sizeof *r);
    struct node *n = &l->node;
    json_t *start = event_of_host(l, "job-start", QT_MASTER);

    *r = (struct job_recorder){.leader = l, .question.job = n->job, .unwritten_since = NEVER};
    r->starting = nodeset_new(n->hosts + 1);
    r->orphans = xcheck(json_array());
    r->orphan_timer = timer_new(n->loop, log_orphans, r);
    r->log_timer = timer_new(n->loop, answer_awaiting, r);
    l->log = eventlog_open(scheduler_name(n->job.scheduler), n->job.id, &n->settings);
    json_put_text(start, "pe", job_is_local(&n->job) ? NULL : scheduler_pe());
    json_put_count(start, "hosts", n->hosts);
    json_put_count(start, "slots", allocation_slots(l->grant.allocation, 0));
    eventlog_add(l->log, start);
    return r;
}

void job_recorder_close(struct job_recorder *r)
{
    if (!r)
        return;

    struct leader *l = r->leader;
    if (l->node.ending)
        conclusion_draw(l->log, scheduler_start(l->node.job.scheduler)->end_reader, r->question);
    eventlog_close(l->log);
    timer_free(r->orphan_timer);
    timer_free(r->log_timer);
    json_decref(r->orphans);
    free(r->starting);
    free(r);
}
