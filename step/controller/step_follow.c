#include "step/controller/step_follow.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "guest/guest.h"
#include "lib/client/client_watch.h"
#include "step/controller/output.h"

enum {
    ALL_WINDOWS = 32 << 20,
    WINDOW_LEAST = 2 * QT_DATA_MAX
};

struct step_follower {
    const struct run_options *options;
    struct client *client;
    const qt_step_found *step;
    struct loop *loop;
    struct layout layout; /* only its size */
    struct output *output;
    unsigned window;
    unsigned *owed;   /* by node */
    struct buf owing; /* those nodes that are owed half a window */

    unsigned unanswered;
    uint64_t count;     /* the sum of the agents' */
    bool closing, over; /* the last requests are out; they are answered */
    bool incomplete;
    int status;
};

static void note_trouble(struct step_follower *f, const struct report *r)
{
    struct buf line = {0};

    report_format_line(r, &line);
    output_say(f->output, &line);
    buf_free(&line);
    f->incomplete = true;
}

static void finish(struct step_follower *f)
{
    const struct run_options *o = f->options;

    f->over = true;
    output_finish(f->output);
    if (o->signal && !f->count && !f->incomplete)
        output_sayf(f->output, "step %u has no rank that runs", o->attach);
    if (!o->signal && f->count)
        output_sayf(f->output,
                    "%" PRIu64 " bytes came faster than they were read, and were left out",
                    f->count);
    f->incomplete |= o->signal ? !f->count : f->count;
}

static void advance(void *arg)
{
    struct step_follower *f = arg;
    struct error ignored;

    if (f->closing && !f->unanswered && !f->over)
        finish(f);
    if (!output_drained(f->output))
        return;
    if (f->over || output_failure(f->output))
        loop_stop(f->loop);
    for (size_t at = 0; at < f->owing.len; at += sizeof(unsigned)) {
        qt_msg msg = {.body.type = QT_TAP_CREDIT};

        memcpy(&msg.node, f->owing.data + at, sizeof msg.node);
        BODY(&msg).on_step.value = f->owed[msg.node];
        f->owed[msg.node] = 0;
        client_send(f->client, &msg, &ignored);
    }
    f->owing.len = 0;
}

static void on_answer(void *arg, const qt_msg *answer)
{
    struct step_follower *f = arg;
    struct report r;

    f->unanswered--;
    if (answer->body.type == QT_COUNT)
        f->count += BODY(answer).count;
    if (answer->body.type == QT_FAILED && f->closing) {
        wire_to_report(&BODY(answer).report, &r);
        note_trouble(f, &r);
    }
    f->incomplete |= answer->body.type == QT_FAILED;
}

static void ask_agents(struct step_follower *f, qt_msg_type type, unsigned value)
{
    qt_body body = {type, {.on_step = {f->options->attach, value}}};

    for (unsigned i = 0; i < f->step->nodes.nodes_len; i++)
        remote_ask(client_remote(f->client), f->step->nodes.nodes_val[i], body, on_answer, f);
    f->unanswered += f->step->nodes.nodes_len;
    f->closing = type != QT_TAP;
}

static void take_output(struct step_follower *f, const qt_msg *msg)
{
    const qt_output *output = &BODY(msg).output;
    bool was_owing = f->owed[msg->node] >= f->window / 4;

    output_add(f->output, msg->tag, output->stream, output->data.qt_data_val,
               output->data.qt_data_len);
    f->owed[msg->node] += output->data.qt_data_len;
    if (!was_owing && f->owed[msg->node] >= f->window / 4)
        buf_add(&f->owing, &msg->node, sizeof msg->node);
}

static void on_received(void *arg, const qt_msg *msg)
{
    struct step_follower *f = arg;

    if (msg->body.type == QT_OUTPUT && msg->tag < f->step->ranks && msg->node < QT_NODES_MAX &&
        !f->over)
        take_output(f, msg);
    if (msg->body.type == QT_STEP_SPAWNED && !f->closing)
        output_sayf(f->output, "step %u has spawned ranks; --attach %u shows their output",
                    f->options->attach, BODY(msg).step);
    if (msg->body.type == QT_STEP_OVER && !f->closing) {
        f->status = (int)BODY(msg).status;
        ask_agents(f, QT_UNTAP, 0);
    }
    advance(f);
}

static void on_lost(void *arg, const struct report *r)
{
    struct step_follower *f = arg;

    if (f->over)
        return;
    note_trouble(f, r);
    finish(f);
    advance(f);
}

static void ignore_credit(void *arg, unsigned rank, unsigned bytes)
{
    (void)arg, (void)rank, (void)bytes;
}

static void ignore_held(void *arg, unsigned rank, bool is_held)
{
    (void)arg, (void)rank, (void)is_held;
}

static int follow(struct step_follower *f)
{
    static const struct output_events events = {ignore_credit, ignore_held, advance};
    const struct run_options *o = f->options;

    f->loop = loop_new();
    f->layout.size = f->step->ranks;
    f->output = output_create(f->loop, o, &f->layout, &events, f);
    f->owed = xcalloc(QT_NODES_MAX, sizeof *f->owed);
    f->window =
        MAX(MIN(ALL_WINDOWS / MAX(f->step->nodes.nodes_len, 1), QT_WINDOW_MAX), WINDOW_LEAST);

    struct client_watch *watch = client_watch_new(f->loop, f->client, on_received, on_lost, f);
    if (f->step->writes_files && !o->signal)
        output_sayf(f->output,
                    "step %u was given --output or --error; what goes to files is not shown",
                    o->attach);
    ask_agents(f, o->signal ? QT_SIGNAL_STEP : QT_TAP, o->signal ? (unsigned)o->signal : f->window);
    loop_run(f->loop);

    int errnum = output_failure(f->output);
    client_watch_free(watch);
    output_destroy(f->output);
    loop_free(f->loop);
    buf_free(&f->owing);
    free(f->owed);
    if (errnum == EPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    if (errnum)
        fprintf(stderr, "qtether: write the ranks' output: %s\n", strerror(errnum));
    return f->status ?: errnum || f->incomplete ? EXIT_QTETHER : 0;
}

static struct client *open_job(const char *name, struct error *err)
{
    struct job job;

    if (name)
        return guest_open(name, &job, err);
    if (job_from_environment(&job))
        return client_open(&job, CLIENT_START, err);
    error_set(err, "--attach: this is not inside a job; name one with --job");
    return NULL;
}

int step_follow(const struct run_options *o)
{
    struct error err;
    struct step_follower f = {.options = o, .client = open_job(o->job, &err)};
    struct report r;
    qt_msg found;
    int status = EXIT_QTETHER;

    if (!f.client) {
        error_print(&err);
    } else if (client_ask_leader(f.client, (qt_body){QT_FOLLOW_STEP, {.step = o->attach}},
                                 QT_STEP_FOUND, NULL, &found, &r) < 0) {
        fprintf(stderr, "qtether: %s; 'qtether steps %s' lists the steps\n", r.observed,
                client_job(f.client)->id);
    } else {
        f.step = &BODY(&found).found;
        status = follow(&f);
        wire_free_msg(&found);
    }
    client_close(f.client);
    return status;
}
