#include "node/agent/taps.h"

#include <stdlib.h>

struct tap {
    struct asker asker;
    unsigned step;
    size_t credit;
    uint64_t left_out;
};

struct taps {
    struct node *node;
    struct tap *list;
    size_t count;
};

struct taps *taps_new(struct node *n)
{
    struct taps *all = xcalloc(1, sizeof *all);

    all->node = n;
    return all;
}

void taps_free(struct taps *all)
{
    free(all->list);
    free(all);
}

static struct tap *tap_of(struct taps *all, const struct asker *asker)
{
    for (size_t i = 0; i < all->count; i++)
        if (asker_is_among(&all->list[i].asker, asker->node, asker->client))
            return &all->list[i];
    all->list = xreallocarray(all->list, all->count + 1, sizeof *all->list);
    all->list[all->count] = (struct tap){.asker = *asker};
    return &all->list[all->count++];
}

void taps_take(struct taps *all, const qt_msg *msg)
{
    struct asker asker = asker_of(msg);
    struct tap *tap = tap_of(all, &asker);

    if (msg->body.type == QT_UNTAP) {
        node_answer(all->node, &asker, (qt_body){QT_COUNT, {.count = tap->left_out}});
        taps_forget(all, asker.node, asker.client);
        return;
    }
    tap->credit = MIN(tap->credit + BODY(msg).on_step.value, QT_WINDOW_MAX);
    if (msg->body.type == QT_TAP) {
        tap->step = BODY(msg).on_step.step;
        node_answer(all->node, &asker, (qt_body){.type = QT_DONE});
    }
}

void taps_forget(struct taps *all, unsigned node, unsigned client)
{
    for (size_t i = all->count; i-- > 0;)
        if (asker_is_among(&all->list[i].asker, node, client))
            all->list[i] = all->list[--all->count];
}

bool taps_want(const struct taps *all, unsigned step)
{
    for (size_t i = 0; all && step && i < all->count; i++)
        if (all->list[i].step == step)
            return true;
    return false;
}

void taps_copy(struct taps *all, unsigned step, unsigned rank, const qt_output *output)
{
    for (struct tap *tap = all->list; tap < all->list + all->count; tap++) {
        struct asker to = {tap->asker.node, tap->asker.client, rank};

        if (tap->step != step)
            continue;
        if (tap->credit < output->data.qt_data_len) {
            tap->left_out += output->data.qt_data_len;
        } else {
            tap->credit -= output->data.qt_data_len;
            node_answer(all->node, &to, (qt_body){QT_OUTPUT, {.output = *output}});
        }
    }
}
