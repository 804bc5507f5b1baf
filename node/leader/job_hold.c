#include "node/leader/job_hold.h"

#include <signal.h>
#include <stdlib.h>

struct job_hold {
    struct node *node;
    struct asker script, guest; /* a client of 0 has not come yet */
    struct buf environment;     /* the script's */
    struct timer *unclaimed;
    bool released;
    unsigned status;
};

static void release(struct job_hold *h, unsigned status)
{
    h->status = h->released ? h->status : status;
    h->released = true;
    if (h->script.client)
        node_answer(h->node, &h->script, (qt_body){QT_RELEASE_JOB, {.status = h->status}});
}

static void on_unclaimed(void *arg)
{
    release(arg, EXIT_QTETHER);
}

struct job_hold *job_hold_new(struct node *n)
{
    struct job_hold *h = xcalloc(1, sizeof *h);

    *h = (struct job_hold){.node = n, .unclaimed = timer_new(n->loop, on_unclaimed, h)};
    return h;
}

void job_hold_free(struct job_hold *h)
{
    if (!h)
        return;
    timer_free(h->unclaimed);
    buf_free(&h->environment);
    free(h);
}

void job_hold_take(struct job_hold *h, const qt_msg *msg)
{
    if (msg->body.type == QT_HOLD_JOB && !h->script.client) {
        h->script = asker_of(msg);
        buf_add(&h->environment, BODY(msg).words.qt_words_val, BODY(msg).words.qt_words_len);
        timer_in(h->unclaimed, h->node->settings.launch_timeout);
    } else if (msg->body.type == QT_CLAIM_JOB) {
        h->guest = asker_of(msg);
    }
    if (msg->body.type == QT_RELEASE_JOB || h->released) {
        release(h, BODY(msg).status);
    } else if (h->script.client && h->guest.client) {
        timer_at(h->unclaimed, NEVER);
        node_answer(h->node, &h->guest,
                    (qt_body){QT_HOLD_JOB, {.words = wire_words(&h->environment)}});
    }
}

void job_hold_forget(struct job_hold *h, unsigned node, unsigned client)
{
    if (h->guest.client && asker_is_among(&h->guest, node, client))
        release(h, EXIT_SIGNAL_BASE + SIGHUP);
}

bool job_hold_is_claimed_by(const struct job_hold *h, unsigned guest)
{
    return h->guest.client == guest;
}
