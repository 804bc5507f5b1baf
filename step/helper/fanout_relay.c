/* qtether-relay: an inner node of a fanout. It passes step messages from its stdin down to the
 * helpers on this host and below it, and theirs up to its stdout. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/client/client.h"
#include "lib/client/fanout.h"
#include "lib/util/io.h"
#include "step/helper/helper.h"

struct relay {
    struct helper helper;
    struct client *client;
    struct fanout *fanout;
    struct buf up;
    bool input_over;
};

static void pass_up(void *arg, const qt_step_msg *step_msg)
{
    struct relay *r = arg;

    wire_put_step_msg(&r->up, step_msg);
}

static void pass_down(void *arg, qt_step_msg *step_msg)
{
    struct relay *r = arg;

    if (r->fanout)
        fanout_send(r->fanout, step_msg);
    else if (step_msg->content.type == QT_BRANCHES)
        r->fanout =
            fanout_create(client_remote(r->client), &CONTENT(step_msg).branches, pass_up, r);
}

/* Returns false if either side is gone. */
static bool take_messages(struct relay *r)
{
    qt_msg msg;
    int got;

    client_pump(r->client);
    while ((got = client_next(r->client, &msg)) > 0)
        wire_free_msg(&msg);

    bool written = io_write_all(STDOUT_FILENO, r->up.data, r->up.len) == 0;
    r->up.len = 0;
    return got == 0 && written;
}

static int relay(struct relay *r)
{
    while (!r->input_over || !fanout_done(r->fanout)) {
        bool room = !r->fanout || fanout_backlog(r->fanout) < FANOUT_BACKLOG_MAX;
        struct pollfd fds[] = {
            {.fd = room && !r->input_over ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = client_fd(r->client), .events = client_events(r->client)},
        };

        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents && !helper_read(&r->helper, pass_down, r)) {
            r->input_over = true;
            fanout_close(r->fanout);
        }
        if (!take_messages(r))
            return EXIT_QTETHER;
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct relay r = {0};
    struct error err;
    struct job job;

    if (!helper_init(&r.helper, argc, argv))
        return EXIT_USAGE;
    if (!job_from_environment(&job))
        error_set(&err, "the relay finds no job in its environment");
    else
        r.client = client_open(&job, 0, &err);
    if (!r.client) {
        error_print(&err);
        return EXIT_QTETHER;
    }

    int status = relay(&r);
    fanout_destroy(r.fanout);
    client_close(r.client);
    buf_free(&r.up);
    buf_free(&r.helper.in);
    return status;
}
