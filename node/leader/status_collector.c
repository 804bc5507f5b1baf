#include "node/leader/status_collector.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/ticket.h"
#include "lib/job/report_json.h"
#include "lib/net/listener.h"
#include "node/common/admission.h"
#include "node/leader/guests.h"
#include "node/leader/root_visits.h"
#include "node/leader/step_table.h"

enum {
    ROUND_MS = 1200,
    ASKERS_MAX = 64,
    STEPS_LISTED = 4096,
    HOLDERS_NAMED = 8,
    VISITORS_MAX = 16,
    VISIT_MS = 10000, /* to take the answer */
};

struct visitor {
    struct conn *conn; /* NULL if the place is free */
    struct timer *deadline;
    bool answered;
};

/* Whoever asks while a round is under way shares its answer. */
struct status_collector {
    struct leader *leader;
    uint64_t started_at;
    struct posting *posting;
    struct fingerprint tickets_key;
    struct root_visits *root_visits;

    struct timer *deadline;
    unsigned round;   /* the tag of its requests */
    json_t **answers; /* by node; NULL between rounds */
    unsigned missing;

    struct asker askers[ASKERS_MAX];
    unsigned waiting;
    struct visitor visitors[VISITORS_MAX];
};

static json_t *describe_host(const struct status_collector *s, unsigned node)
{
    static const char *const states[] = {"idle", "starting", "up", "silent", "failed", "gone"};
    const struct leader *l = s->leader;
    const struct report *trouble = roster_report(l->roster, node);
    json_t *host = xcheck(json_object());

    json_put_text(host, "host", leader_host_name(l, node));
    json_put_count(host, "slots", allocation_slots(l->grant.allocation, node - QT_MASTER));
    json_put_text(host, "state", states[roster_state(l->roster, node)]);
    json_object_set_new(host, "answered", json_boolean(s->answers[node]));
    json_object_update_missing(host, s->answers[node]);
    if (trouble) {
        json_t *report = xcheck(json_object());

        json_put_report(report, trouble);
        json_object_set_new(host, "report", report);
    }
    return host;
}

static void add_slot_holders(const struct step_table *t, json_t *step)
{
    struct buf text = {0};
    struct buf words = {0};
    unsigned count = 0;
    unsigned tasks = 0;

    for (const struct step_record *r = NULL; (r = step_table_next(t, r));) {
        if (r->of_farm)
            tasks += r->share.units[RESOURCE_SLOTS].count || r->share.units[RESOURCE_DEVICES].count;
        else if (r->share.units[RESOURCE_SLOTS].count && count++ < HOLDERS_NAMED)
            buf_printf(&text, "%s%u", count > 1 ? ", " : "", r->id);
    }
    if (count > HOLDERS_NAMED)
        buf_printf(&text, " and %u more", count - HOLDERS_NAMED);
    buf_printf(&words, "slots that ");
    if (count || !tasks)
        buf_printf(&words, "step%s %s%s", count == 1 ? "" : "s", buf_str(&text),
                   tasks ? " and " : "");
    if (tasks)
        buf_printf(&words, "%u farm task%s", tasks, tasks == 1 ? "" : "s");
    buf_printf(&words, " hold%s", count + tasks == 1 ? "s" : "");
    json_put_text(step, "waits_for", buf_str(&words));
    buf_free(&words);
    buf_free(&text);
}

static json_t *describe_step(const struct leader *l, const struct step_record *r,
                             const json_t *queued)
{
    json_t *step = xcheck(json_object());

    json_put_count(step, "id", r->id);
    json_put_text(step, "state", r->state == STEP_WAITING ? "waiting" : "running");
    json_put_count(step, "age_ms", leader_now(l) - r->since);
    leader_describe_step(l, r, step);
    json_put_text(step, "waits_for",
                  r->state == STEP_WAITING ? json_get_text(queued, "waits_for") : r->waits_for);
    if (r->of_farm)
        json_object_set_new(step, "farm_task", json_true());
    return step;
}

static json_t *describe_steps(const struct leader *l)
{
    json_t *steps = xcheck(json_array());
    json_t *queued = xcheck(json_object());

    add_slot_holders(l->steps, queued);
    for (int of_farm = 0; of_farm < 2; of_farm++) /* which may be many, and so come last */
        for (const struct step_record *r = NULL;
             json_array_size(steps) < STEPS_LISTED && (r = step_table_next(l->steps, r));)
            if (r->of_farm == of_farm)
                json_array_append_new(steps, describe_step(l, r, queued));
    json_decref(queued);
    return steps;
}

static char *describe_job(const struct status_collector *s)
{
    const struct node *n = &s->leader->node;
    json_t *job = xcheck(json_object());
    json_t *hosts = xcheck(json_array());

    json_put_count(job, "version", STATUS_JSON_VERSION);
    json_put_text(job, "job", n->job.id);
    json_put_text(job, "scheduler", scheduler_name(n->job.scheduler));
    json_put_count(job, "uid", geteuid());
    json_put_text(job, "leader", n->host);
    json_put_count(job, "leader_pid", (uint64_t)getpid());
    json_put_count(job, "age_ms", loop_now(n->loop) - s->started_at);
    json_object_set_new(job, "suspended", json_boolean(s->leader->node.suspended));
    for (unsigned node = QT_MASTER; node <= n->hosts; node++)
        json_array_append_new(hosts, describe_host(s, node));
    json_object_set_new(job, "hosts", hosts);
    json_object_set_new(job, "steps", describe_steps(s->leader));
    char *text = xcheck(json_dumps(job, JSON_COMPACT));

    json_decref(job);
    return text;
}

static void forget_answers(struct status_collector *s)
{
    for (unsigned node = 0; s->answers && node <= s->leader->node.hosts; node++)
        json_decref(s->answers[node]);
    free(s->answers);
    s->answers = NULL;
}

static void end_round(void *arg)
{
    struct status_collector *s = arg;
    struct node *n = &s->leader->node;
    char *text = describe_job(s);
    qt_msg answer = {.body = {QT_STATUS, {.json = text}}};
    struct report r;

    if (strlen(text) > QT_MSG_MAX - 1024) {
        report_init(&r, CAUSE_LIMIT_REACHED, n->host, "the job's status is over %d MiB",
                    QT_MSG_MAX >> 20);
        answer.body = (qt_body){QT_FAILED, {.report = wire_from_report(&r)}};
    }
    for (unsigned i = 0; i < s->waiting; i++)
        node_answer(n, &s->askers[i], answer.body);
    s->waiting = 0;
    for (struct visitor *v = s->visitors; v < s->visitors + VISITORS_MAX; v++) {
        if (v->conn && !v->answered)
            wire_put_msg(conn_out(v->conn), &answer);
        v->answered = true;
    }
    forget_answers(s);
    free(text);
}

/* A host that is known to be silent is not asked, so nobody waits for it. */
static void begin_round(struct status_collector *s)
{
    struct node *n = &s->leader->node;

    if (s->answers)
        return;
    s->answers = xcalloc(n->hosts + 1, sizeof(json_t *));
    s->round++;
    s->missing = 0;
    for (unsigned node = QT_MASTER; node <= n->hosts; node++) {
        if (roster_state(s->leader->roster, node) != QT_HOST_UP)
            continue;
        tree_send(n->tree, &(qt_msg){.node = node, .tag = s->round, .body.type = QT_ASK_STATUS});
        s->missing++;
    }
    timer_in(s->deadline, s->missing ? ROUND_MS : 0);
}

void status_collector_take(struct status_collector *s, const qt_msg *msg)
{
    if (!s->answers || msg->tag != s->round || msg->node > s->leader->node.hosts ||
        s->answers[msg->node])
        return;
    s->answers[msg->node] = json_loads(BODY(msg).json, 0, NULL);
    if (--s->missing == 0)
        timer_soon(s->deadline);
}

void status_collector_ask(struct status_collector *s, struct asker asker)
{
    struct node *n = &s->leader->node;
    struct report r;

    if (s->waiting == ASKERS_MAX) {
        report_init(&r, CAUSE_LIMIT_REACHED, n->host, "%d others are asking for the job's status",
                    ASKERS_MAX);
        node_answer_report(n, &asker, QT_FAILED, &r);
        return;
    }
    s->askers[s->waiting++] = asker;
    begin_round(s);
}

static void drop_visitor(void *arg)
{
    struct visitor *v = arg;

    conn_free(v->conn);
    timer_free(v->deadline);
    *v = (struct visitor){0};
}

static void discard_input(void *arg, struct conn *c)
{
    (void)arg;
    buf_drop(conn_in(c), conn_in(c)->len);
}

static void visitor_left(void *arg, struct conn *c, int errnum)
{
    (void)c, (void)errnum;
    drop_visitor(arg);
}

/* A visitor gets WELCOME and one STATUS. Nothing that it sends is decoded, so the ticket's key can
 * do nothing else. */
static void on_visitor(void *arg, struct conn *c)
{
    static const struct conn_ops ops = {NULL, discard_input, NULL, visitor_left};
    struct status_collector *s = arg;

    for (struct visitor *v = s->visitors; v < s->visitors + VISITORS_MAX; v++) {
        if (v->conn)
            continue;
        *v = (struct visitor){c, timer_new(s->leader->node.loop, drop_visitor, v), false};
        timer_in(v->deadline, VISIT_MS);
        conn_hand_over(c, &ops, v);
        wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
        begin_round(s);
        return;
    }
    listener_turn_away(c, QT_BYE_TURNED_AWAY);
}

static bool is_tickets_key(void *arg, const struct fingerprint *key)
{
    return fingerprint_equal(key, &((struct status_collector *)arg)->tickets_key);
}

static void on_tickets_holder(void *arg, struct conn *c, const qt_hello *hello)
{
    struct status_collector *s = arg;

    if (hello->node)
        guests_look_for(s->leader->guests, c, hello->node);
    else
        on_visitor(s, c);
}

void status_collector_post_ticket(struct status_collector *s, const char *addresses)
{
    static const struct listener_ops ops = {is_tickets_key, on_tickets_holder, NULL};
    struct node *n = &s->leader->node;
    struct error ignored;
    struct ticket ticket = {.leader = *key_fingerprint(n->key), .key = key_generate(&ignored)};

    snprintf(ticket.host, sizeof ticket.host, "%s", n->host);
    if (ticket.key && net_endpoints_parse(&ticket.at, addresses)) {
        s->tickets_key = *key_fingerprint(ticket.key);
        admission_expect_visitors(n->admission, &ops, s);
        s->posting = ticket_post(n->job.id, &ticket);
    }
    key_free(ticket.key);
}

struct status_collector *status_collector_new(struct leader *l)
{
    struct status_collector *s = xcalloc(1, sizeof *s);

    s->leader = l;
    s->started_at = loop_now(l->node.loop);
    s->deadline = timer_new(l->node.loop, end_round, s);
    s->root_visits = root_visits_open(&l->node, on_visitor, s);
    return s;
}

void status_collector_free(struct status_collector *s)
{
    if (!s)
        return;
    ticket_withdraw(s->posting);
    root_visits_close(s->root_visits);
    for (struct visitor *v = s->visitors; v < s->visitors + VISITORS_MAX; v++)
        drop_visitor(v);
    forget_answers(s);
    timer_free(s->deadline);
    free(s);
}
