#include "lib/client/fanout.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/util/io.h"

enum {
    WINDOW = 256 << 10
};

/* A member with those below it, which one task serves. */
struct fanout_branch {
    struct fanout *fanout;
    const qt_member *head;
    unsigned size;
    struct remote_task *task;
};

struct fanout_member {
    qt_member is;
    struct fanout_branch *branch;
};

struct fanout {
    struct fanout_member *members;
    struct fanout_branch *branches;
    unsigned count, branch_count, running;
    bool closed;
    struct buf encoded; /* the message that is being sent */
    void (*arrived)(void *arg, const qt_step_msg *step_msg);
    void *arg;
};

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct fanout_member *m = element;

    return node < m->is.node ? -1 : node > m->is.node;
}

static struct fanout_member *find_member(const struct fanout *f, unsigned node)
{
    return bsearch(&node, f->members, f->count, sizeof *f->members, compare_node);
}

/* M's highest ancestor among the members, short of this host. */
static struct fanout_member *find_head(const struct fanout *f, struct fanout_member *m,
                                       unsigned self)
{
    struct fanout_member *head = m;

    for (unsigned depth = 0; depth < QT_DEPTH_MAX; depth++) {
        struct fanout_member *parent = find_member(f, head->is.parent);

        if (!parent || parent->is.node == self || head->is.node == self)
            return head;
        head = parent;
    }
    return m;
}

static bool is_over(const struct fanout_branch *b)
{
    return remote_task_state(b->task) == REMOTE_IDLE;
}

static void report_trouble(const struct fanout_branch *b, const struct report *r)
{
    const struct fanout *f = b->fanout;
    qt_step_msg trouble = {.content = {QT_TROUBLE, {.report = wire_from_report(r)}}};

    for (unsigned i = 0; i < f->count; i++) {
        trouble.node = f->members[i].is.node;
        if (f->members[i].branch == b)
            f->arrived(f->arg, &trouble);
    }
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct fanout_branch *b = arg;
    struct report r;

    b->fanout->running--;
    if (!end->report && b->fanout->closed && !end->exited->status)
        return;
    remote_end_explain(end, CAUSE_UNKNOWN, b->head->host, "qtether's helper for this step", &r);
    report_trouble(b, &r);
}

static void on_gathered(void *arg, struct buf *records, size_t added)
{
    struct fanout_branch *b = arg;
    struct fanout *f = b->fanout;
    enum wire_result result;
    qt_step_msg step_msg;
    struct report r;

    remote_task_consumed(b->task, added);
    while ((result = wire_take_step_msg(records, &step_msg)) == WIRE_OK) {
        if (find_member(f, step_msg.node))
            f->arrived(f->arg, &step_msg);
        wire_free_step_msg(&step_msg);
    }
    if (result != WIRE_BAD)
        return;
    remote_task_end(b->task, SIGTERM);
    remote_task_abandon(b->task);
    f->running--;
    report_init(&r, CAUSE_UNKNOWN, b->head->host,
                "qtether's helper for this step wrote what is not a step message");
    r.task = TASK_UNKNOWN;
    report_trouble(b, &r);
}

static void launch(struct fanout_branch *b, const qt_branches *branches)
{
    qt_task task = {.wants_input = true};
    qt_step step = {.id = branches->step, .mpi = branches->mpi};
    struct buf argv = {0};
    struct error err;

    buf_printf(&argv, "%s%c%u%c%s%c", branches->helper, 0, b->head->node, 0, b->head->host, 0);

    qt_launch request = {
        .argv = wire_words(&argv),
        .cwd = "/",
        .umask = io_umask(),
        .window = WINDOW,
        .tasks = {1, &task},
        .step = &step,
    };
    remote_launch(&b->task, &request, &err); /* it is far from any limit */
    buf_free(&argv);
}

static void brief_relay(struct fanout_branch *b, const qt_branches *branches)
{
    const struct fanout *f = b->fanout;
    qt_step_msg step_msg = {.node = b->head->node, .content.type = QT_BRANCHES};
    qt_member *below = xcalloc(b->size, sizeof *below);
    unsigned count = 0;

    for (unsigned i = 0; i < f->count; i++)
        if (f->members[i].branch == b && &f->members[i].is != b->head)
            below[count++] = f->members[i].is;
    CONTENT(&step_msg).branches = *branches;
    CONTENT(&step_msg).branches.members.members_len = count;
    CONTENT(&step_msg).branches.members.members_val = below;
    wire_put_step_msg(remote_task_queue(b->task), &step_msg);
    free(below);
}

static void form_branches(struct fanout *f, unsigned self)
{
    for (unsigned i = 0; i < f->count; i++) {
        struct fanout_member *head = find_head(f, &f->members[i], self);

        if (!head->branch) {
            head->branch = &f->branches[f->branch_count++];
            *head->branch = (struct fanout_branch){.fanout = f, .head = &head->is};
        }
        f->members[i].branch = head->branch;
        head->branch->size++;
    }
}

struct fanout *fanout_create(struct remote *r, const qt_branches *branches,
                             void (*arrived)(void *arg, const qt_step_msg *step_msg), void *arg)
{
    static const struct remote_task_ops ops = {.gathered = on_gathered, .ended = on_ended};
    struct fanout *f = xcalloc(1, sizeof *f);

    *f = (struct fanout){.count = branches->members.members_len, .arrived = arrived, .arg = arg};
    f->members = xcalloc(f->count, sizeof *f->members);
    f->branches = xcalloc(f->count, sizeof *f->branches);
    for (unsigned i = 0; i < f->count; i++) {
        f->members[i].is = branches->members.members_val[i];
        f->members[i].is.host = xstrdup(f->members[i].is.host);
    }
    form_branches(f, remote_self(r));
    for (; f->running < f->branch_count; f->running++) {
        struct fanout_branch *b = &f->branches[f->running];

        b->task = remote_task_create(r, b->head->node, &ops, b);
        launch(b, branches);
        if (b->size > 1)
            brief_relay(b, branches);
    }
    return f;
}

void fanout_destroy(struct fanout *f)
{
    if (!f)
        return;
    for (unsigned i = 0; i < f->count; i++)
        free(f->members[i].is.host);
    for (unsigned i = 0; i < f->branch_count; i++)
        remote_task_destroy(f->branches[i].task);
    buf_free(&f->encoded);
    free(f->members);
    free(f->branches);
    free(f);
}

static void send_down(struct fanout_branch *b)
{
    const struct fanout *f = b->fanout;

    if (!is_over(b) && !f->closed)
        remote_task_write(b->task, f->encoded.data, f->encoded.len);
}

void fanout_send(struct fanout *f, const qt_step_msg *step_msg)
{
    const struct fanout_member *m = find_member(f, step_msg->node);

    buf_drop(&f->encoded, f->encoded.len);
    if (!wire_put_step_msg(&f->encoded, step_msg))
        return;
    if (m)
        send_down(m->branch);
    for (unsigned i = 0; step_msg->node == QT_EVERY_NODE && i < f->branch_count; i++)
        send_down(&f->branches[i]);
}

size_t fanout_backlog(const struct fanout *f)
{
    size_t most = 0;

    for (unsigned i = 0; i < f->branch_count; i++)
        most = MAX(most, remote_task_backlog(f->branches[i].task));
    return most;
}

void fanout_close(struct fanout *f)
{
    if (!f)
        return;
    f->closed = true;
    for (unsigned i = 0; i < f->branch_count; i++)
        remote_task_close_input(f->branches[i].task);
}

bool fanout_done(const struct fanout *f)
{
    return !f || !f->running;
}
