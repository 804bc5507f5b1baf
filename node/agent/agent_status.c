#include "node/agent/agent_status.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/util/json.h"
#include "lib/util/proc_usage.h"

enum {
    PROC_USAGE_WAIT_MS = 800,
    INNER_WAIT_MS = 400,      /* of those */
    ASKERS_MAX = 64,          /* more get no answer, and their own deadlines say so */
    JOB_TASKS_LISTED = 16384, /* shared among the hosts, so that the whole fits one message */
};

/* A reading of /proc on its thread, which may outlive the status. */
struct status_sample {
    struct agent_status *status;
    struct proc_usage proc_usage;
    json_t *tasks; /* one for each family; only the loop touches it */
};

struct agent_status {
    struct node *node;
    const struct tasks *tasks;
    struct timer *deadline;
    struct timer *inner_deadline;
    bool awaits_inner;
    struct work *work;
    struct asker askers[ASKERS_MAX];
    unsigned waiting;
};

static void list_itself(struct status_sample *e, const struct agent_task *t)
{
    json_t *task = xcheck(json_object());
    struct task_facts facts;

    task_describe(t, &facts);
    json_put_count(task, "pid", (uint64_t)facts.pid);
    json_put_text(task, "command", facts.command);
    if (facts.step) {
        json_put_count(task, "step", facts.step);
        json_put_count(task, "rank", facts.rank);
    }
    json_put_text(task, "state", facts.pid ? "unknown" : "exited");
    json_put_count(task, "age_ms", loop_now(e->status->node->loop) - facts.started_at);
    if (facts.before_exec)
        json_put_text(task, "waits_for", "its directory or its program");
    else if (facts.output_blocked)
        json_put_text(task, "waits_for", "its caller to read its output");
    else if (*facts.holders)
        json_put_text(task, "waits_for", facts.holders);
    json_array_append_new(e->tasks, task);
}

static void list_task(void *arg, const struct agent_task *t)
{
    const json_t *inner = inner_tasks_list(task_inner(t));
    struct status_sample *e = arg;

    if (!inner)
        list_itself(e, t);
    for (size_t i = 0; i < json_array_size(inner); i++)
        json_array_append_new(e->tasks, json_copy(json_array_get(inner, i)));
}

static struct status_sample *sample_new(struct agent_status *s)
{
    struct status_sample *e = xcalloc(1, sizeof *e);

    e->status = s;
    e->tasks = xcheck(json_array());
    tasks_each(s->tasks, list_task, e);
    e->proc_usage.count = json_array_size(e->tasks);
    e->proc_usage.tasks = xcalloc(e->proc_usage.count + 1, sizeof *e->proc_usage.tasks);
    for (size_t i = 0; i < e->proc_usage.count; i++)
        e->proc_usage.tasks[i].pid = (pid_t)json_get_count(json_array_get(e->tasks, i), "pid");
    return e;
}

static void sample_free(struct status_sample *e)
{
    json_decref(e->tasks);
    free(e->proc_usage.tasks);
    free(e);
}

static void add_usage(json_t *task, const struct task_usage *f)
{
    static const char *const states[] = {"unknown", "sleeping", "running", "stopped", "blocked"};

    if (!f->processes)
        return;
    json_put_text(task, "state", states[f->activity]);
    json_put_count(task, "processes", f->processes);
    json_put_count(task, "cpu_ms", f->cpu_ms);
    json_put_count(task, "rss_bytes", f->rss_bytes);
    json_put_text(task, "waits_for", f->waits_for);
}

/* Where there are too many to list, those that wait for something come first. */
static json_t *choose_tasks(const json_t *tasks, size_t room)
{
    json_t *chosen = xcheck(json_array());
    size_t count = json_array_size(tasks);

    for (int waiting = 1; waiting >= 0; waiting--)
        for (size_t i = 0; i < count && json_array_size(chosen) < room; i++)
            if (!!json_object_get(json_array_get(tasks, i), "waits_for") == waiting)
                json_array_append(chosen, json_array_get(tasks, i));
    return chosen;
}

static json_t *describe_link(const struct node *n)
{
    json_t *link = xcheck(json_object());
    struct tree_link_facts facts;

    tree_describe(n->tree, &facts);
    json_put_text(link, "parent", n->ancestor_count ? n->ancestors[0].host : "");
    for (unsigned i = 0; i < n->ancestor_count; i++)
        if (n->ancestors[i].node == facts.parent)
            json_put_text(link, "parent", n->ancestors[i].host);
    json_object_set_new(link, "up", json_boolean(facts.linked));
    json_put_count(link, "rtt_us", facts.tcp.rtt_us);
    json_put_count(link, "retransmits", facts.tcp.retransmits);
    json_put_count(link, "reconnects", facts.reconnects);
    json_put_count(link, "queued_bytes", facts.queued);
    json_put_count(link, "children", facts.children);
    return link;
}

static json_t *describe_memory(const struct proc_usage *c)
{
    json_t *memory = xcheck(json_object());

    json_put_count(memory, "total_bytes", c->memory_total);
    json_put_count(memory, "available_bytes", c->memory_available);
    if (c->memory_pressure >= 0)
        json_object_set_new(memory, "pressure_percent", json_real(c->memory_pressure));
    return memory;
}

static void answer_all(struct agent_status *s, struct status_sample *e, bool counted)
{
    struct node *n = s->node;
    json_t *host = xcheck(json_object());

    for (size_t i = 0; counted && i < e->proc_usage.count; i++)
        add_usage(json_array_get(e->tasks, i), &e->proc_usage.tasks[i]);
    json_put_count(host, "agent_pid", (uint64_t)getpid());
    json_object_set_new(host, "link", describe_link(n));
    if (counted && e->proc_usage.memory_total)
        json_object_set_new(host, "memory", describe_memory(&e->proc_usage));
    json_put_count(host, "task_count", e->proc_usage.count);
    json_object_set_new(host, "tasks", choose_tasks(e->tasks, MAX(JOB_TASKS_LISTED / n->hosts, 1)));
    char *text = xcheck(json_dumps(host, JSON_COMPACT));

    for (unsigned i = 0; i < s->waiting; i++)
        node_answer(n, &s->askers[i], (qt_body){QT_STATUS, {.json = text}});
    s->waiting = 0;
    timer_at(s->deadline, NEVER);
    free(text);
    json_decref(host);
}

static void run_proc_usage(void *arg)
{
    proc_usage_take(&((struct status_sample *)arg)->proc_usage);
}

static void proc_usage_done(void *arg, bool wanted)
{
    struct status_sample *e = arg;

    if (wanted) {
        e->status->work = NULL;
        answer_all(e->status, e, true);
    }
    sample_free(e);
}

/* No second reading is begun, so a /proc that hangs costs one thread and no more. */
static void proc_usage_late(void *arg)
{
    struct status_sample *e = sample_new(arg);

    answer_all(arg, e, false);
    sample_free(e);
}

static void begin_sample(void *arg)
{
    struct agent_status *s = arg;

    s->awaits_inner = false;
    timer_at(s->inner_deadline, NEVER);
    if (!s->work)
        s->work = loop_offload(s->node->loop, run_proc_usage, proc_usage_done, sample_new(s));
}

static void note_awaited(void *any, const struct agent_task *t)
{
    *(bool *)any |= inner_tasks_awaited(task_inner(t));
}

static void sample_unless_awaiting(void *arg)
{
    struct agent_status *s = arg;
    bool any = false;

    tasks_each(s->tasks, note_awaited, &any);
    if (s->awaits_inner && !any)
        begin_sample(s);
}

static void ask_for_inner(void *arg, const struct agent_task *t)
{
    inner_tasks_ask(task_inner(t), sample_unless_awaiting, arg);
}

void agent_status_answer(struct agent_status *s, struct asker asker)
{
    if (s->waiting == ASKERS_MAX)
        return;
    s->askers[s->waiting++] = asker;
    if (s->waiting > 1)
        return;
    timer_in(s->deadline, PROC_USAGE_WAIT_MS);
    timer_in(s->inner_deadline, INNER_WAIT_MS);
    s->awaits_inner = true;
    tasks_each(s->tasks, ask_for_inner, s);
    sample_unless_awaiting(s);
}

struct agent_status *agent_status_new(struct node *n, const struct tasks *tasks)
{
    struct agent_status *s = xcalloc(1, sizeof *s);

    s->node = n;
    s->tasks = tasks;
    s->deadline = timer_new(n->loop, proc_usage_late, s);
    s->inner_deadline = timer_new(n->loop, begin_sample, s);
    return s;
}

void agent_status_free(struct agent_status *s)
{
    if (!s)
        return;
    if (s->work)
        work_abandon(s->work);
    timer_free(s->deadline);
    timer_free(s->inner_deadline);
    free(s);
}
