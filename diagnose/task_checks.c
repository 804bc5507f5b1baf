/* The last steps of a launch, which can be tried only inside a job. */
#include <stdlib.h>
#include <string.h>

#include "lib/client/client.h"
#include "lib/util/clock.h"
#include "lib/util/paths.h"
#include "plugin/common/doctor.h"

enum {
    OUTPUT_MAX = 65536,
    TASK_TIME_MS = 30000 /* beyond launch.timeout */
};

/* A host's launch has its index in the allocation as its tag. */
struct visit {
    const char *host;
    bool waiting;
    bool retried;
    struct buf out, err;
};

struct round {
    struct exam *exam;
    struct client *client;
    struct visit *visits;
    unsigned count;
    unsigned waiting;
    uint64_t began_ms;
};

static void end_visit(struct round *r, struct visit *v)
{
    v->waiting = false;
    r->waiting--;
    buf_free(&v->out);
    buf_free(&v->err);
}

static void add_report(struct round *r, const qt_report *wire)
{
    struct report report;

    wire_to_report(wire, &report);
    findings_report(r->exam->findings, "task", &report);
}

static void exited(struct round *r, struct visit *v, const qt_exited *end)
{
    struct findings *f = r->exam->findings;

    if (end->report) {
        add_report(r, end->report);
    } else if (findings_merge(f, buf_str(&v->out), v->host)) {
        json_t *ok = findings_add(f, LEVEL_OK, "task", v->host, "the agent linked and ran a task");

        json_put_text(ok, "from", client_host(r->client));
        json_put_count(ok, "elapsed_ms", clock_ms() - r->began_ms);
    } else {
        findings_add(f, LEVEL_FAILURE, "task", v->host, "the task exited %u with no findings: %s",
                     end->status, buf_str(&v->err));
    }
}

static void noticed(struct round *r, struct visit *v, const qt_report *report)
{
    if (!v->retried)
        findings_add(r->exam->findings, LEVEL_WARNING, "task", v->host, "was retried: %s: %s",
                     cause_name(report->cause), report->observed);
    v->retried = true;
}

static void take(struct round *r, const qt_msg *msg)
{
    qt_msg_type type = msg->body.type;
    unsigned index = type == QT_HOST_LOST || type == QT_NOTICE ? msg->node - QT_MASTER : msg->tag;

    if (index >= r->count || !r->visits[index].waiting)
        return;
    struct visit *v = &r->visits[index];

    if (type == QT_OUTPUT) {
        const qt_output *output = &BODY(msg).output;

        buf_add(output->stream == 1 ? &v->out : &v->err, output->data.qt_data_val,
                output->data.qt_data_len);
    } else if (type == QT_NOTICE) {
        noticed(r, v, &BODY(msg).report);
    } else if (type == QT_EXITED) {
        exited(r, v, &BODY(msg).exited);
        end_visit(r, v);
    } else if (type == QT_FAILED || type == QT_HOST_LOST) {
        add_report(r, &BODY(msg).report);
        end_visit(r, v);
    }
}

static void launch(struct round *r, unsigned index)
{
    static char words[] = PATH_QTETHER "\0doctor\0--json\0--here";
    qt_task task = {0};
    qt_msg msg = {.node = index + QT_MASTER, .tag = index, .body.type = QT_LAUNCH};
    struct error err;

    if (r->visits[index].waiting)
        return;
    BODY(&msg).launch = (qt_launch){.flags = QT_LAUNCH_CWD_MAYBE,
                                    .argv = {sizeof words, words},
                                    .cwd = "/",
                                    .umask = 077,
                                    .window = OUTPUT_MAX,
                                    .tasks = {1, &task}};
    client_send(r->client, &msg, &err); /* a failure shows when we wait */
    r->visits[index].waiting = true;
    r->waiting++;
}

/* Every name is resolved before the first launch, whose messages client_ask() would pass over. */
static void launch_named(struct round *r)
{
    const struct strv *hosts = &r->exam->hosts;
    bool *wanted = xcalloc(r->count, sizeof *wanted);

    for (size_t i = 0; i < hosts->count; i++) {
        qt_msg request = {.node = QT_LEADER, .body.type = QT_RESOLVE};
        qt_msg answer;
        struct report report;

        BODY(&request).name = hosts->v[i];
        if (client_ask(r->client, &request, QT_RESOLVED, &answer, &report) < 0) {
            findings_report(r->exam->findings, "task", &report);
            continue;
        }
        if (BODY(&answer).resolved.host_node - QT_MASTER < r->count)
            wanted[BODY(&answer).resolved.host_node - QT_MASTER] = true;
        wire_free_msg(&answer);
    }
    for (unsigned i = 0; i < r->count; i++)
        if (wanted[i])
            launch(r, i);
    free(wanted);
}

static void collect(struct round *r)
{
    uint64_t deadline = r->began_ms + r->exam->settings.launch_timeout + TASK_TIME_MS;
    struct report loss;
    int got = 0;

    while (r->waiting && got >= 0 && clock_ms() < deadline) {
        qt_msg msg;

        got = client_wait(r->client, &msg, 1000);
        if (got > 0) {
            take(r, &msg);
            wire_free_msg(&msg);
        }
    }
    if (got < 0) {
        client_loss(r->client, &loss);
        findings_report(r->exam->findings, "task", &loss);
    }
    for (struct visit *v = r->visits; v < r->visits + r->count; v++) {
        if (v->waiting && got >= 0)
            findings_add(r->exam->findings, LEVEL_FAILURE, "task", v->host,
                         "the task did not end in time, as on a hung file system");
        if (v->waiting)
            end_visit(r, v);
    }
}

static void visit_hosts(struct exam *exam, struct client *client, const qt_hosts *hosts)
{
    struct round r = {exam, client, .count = hosts->list.list_len, .began_ms = clock_ms()};

    r.visits = xcalloc(r.count, sizeof *r.visits);
    for (unsigned i = 0; i < r.count; i++)
        r.visits[i].host = hosts->list.list_val[i].name;
    if (exam->hosts_named)
        launch_named(&r);
    for (unsigned i = 0; i < r.count && !exam->hosts_named; i++) {
        strv_add(&exam->hosts, r.visits[i].host);
        launch(&r, i);
    }
    collect(&r);
    free(r.visits);
}

void doctor_check_tasks(struct exam *exam)
{
    const qt_msg request = {.node = QT_LEADER, .body.type = QT_ASK_HOSTS};
    qt_msg answer;
    struct report report;
    struct error err;
    struct client *client = client_open(exam->job, CLIENT_START, &err);

    if (!client) {
        findings_add(exam->findings, LEVEL_FAILURE, "task", NULL, "%s", err.text);
        return;
    }
    if (client_ask(client, &request, QT_HOSTS, &answer, &report) < 0) {
        findings_report(exam->findings, "task", &report);
    } else {
        visit_hosts(exam, client, &BODY(&answer).hosts);
        wire_free_msg(&answer);
    }
    client_close(client);
}
