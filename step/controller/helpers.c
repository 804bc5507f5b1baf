#include "step/controller/helpers.h"

#include <assert.h>
#include <stdlib.h>

#include "lib/client/fanout.h"

enum {
    LISTENERS_MAX = 3
};

struct step_helpers {
    const struct step_spec *spec;
    const char *program;
    unsigned mpi;

    struct fanout *linker;           /* helpers with no work, whose launch links their hosts */
    struct remote_request *question; /* for the tree, while it is open */
    struct fanout *fanout;
    bool closing;
    void (*ready)(void *arg);
    void *ready_arg;

    struct {
        void (*take)(void *arg, const qt_step_msg *step_msg);
        void *arg;
    } listeners[LISTENERS_MAX];
    unsigned listener_count;
    unsigned troubled; /* the node of the first TROUBLE, or 0 */
    struct report trouble;
};

struct step_helpers *helpers_create(const struct step_spec *spec, const char *program, unsigned mpi)
{
    struct step_helpers *h = xcalloc(1, sizeof *h);

    *h = (struct step_helpers){.spec = spec, .program = program, .mpi = mpi};
    return h;
}

void helpers_destroy(struct step_helpers *h)
{
    remote_cancel(h->question);
    fanout_destroy(h->linker);
    fanout_destroy(h->fanout);
    free(h);
}

void helpers_listen(struct step_helpers *h, void (*take)(void *arg, const qt_step_msg *step_msg),
                    void *arg)
{
    assert(h->listener_count < LISTENERS_MAX);
    h->listeners[h->listener_count].take = take;
    h->listeners[h->listener_count++].arg = arg;
    if (h->troubled)
        take(arg,
             &(qt_step_msg){h->troubled, {QT_TROUBLE, {.report = wire_from_report(&h->trouble)}}});
}

static void on_step_msg(void *arg, const qt_step_msg *step_msg)
{
    struct step_helpers *h = arg;

    if (step_msg->content.type == QT_TROUBLE && !h->troubled) {
        h->troubled = step_msg->node;
        wire_to_report(&CONTENT(step_msg).report, &h->trouble);
    }
    for (unsigned i = 0; i < h->listener_count; i++)
        h->listeners[i].take(h->listeners[i].arg, step_msg);
}

static struct fanout *launch(struct step_helpers *h, const qt_hosts *tree)
{
    qt_branches branches = {
        .helper = (char *)h->program,
        .step = h->spec->id,
        .mpi = h->mpi,
        .members = {h->spec->layout->host_count, step_members(h->spec, tree)},
    };
    struct fanout *f = fanout_create(client_remote(h->spec->client), &branches, on_step_msg, h);

    free(branches.members.members_val);
    return f;
}

static void on_tree(void *arg, const qt_msg *answer)
{
    struct step_helpers *h = arg;

    h->question = NULL;
    if (h->closing)
        return;
    h->fanout = launch(h, answer->body.type == QT_HOSTS ? &BODY(answer).hosts : h->spec->hosts);
    h->ready(h->ready_arg);
}

static void ask_for_tree(struct step_helpers *h)
{
    h->question = remote_ask_hosts(client_remote(h->spec->client), on_tree, h);
}

static bool all_linked(const struct step_spec *spec)
{
    for (unsigned i = 0; i < spec->layout->host_count; i++)
        if (spec->hosts->list.list_val[spec->layout->hosts[i].node - 1].state != QT_HOST_UP)
            return false;
    return true;
}

void helpers_start(struct step_helpers *h, enum helpers_tree tree, void (*ready)(void *arg),
                   void *arg)
{
    h->ready = ready;
    h->ready_arg = arg;
    if (h->closing)
        return;
    if (h->fanout) {
        ready(arg);
    } else if (tree == TREE_NOW) {
        ask_for_tree(h);
    } else if (tree == TREE_ONCE_LINKED && !all_linked(h->spec)) {
        h->linker = launch(h, h->spec->hosts);
        fanout_close(h->linker);
    } else {
        h->fanout = launch(h, h->spec->hosts);
        ready(arg);
    }
}

void helpers_advance(struct step_helpers *h)
{
    if (!h->linker || !fanout_done(h->linker))
        return;
    fanout_destroy(h->linker);
    h->linker = NULL;
    h->closing |= h->troubled != 0;
    if (!h->closing)
        ask_for_tree(h);
}

void helpers_send(struct step_helpers *h, const qt_step_msg *step_msg)
{
    if (h->fanout)
        fanout_send(h->fanout, step_msg);
}

bool helpers_have_room(const struct step_helpers *h)
{
    return h->fanout && fanout_backlog(h->fanout) < QT_DATA_MAX;
}

void helpers_close(struct step_helpers *h)
{
    h->closing = true;
    fanout_close(h->fanout);
}

bool helpers_closed(const struct step_helpers *h)
{
    return h->closing && fanout_done(h->fanout);
}
