#include "step/common/relay_service.h"

#include <stdlib.h>

#include "lib/client/client_watch.h"
#include "lib/client/fanout.h"

struct step_relay {
    struct step_helper *helper;
    struct job job;
    struct client *client;
    struct client_watch *watch;
    struct fanout *fanout;
    struct buf up; /* of this turn of the loop */
    struct timer *flusher;
};

static void flush_up(void *arg)
{
    struct step_relay *r = arg;

    step_helper_pass_up(r->helper, &r->up);
    r->up.len = 0;
    step_helper_wake(r->helper);
}

static void on_step_msg(void *arg, const qt_step_msg *step_msg)
{
    wire_put_step_msg(&((struct step_relay *)arg)->up, step_msg);
}

static void on_received(void *arg, const qt_msg *msg)
{
    (void)msg;
    timer_soon(((struct step_relay *)arg)->flusher);
}

static void on_lost(void *arg, const struct report *report)
{
    step_helper_quit(((struct step_relay *)arg)->helper, report->observed);
}

static void *create(struct step_helper *h)
{
    struct step_relay *r = xcalloc(1, sizeof *r);
    struct error err;

    if (!job_from_environment(&r->job))
        error_set(&err, "there is no job in its environment");
    else
        r->client = client_open(&r->job, 0, &err);
    if (!r->client) {
        step_helper_quit(h, err.text);
        free(r);
        return NULL;
    }
    r->helper = h;
    r->watch = client_watch_new(step_helper_loop(h), r->client, on_received, on_lost, r);
    r->flusher = timer_new(step_helper_loop(h), flush_up, r);
    return r;
}

static void take(void *self, qt_step_msg *step_msg)
{
    struct step_relay *r = self;

    if (r->fanout)
        fanout_send(r->fanout, step_msg);
    else
        r->fanout =
            fanout_create(client_remote(r->client), &CONTENT(step_msg).branches, on_step_msg, r);
    client_flush(r->client);
}

static bool is_full(void *self)
{
    return fanout_backlog(((struct step_relay *)self)->fanout) >= FANOUT_BACKLOG_MAX;
}

static void input_ended(void *self)
{
    fanout_close(((struct step_relay *)self)->fanout);
}

static bool is_busy(void *self)
{
    struct step_relay *r = self;

    return r->up.len || !fanout_done(r->fanout);
}

static void destroy(void *self)
{
    struct step_relay *r = self;

    fanout_destroy(r->fanout);
    client_watch_free(r->watch);
    client_close(r->client);
    timer_free(r->flusher);
    buf_free(&r->up);
    free(r);
}

const struct step_service relay_service = {
    .started_by = QT_BRANCHES,
    .forwards = true,
    .create = create,
    .take = take,
    .is_full = is_full,
    .input_ended = input_ended,
    .is_busy = is_busy,
    .destroy = destroy,
};
