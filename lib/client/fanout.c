#include "lib/client/fanout.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/feed.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"

enum {
    WINDOW = 256 << 10
};

struct member {
    qt_member is;
    unsigned head; /* the member whose branch it is in */

    /* The rest is used in the head of a branch. */
    unsigned size;
    bool ended;
    struct feed feed;
};

struct fanout {
    struct client *client;
    unsigned first_tag;
    struct member *members;
    unsigned count;
    unsigned *heads, head_count, running;
    bool closed;
    void (*arrived)(void *arg, const qt_step_msg *step_msg);
    void *arg;
};

static int compare_node(const void *key, const void *element)
{
    unsigned node = *(const unsigned *)key;
    const struct member *m = element;

    return node < m->is.node ? -1 : node > m->is.node;
}

static struct member *find_member(const struct fanout *f, unsigned node)
{
    return bsearch(&node, f->members, f->count, sizeof *f->members, compare_node);
}

/* M's highest ancestor among the members, short of this host. */
static struct member *find_head(const struct fanout *f, struct member *m)
{
    unsigned self = client_host_node(f->client);
    struct member *head = m;

    for (unsigned depth = 0; depth < QT_DEPTH_MAX; depth++) {
        struct member *parent = find_member(f, head->is.parent);

        if (!parent || parent->is.node == self || head->is.node == self)
            return head;
        head = parent;
    }
    return m;
}

static unsigned tag_of(const struct fanout *f, const struct member *head)
{
    return f->first_tag + (unsigned)(head - f->members);
}

static void send_to(struct fanout *f, const struct member *head, qt_msg *msg)
{
    struct error err;

    msg->node = head->is.node;
    msg->tag = tag_of(f, head);
    client_send(f->client, msg, &err); /* a lost connection shows when the client next reads */
}

static void launch(struct fanout *f, const struct member *head, const qt_branches *branches)
{
    qt_msg msg = {.body.type = QT_LAUNCH};
    qt_task task = {.wants_input = true};
    qt_step step = {.id = branches->step, .mpi = branches->mpi};
    bool relay = head->size > 1;
    struct buf argv = {0};

    buf_printf(&argv, "%s%c%u%c%s%c", relay ? PATH_RELAY : branches->helper, 0, head->is.node, 0,
               head->is.host, 0);
    BODY(&msg).launch = (qt_launch){
        .argv = wire_words(&argv),
        .cwd = "/",
        .umask = io_umask(),
        .window = WINDOW,
        .tasks = {1, &task},
        .step = step.mpi && !relay ? &step : NULL,
    };
    send_to(f, head, &msg);
    buf_free(&argv);
}

static void brief_relay(struct fanout *f, struct member *head, const qt_branches *branches)
{
    qt_step_msg step_msg = {.node = head->is.node, .content.type = QT_BRANCHES};
    qt_member *below = xcalloc(head->size, sizeof *below);
    unsigned count = 0;

    for (unsigned i = 0; i < f->count; i++)
        if (&f->members[f->members[i].head] == head)
            below[count++] = f->members[i].is;
    CONTENT(&step_msg).branches = *branches;
    CONTENT(&step_msg).branches.members.members_len = count;
    CONTENT(&step_msg).branches.members.members_val = below;
    wire_put_step_msg(&head->feed.down, &step_msg);
    free(below);
}

struct fanout *fanout_create(struct client *c, unsigned first_tag, const qt_branches *branches,
                             void (*arrived)(void *arg, const qt_step_msg *step_msg), void *arg)
{
    struct fanout *f = xcalloc(1, sizeof *f);

    *f = (struct fanout){.client = c, .first_tag = first_tag, .arrived = arrived, .arg = arg};
    f->count = branches->members.members_len;
    f->members = xcalloc(f->count, sizeof *f->members);
    f->heads = xcalloc(f->count, sizeof *f->heads);
    for (unsigned i = 0; i < f->count; i++) {
        f->members[i].is = branches->members.members_val[i];
        f->members[i].is.host = xstrdup(f->members[i].is.host);
    }
    for (unsigned i = 0; i < f->count; i++) {
        struct member *head = find_head(f, &f->members[i]);

        f->members[i].head = (unsigned)(head - f->members);
        if (!head->size++)
            f->heads[f->head_count++] = f->members[i].head;
    }
    for (f->running = 0; f->running < f->head_count; f->running++) {
        struct member *head = &f->members[f->heads[f->running]];

        launch(f, head, branches);
        if (head->size > 1)
            brief_relay(f, head, branches);
    }
    return f;
}

void fanout_destroy(struct fanout *f)
{
    if (!f)
        return;
    for (unsigned i = 0; i < f->count; i++) {
        free(f->members[i].is.host);
        feed_free(&f->members[i].feed);
    }
    free(f->members);
    free(f->heads);
    free(f);
}

static void feed(struct fanout *f, struct member *head)
{
    if (!head->ended)
        feed_send(&head->feed, f->client, head->is.node, tag_of(f, head), f->closed);
}

static void queue(struct fanout *f, struct member *head, const qt_step_msg *step_msg)
{
    if (head->ended || f->closed)
        return;
    wire_put_step_msg(&head->feed.down, step_msg);
    feed(f, head);
}

void fanout_send(struct fanout *f, const qt_step_msg *step_msg)
{
    const struct member *m = find_member(f, step_msg->node);

    if (m)
        queue(f, &f->members[m->head], step_msg);
    for (unsigned i = 0; step_msg->node == QT_EVERY_NODE && i < f->head_count; i++)
        queue(f, &f->members[f->heads[i]], step_msg);
}

size_t fanout_backlog(const struct fanout *f)
{
    size_t most = 0;

    for (unsigned i = 0; i < f->head_count; i++)
        most = MAX(most, f->members[f->heads[i]].feed.down.len);
    return most;
}

void fanout_close(struct fanout *f)
{
    if (!f)
        return;
    f->closed = true;
    for (unsigned i = 0; i < f->head_count; i++)
        feed(f, &f->members[f->heads[i]]);
}

bool fanout_done(const struct fanout *f)
{
    return !f || !f->running;
}

/* REPORT is NULL if the branch has ended as it should. */
static void end_branch(struct fanout *f, struct member *head, const qt_report *report)
{
    qt_step_msg trouble = {.content.type = QT_TROUBLE};

    head->ended = true;
    f->running--;
    buf_free(&head->feed.down);
    if (!report)
        return;
    CONTENT(&trouble).report = *report;
    for (unsigned i = 0; i < f->count; i++) {
        trouble.node = f->members[i].is.node;
        if (&f->members[f->members[i].head] == head)
            f->arrived(f->arg, &trouble);
    }
}

static void break_branch(struct fanout *f, struct member *head, const char *what)
{
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, head->is.host, "qtether's helper for this step %s%s%s", what,
                head->feed.complaint.len ? ": " : "", buf_str(&head->feed.complaint));
    r.task = TASK_UNKNOWN;

    qt_report report = wire_from_report(&r);
    end_branch(f, head, &report);
}

static void on_exited(struct fanout *f, struct member *head, const qt_exited *exited)
{
    char what[64];

    if (exited->report || (f->closed && !exited->status)) {
        end_branch(f, head, exited->report);
        return;
    }
    snprintf(what, sizeof what, exited->signal ? "was killed by signal %u" : "exited with %u",
             exited->signal ? exited->signal : exited->status);
    break_branch(f, head, what);
}

static void on_output(struct fanout *f, struct member *head, const qt_output *output)
{
    qt_msg credit = {.body.type = QT_CREDIT};
    enum wire_result result;
    qt_step_msg step_msg;

    BODY(&credit).credit = output->data.qt_data_len;
    send_to(f, head, &credit);
    while ((result = wire_take_step_msg(&head->feed.up, &step_msg)) == WIRE_OK) {
        if (find_member(f, step_msg.node))
            f->arrived(f->arg, &step_msg);
        wire_free_step_msg(&step_msg);
    }
    if (result == WIRE_BAD)
        break_branch(f, head, "wrote what is not a step message");
}

void fanout_handle(struct fanout *f, const qt_msg *msg)
{
    struct member *head = find_member(f, msg->node);
    qt_msg_type type = msg->body.type;

    if (!head || !head->size || head->ended)
        return;
    if (type != QT_HOST_LOST && msg->tag != tag_of(f, head))
        return;
    if (type == QT_STARTED || type == QT_CREDIT) {
        feed_take(&head->feed, msg);
        feed(f, head);
    } else if (type == QT_OUTPUT) {
        feed_take(&head->feed, msg);
        on_output(f, head, &BODY(msg).output);
    } else if (type == QT_EXITED) {
        on_exited(f, head, &BODY(msg).exited);
    } else if (type == QT_FAILED || type == QT_HOST_LOST) {
        end_branch(f, head, &BODY(msg).report);
    }
}
