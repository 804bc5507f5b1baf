#include "lib/client/remote_task.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/util/hashmap.h"

#define FIRST_TAG (1U << 31)

enum {
    COMPLAINT_MAX = 600
};

/* All that is forgotten when a task becomes idle. */
struct task_progress {
    enum remote_state state;
    unsigned tag, launch_tag;

    struct buf input;
    size_t credit;
    enum {
        INPUT_OPEN,
        INPUT_CLOSING,
        INPUT_CLOSED
    } input_state;

    unsigned window;
    size_t consumed;
    struct buf gathered, complaint;

    uint64_t missed_signals; /* bit N - 1 for signal N */
    int missed_end;          /* a signal, or 0 */
};

struct remote_task {
    TAILQ_ENTRY(remote_task) on_host;
    struct remote *remote;
    unsigned node;
    const struct remote_task_ops *ops;
    void *arg;
    struct task_progress now;
};

TAILQ_HEAD(host_tasks, remote_task);

struct remote_request {
    struct remote *remote;
    unsigned tag;
    void (*answered)(void *arg, const qt_msg *answer);
    void *arg;
};

struct remote {
    unsigned self;
    struct buf *(*out)(void *arg);
    void *arg;
    unsigned next_tag;
    struct hashmap by_tag;   /* the tasks that are not idle */
    struct hashmap by_node;  /* a struct host_tasks for each host that has any */
    struct hashmap requests; /* by tag */
};

struct remote *remote_create(unsigned self, struct buf *(*out)(void *arg), void *arg)
{
    struct remote *r = xcalloc(1, sizeof *r);

    *r = (struct remote){.self = self, .out = out, .arg = arg, .next_tag = FIRST_TAG};
    return r;
}

void remote_destroy(struct remote *r)
{
    struct remote_request *q;

    if (!r)
        return;
    HASHMAP_FOREACH (q, &r->requests)
        free(q);
    hashmap_free(&r->requests);
    hashmap_free(&r->by_tag);
    hashmap_free(&r->by_node);
    free(r);
}

unsigned remote_self(const struct remote *r)
{
    return r->self;
}

bool remote_tell(struct remote *r, unsigned node, unsigned tag, qt_body body)
{
    return wire_put_msg(r->out(r->arg), &(qt_msg){.node = node, .tag = tag, .body = body});
}

struct remote_request *remote_ask(struct remote *r, unsigned node, qt_body body,
                                  void (*answered)(void *arg, const qt_msg *answer), void *arg)
{
    if (!remote_tell(r, node, r->next_tag, body))
        return NULL;

    struct remote_request *q = xcalloc(1, sizeof *q);
    *q = (struct remote_request){r, r->next_tag++, answered, arg};
    hashmap_put(&r->requests, HASH_KEY(q->tag), q);
    return q;
}

unsigned remote_request_tag(const struct remote_request *request)
{
    return request->tag;
}

struct remote_request *
remote_ask_hosts(struct remote *r, void (*answered)(void *arg, const qt_msg *answer), void *arg)
{
    return remote_ask(r, QT_LEADER, (qt_body){.type = QT_ASK_HOSTS}, answered, arg);
}

void remote_cancel(struct remote_request *request)
{
    if (!request)
        return;
    hashmap_remove(&request->remote->requests, HASH_KEY(request->tag));
    free(request);
}

static void answer_request(struct remote *r, const qt_msg *msg)
{
    struct remote_request *q = hashmap_remove(&r->requests, HASH_KEY(msg->tag));

    if (q)
        q->answered(q->arg, msg);
    free(q);
}

struct remote_task *remote_task_create(struct remote *r, unsigned node,
                                       const struct remote_task_ops *ops, void *arg)
{
    struct remote_task *t = xcalloc(1, sizeof *t);
    struct host_tasks *host = hashmap_get(&r->by_node, HASH_KEY(node));

    if (!host) {
        host = xcalloc(1, sizeof *host);
        TAILQ_INIT(host);
        hashmap_put(&r->by_node, HASH_KEY(node), host);
    }
    *t = (struct remote_task){.remote = r, .node = node, .ops = ops, .arg = arg};
    TAILQ_INSERT_TAIL(host, t, on_host);
    return t;
}

void remote_task_destroy(struct remote_task *t)
{
    if (!t)
        return;

    struct host_tasks *host = hashmap_get(&t->remote->by_node, HASH_KEY(t->node));
    remote_task_abandon(t);
    TAILQ_REMOVE(host, t, on_host);
    if (TAILQ_EMPTY(host)) {
        hashmap_remove(&t->remote->by_node, HASH_KEY(t->node));
        free(host);
    }
    free(t);
}

int remote_launch(struct remote_task *const *tasks, const qt_launch *launch, struct error *err)
{
    struct remote *r = tasks[0]->remote;
    unsigned first = r->next_tag;

    if (!remote_tell(r, tasks[0]->node, first, (qt_body){QT_LAUNCH, {.launch = *launch}}))
        return error_set(err, "the request is over a limit of the protocol (%d MiB in all)",
                         QT_MSG_MAX >> 20);
    for (unsigned i = 0; i < launch->tasks.tasks_len; i++) {
        struct task_progress *now = &tasks[i]->now;

        assert(now->state == REMOTE_IDLE && tasks[i]->node == tasks[0]->node);
        now->state = REMOTE_STARTING;
        now->tag = r->next_tag++;
        now->launch_tag = first;
        now->window = launch->window;
        hashmap_put(&r->by_tag, HASH_KEY(now->tag), tasks[i]);
    }
    return 0;
}

enum remote_state remote_task_state(const struct remote_task *t)
{
    return t->now.state;
}

/* The caller frees what is returned. */
static struct task_progress make_idle(struct remote_task *t)
{
    struct task_progress was = t->now;

    if (was.state != REMOTE_IDLE)
        hashmap_remove(&t->remote->by_tag, HASH_KEY(was.tag));
    t->now = (struct task_progress){0};
    return was;
}

static void progress_free(struct task_progress *p)
{
    buf_free(&p->input);
    buf_free(&p->gathered);
    buf_free(&p->complaint);
}

void remote_task_abandon(struct remote_task *t)
{
    struct task_progress was = make_idle(t);

    progress_free(&was);
}

/* Returns false if the task cannot be sent anything now. */
static bool tell(struct remote_task *t, qt_body body)
{
    return t->now.state == REMOTE_RUNNING && remote_tell(t->remote, t->node, t->now.tag, body);
}

/* Returns how much the credit allowed. */
static size_t send_input(struct remote_task *t, const char *data, size_t len)
{
    size_t allowed = MIN(len, t->now.credit);

    for (size_t at = 0; at < allowed; at += QT_DATA_MAX)
        tell(t,
             (qt_body){QT_INPUT, {.input = {MIN(allowed - at, QT_DATA_MAX), (char *)data + at}}});
    t->now.credit -= allowed;
    return allowed;
}

void remote_task_write(struct remote_task *t, const char *data, size_t len)
{
    if (t->now.input_state != INPUT_OPEN)
        return;

    size_t sent = t->now.input.len ? 0 : send_input(t, data, len);
    if (sent < len) {
        buf_add(&t->now.input, data + sent, len - sent);
        remote_task_flush(t);
    }
}

struct buf *remote_task_queue(struct remote_task *t)
{
    return &t->now.input;
}

void remote_task_flush(struct remote_task *t)
{
    struct task_progress *now = &t->now;

    if (now->input_state == INPUT_CLOSED)
        return;
    buf_drop(&now->input, send_input(t, now->input.data, now->input.len));
    if (now->input_state == INPUT_CLOSING && !now->input.len &&
        tell(t, (qt_body){.type = QT_INPUT}))
        now->input_state = INPUT_CLOSED;
}

size_t remote_task_backlog(const struct remote_task *t)
{
    return t->now.input.len;
}

void remote_task_close_input(struct remote_task *t)
{
    if (t->now.input_state == INPUT_OPEN)
        t->now.input_state = INPUT_CLOSING;
    remote_task_flush(t);
}

void remote_task_consumed(struct remote_task *t, size_t len)
{
    struct task_progress *now = &t->now;

    if (now->state != REMOTE_RUNNING || !len ||
        (now->consumed += len) < now->window / REMOTE_CREDIT_STEPS)
        return;
    tell(t, (qt_body){QT_CREDIT, {.credit = (unsigned)now->consumed}});
    now->consumed = 0;
}

void remote_task_stop_stdout(struct remote_task *t)
{
    tell(t, (qt_body){.type = QT_STOP_STDOUT});
}

static uint64_t signal_bit(int sig)
{
    return 1ULL << (sig - 1);
}

/* Missed signals go in the order of their numbers, which would leave a continued task stopped. */
void remote_task_signal(struct remote_task *t, int sig)
{
    if (tell(t, (qt_body){QT_SIGNAL, {.signal = (unsigned)sig}}))
        return;
    if (sig == SIGCONT)
        t->now.missed_signals &= ~signal_bit(SIGSTOP);
    else
        t->now.missed_signals |= signal_bit(sig);
}

void remote_task_end(struct remote_task *t, int sig)
{
    if (!tell(t, (qt_body){QT_END_TASK, {.signal = (unsigned)sig}}))
        t->now.missed_end = sig;
}

static void take_credit(struct remote_task *t, size_t more)
{
    if (t->now.state != REMOTE_RUNNING)
        return;
    t->now.credit += more;
    remote_task_flush(t);
    if (t->ops->credit)
        t->ops->credit(t->arg, more);
}

static void take_start(struct remote_task *t, const qt_started *started)
{
    t->now.state = REMOTE_RUNNING;
    for (uint64_t left = t->now.missed_signals; left; left &= left - 1)
        remote_task_signal(t, ffsll((long long)left));
    if (t->now.missed_end)
        remote_task_end(t, t->now.missed_end);
    if (t->ops->started)
        t->ops->started(t->arg);
    take_credit(t, started->credit);
}

static void take_output(struct remote_task *t, const qt_output *output)
{
    int fd = output->stream == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
    const char *data = output->data.qt_data_val;
    size_t len = output->data.qt_data_len;
    struct buf *complaint = &t->now.complaint;

    if (t->ops->output) {
        t->ops->output(t->arg, fd, data, len);
    } else if (fd == STDOUT_FILENO) {
        buf_add(&t->now.gathered, data, len);
        if (t->ops->gathered)
            t->ops->gathered(t->arg, &t->now.gathered, len);
    } else {
        buf_add(complaint, data, len);
        buf_drop(complaint, complaint->len - MIN(complaint->len, COMPLAINT_MAX));
        remote_task_consumed(t, len);
    }
}

static void finish(struct remote_task *t, struct remote_end end)
{
    struct task_progress was = make_idle(t);

    end.had_started = was.state == REMOTE_RUNNING;
    end.leftover = was.gathered.len ? buf_str(&was.gathered) : "";
    end.complaint = was.complaint.len ? buf_str(&was.complaint) : "";
    t->ops->ended(t->arg, &end);
    progress_free(&was);
}

static void take_exit(struct remote_task *t, const qt_exited *exited)
{
    struct report report;

    if (exited->report)
        wire_to_report(exited->report, &report);
    finish(t, (struct remote_end){REMOTE_EXITED, .exited = exited,
                                  .report = exited->report ? &report : NULL});
}

static void take_for_task(struct remote_task *t, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;

    if (type == QT_OUTPUT)
        take_output(t, &BODY(msg).output);
    else if (type == QT_CREDIT)
        take_credit(t, BODY(msg).credit);
    else if (type == QT_STARTED && t->now.state == REMOTE_STARTING)
        take_start(t, &BODY(msg).started);
    else if (type == QT_HELD && t->ops->held)
        t->ops->held(t->arg, &BODY(msg).held);
    else if (type == QT_EXITED)
        take_exit(t, &BODY(msg).exited);
}

/* These come from our own relay, and may concern many tasks. */
static void take_trouble(struct host_tasks *host, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;
    struct remote_task *t;
    struct report report;

    wire_to_report(&BODY(msg).report, &report);
    TAILQ_FOREACH (t, host, on_host) {
        bool idle = t->now.state == REMOTE_IDLE;

        if (type == QT_NOTICE && t->ops->notice)
            t->ops->notice(t->arg, &report);
        else if (type == QT_FAILED && !idle && t->now.launch_tag == msg->tag)
            finish(t, (struct remote_end){REMOTE_FAILED, .report = &report});
        else if (type == QT_HOST_LOST && !idle)
            finish(t, (struct remote_end){REMOTE_LOST, .report = &report});
        else if (type == QT_HOST_LOST && t->ops->host_lost)
            t->ops->host_lost(t->arg, &report);
    }
}

void remote_take(struct remote *r, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;
    bool is_news = type == QT_NOTICE || type == QT_HOST_LOST;
    struct host_tasks *host;
    struct remote_task *t;

    if (is_news || type == QT_FAILED) {
        if ((host = hashmap_get(&r->by_node, HASH_KEY(msg->node))))
            take_trouble(host, msg);
    } else if ((t = hashmap_get(&r->by_tag, HASH_KEY(msg->tag)))) {
        take_for_task(t, msg);
        return;
    }
    if (!is_news)
        answer_request(r, msg);
}

void remote_end_explain(const struct remote_end *end, enum cause cause, const char *host,
                        const char *who, struct report *r)
{
    if (end->report) {
        *r = *end->report;
        return;
    }

    unsigned signal = end->exited->signal;
    report_init(r, cause, host, "%s %s %u%s%s", who,
                signal ? "was killed by signal" : "exited with status",
                signal ? signal : end->exited->status, *end->complaint ? ": " : "", end->complaint);
    r->task = TASK_UNKNOWN;
}
