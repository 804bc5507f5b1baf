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

struct host_visit {
    struct visit_round *round;
    const char *host;
    struct remote_task *task;
    bool retried;
};

struct visit_round {
    struct exam *exam;
    struct client *client;
    struct host_visit *visits; /* in the order of the allocation */
    unsigned count;
    unsigned waiting;
    uint64_t began_ms;
};

static bool is_awaited(const struct host_visit *v)
{
    return remote_task_state(v->task) != REMOTE_IDLE;
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct host_visit *v = arg;
    struct visit_round *r = v->round;
    struct findings *f = r->exam->findings;

    r->waiting--;
    if (end->report) {
        findings_report(f, "task", end->report);
    } else if (findings_merge(f, end->leftover, v->host)) {
        json_t *ok = findings_add(f, LEVEL_OK, "task", v->host, "the agent linked and ran a task");

        json_put_text(ok, "from", client_host(r->client));
        json_put_count(ok, "elapsed_ms", clock_ms() - r->began_ms);
    } else {
        findings_add(f, LEVEL_FAILURE, "task", v->host, "the task exited %u with no findings: %s",
                     end->exited->status, end->complaint);
    }
}

static void on_notice(void *arg, const struct report *report)
{
    struct host_visit *v = arg;

    if (v->retried || !is_awaited(v))
        return;
    v->retried = true;
    findings_add(v->round->exam->findings, LEVEL_WARNING, "task", v->host, "was retried: %s: %s",
                 cause_name(report->cause), report->observed);
}

static void launch(struct host_visit *v)
{
    static char words[] = PATH_QTETHER "\0doctor\0--json\0--here";
    qt_launch request = {.flags = QT_LAUNCH_CWD_MAYBE,
                         .argv = {sizeof words, words},
                         .cwd = "/",
                         .umask = 077,
                         .window = OUTPUT_MAX,
                         .tasks = {1, &(qt_task){.wants_input = false}}};
    struct error err;

    v->round->waiting += remote_launch(&v->task, &request, &err) == 0;
}

/* Every name is resolved before the first launch, or client_resolve() would print its notices. */
static void launch_named(struct visit_round *r)
{
    const struct strv *hosts = &r->exam->hosts;
    bool *wanted = xcalloc(r->count, sizeof *wanted);

    for (size_t i = 0; i < hosts->count; i++) {
        struct resolved_host found;
        struct report report;

        if (client_resolve(r->client, hosts->v[i], &found, &report) < 0)
            findings_report(r->exam->findings, "task", &report);
        else if (found.node - QT_MASTER < r->count)
            wanted[found.node - QT_MASTER] = true;
    }
    for (unsigned i = 0; i < r->count; i++)
        if (wanted[i])
            launch(&r->visits[i]);
    free(wanted);
}

static void collect(struct visit_round *r)
{
    uint64_t deadline = r->began_ms + r->exam->settings.launch_timeout + TASK_TIME_MS;
    struct report loss;
    qt_msg msg;
    int got = 0;

    while (r->waiting && got >= 0 && clock_ms() < deadline)
        if ((got = client_wait(r->client, &msg, 1000)) > 0)
            wire_free_msg(&msg);
    if (got < 0) {
        client_loss(r->client, &loss);
        findings_report(r->exam->findings, "task", &loss);
        return;
    }
    for (unsigned i = 0; i < r->count; i++)
        if (is_awaited(&r->visits[i]))
            findings_add(r->exam->findings, LEVEL_FAILURE, "task", r->visits[i].host,
                         "the task did not end in time, as on a hung file system");
}

static void visit_hosts(struct exam *exam, struct client *client, const qt_hosts *hosts)
{
    static const struct remote_task_ops ops = {.ended = on_ended, .notice = on_notice};
    struct visit_round r = {exam, client, .count = hosts->list.list_len, .began_ms = clock_ms()};

    r.visits = xcalloc(r.count, sizeof *r.visits);
    for (unsigned i = 0; i < r.count; i++) {
        struct host_visit *v = &r.visits[i];

        *v = (struct host_visit){.round = &r, .host = hosts->list.list_val[i].name};
        v->task = remote_task_create(client_remote(client), i + QT_MASTER, &ops, v);
    }
    if (exam->hosts_named)
        launch_named(&r);
    for (unsigned i = 0; i < r.count && !exam->hosts_named; i++) {
        strv_add(&exam->hosts, r.visits[i].host);
        launch(&r.visits[i]);
    }
    collect(&r);
    for (unsigned i = 0; i < r.count; i++)
        remote_task_destroy(r.visits[i].task);
    free(r.visits);
}

void doctor_check_tasks(struct exam *exam)
{
    qt_msg answer;
    struct report report;
    struct error err;
    struct client *client = client_open(exam->job, CLIENT_START, &err);

    if (!client) {
        findings_add(exam->findings, LEVEL_FAILURE, "task", NULL, "%s", err.text);
        return;
    }
    if (client_hosts(client, &answer, &report) < 0) {
        findings_report(exam->findings, "task", &report);
    } else {
        visit_hosts(exam, client, &BODY(&answer).hosts);
        wire_free_msg(&answer);
    }
    client_close(client);
}
