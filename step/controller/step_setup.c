#include "step/controller/step_setup.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/job/hostrange.h"
#include "lib/job/output_name.h"
#include "lib/net/net.h"
#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "step/controller/step.h"

enum {
    MASTER_PORT_FIRST = 20000,
    MASTER_PORTS = 12000,
    MASTER_PORT_STRIDE = 1009, /* past those of the next steps */
    MASTER_PORT_TRIES = 100,
    WAIT_NOTICE_MS = 1000,
    TAG_SLOTS = 1
};

struct step_setup {
    const struct run_options *options;
    struct job job;
    struct client *client;
    bool own_job;
    qt_msg hosts, slots; /* the leader's answers */
    struct allocation *allocation;
    struct strv lost; /* hosts */
    struct rank_request request;
    struct layout layout;
    char command[128];
    char *cwd;
    uint64_t id;
};

static int fail(const struct error *err, int status)
{
    error_print(err);
    return status;
}

static int attach(struct step_setup *r)
{
    struct error err;

    r->own_job = r->options->local_hosts || !job_from_environment(&r->job);
    if (r->own_job && !r->options->local_hosts)
        fputs("qtether: not inside a job: running on this machine\n", stderr);
    r->client = r->own_job ? client_open_local(r->options->local_hosts, &r->job, &err)
                           : client_open(&r->job, CLIENT_START, &err);
    return r->client ? 0 : fail(&err, EXIT_QTETHER);
}

static int learn_hosts(struct step_setup *r)
{
    const qt_hosts *hosts = &BODY(&r->hosts).hosts;
    struct report report;
    struct error err;
    qt_msg answer;

    if (client_hosts(r->client, &answer, &report) < 0) {
        report_print(&report);
        return EXIT_QTETHER;
    }
    r->hosts = answer;
    client_warn_of_limits(hosts);
    r->allocation = allocation_create();
    for (unsigned i = 0; i < hosts->list.list_len; i++) {
        const qt_host *host = &hosts->list.list_val[i];

        if (allocation_add(r->allocation, host->name, host->slots, &err) < 0)
            return fail(&err, EXIT_QTETHER);
        allocation_add_cpus(r->allocation, allocation_hosts(r->allocation) - 1, host->cpus);
        if (host->state == QT_HOST_GONE)
            strv_add(&r->lost, host->name);
    }
    return 0;
}

/* The leader knows a host's other names, as it does for a shim. */
static int learn_aliases(struct step_setup *r, const struct strv *names)
{
    struct resolved_host found;
    struct report report;

    for (size_t i = 0; i < names->count; i++) {
        if (allocation_find_own_name(r->allocation, names->v[i]) != HOST_NOT_GRANTED)
            continue;
        if (client_resolve(r->client, names->v[i], &found, &report) == 0) {
            allocation_add_alias(r->allocation, found.node - QT_MASTER, names->v[i]);
        } else if (report.cause != CAUSE_HOST_NOT_GRANTED) {
            report_print(&report);
            return EXIT_QTETHER;
        }
    }
    return 0;
}

/* Hosts may share a file system, where appending from two of them loses data. */
static int check_pattern(const struct step_setup *r, const char *name, const char *pattern,
                         struct error *err)
{
    unsigned hosts = 0;

    for (unsigned i = 0; i < r->request.host_count; i++)
        hosts += r->request.ranks_on[i] > 0;
    if (pattern && hosts > 1 && !output_name_has(pattern, 'r') && !output_name_has(pattern, 'h') &&
        strcmp(pattern, "/dev/null") != 0)
        return error_set(err, "%s %s: the ranks are on %u hosts, so the name needs %%r or %%h",
                         name, pattern, hosts);
    return 0;
}

static void say_step_is_smaller(const struct step_setup *r)
{
    struct buf hosts = {0};

    hostrange_compress((const char *const *)r->lost.v, r->lost.count, &hosts);
    fprintf(stderr, "qtether: the job has lost %s; the step has %u ranks on the other hosts\n",
            buf_str(&hosts), r->request.plan.ranks);
    buf_free(&hosts);
}

static int make_request(struct step_setup *r)
{
    const struct run_options *o = r->options;
    struct error err;

    if (learn_aliases(r, &o->include) || learn_aliases(r, &o->exclude))
        return EXIT_QTETHER;
    if (rank_request_make(&r->request, o, r->allocation, &r->lost, BODY(&r->hosts).hosts.rule,
                          &err) < 0)
        return fail(&err, EXIT_QTETHER);
    if (o->stdin_to >= (int)r->request.plan.ranks) {
        error_set(&err, "--stdin %d: the last rank is %u", o->stdin_to, r->request.plan.ranks - 1);
        return fail(&err, EXIT_USAGE);
    }
    if (check_pattern(r, "--output", o->output, &err) < 0 ||
        check_pattern(r, "--error", o->error, &err) < 0)
        return fail(&err, EXIT_USAGE);
    if (r->lost.count && !o->ranks && !o->hosts && !o->include.count)
        say_step_is_smaller(r);
    return 0;
}

/* Returns 0 with SLOTS or FAILED in ANSWER, or -1 if the connection is lost. */
static int await_slots(struct client *c, qt_msg *answer)
{
    uint64_t notice_at = clock_ms() + WAIT_NOTICE_MS;

    for (;;) {
        int got = client_wait(c, answer, notice_at == NEVER ? -1 : WAIT_NOTICE_MS);

        if (got < 0)
            return -1;
        if (got && answer->tag == TAG_SLOTS &&
            (answer->body.type == QT_SLOTS || answer->body.type == QT_FAILED))
            return 0;
        if (got)
            wire_free_msg(answer);
        if (clock_ms() >= notice_at) {
            fputs("qtether: waiting for slots that other steps hold; --overlap would share them\n",
                  stderr);
            notice_at = NEVER;
        }
    }
}

static int announce_step(struct step_setup *r, struct error *err)
{
    const struct rank_request *request = &r->request;
    bool overlaps = r->options->overlap;
    qt_msg msg = {.node = QT_LEADER, .tag = TAG_SLOTS, .body.type = QT_TAKE_SLOTS};
    char *command = r->command;
    size_t len = 0;

    for (char **word = r->options->programs[0].argv.v; *word && len < sizeof r->command; word++)
        len +=
            (size_t)snprintf(command + len, sizeof r->command - len, "%s%s", len ? " " : "", *word);
    BODY(&msg).take = (qt_take_slots){
        .rule = request->plan.rule,
        .ranks = request->plan.ranks,
        .hosts = request->plan.hosts,
        .slots_each = request->plan.slots_each,
        .limits = {request->host_count, overlaps ? request->ranks_on : request->limits},
        .overlaps = overlaps,
        .command = command,
    };
    return client_send(r->client, &msg, err);
}

static int take_slots(struct step_setup *r)
{
    struct report report;
    struct error err;
    qt_msg msg;

    if (announce_step(r, &err) < 0)
        return fail(&err, EXIT_QTETHER);
    if (await_slots(r->client, &msg) < 0) {
        client_loss(r->client, &report);
    } else if ((r->slots = msg).body.type == QT_FAILED) {
        wire_to_report(&BODY(&msg).report, &report);
    } else {
        memcpy(r->request.ranks_on, BODY(&msg).slots.ranks.ranks_val,
               r->request.host_count * sizeof *r->request.ranks_on);
        return 0;
    }
    report.task = TASK_NOT_STARTED;
    report_print(&report);
    return EXIT_QTETHER;
}

/* To ask another host would cost every step a round trip. Its port is therefore only unlikely to be
 * taken: it lies below those that the kernel hands out, and differs from step to step. */
static unsigned choose_master_port(const struct step_setup *r)
{
    uint64_t place = text_hash(r->job.id) % MASTER_PORTS + BODY(&r->slots).slots.step;
    unsigned port = 0;

    for (unsigned tries = 0; tries < MASTER_PORT_TRIES; tries++, place += MASTER_PORT_STRIDE) {
        port = MASTER_PORT_FIRST + (unsigned)(place % MASTER_PORTS);

        int fd = net_listen_on_loopback(AF_INET, port);
        bool is_taken = fd < 0 && errno == EADDRINUSE;

        io_close(&fd);
        if (!is_taken)
            break;
    }
    return port;
}

static int run_step(struct step_setup *r)
{
    struct step_spec spec = {
        .client = r->client,
        .job = &r->job,
        .options = r->options,
        .layout = &r->layout,
        .hosts = &BODY(&r->hosts).hosts,
        .id = r->id,
        .cwd = r->cwd,
        .master_port = choose_master_port(r),
        .command = r->command,
        .number = BODY(&r->slots).slots.step,
        .mark = r->options->timeout_ms ? lineage_new_mark() : 0,
        .caller = wire_from_caller(),
    };

    return step_run(&spec);
}

/* By $PWD, which other hosts are likelier to have. WANTED may be NULL, and need not exist here. */
static char *find_directory(const char *wanted)
{
    if (wanted && *wanted == '/')
        return xstrdup(wanted);

    char *own = get_current_dir_name();
    if (!own || !wanted)
        return own;

    char *below = xasprintf("%s/%s", own, wanted);
    free(own);
    return below;
}

/* Before the step has slots, since from then on the job's log expects its end. */
static int identify(struct step_setup *r)
{
    struct error err;

    r->cwd = find_directory(r->options->directory);
    if (!r->cwd)
        error_sys(&err, errno, "find the current directory");
    else if (getrandom(&r->id, sizeof r->id, 0) < 0)
        error_sys(&err, errno, "get random bytes");
    else
        return 0;
    return fail(&err, EXIT_QTETHER);
}

static int lay_out(struct step_setup *r)
{
    int status = attach(r);

    if (!status)
        status = learn_hosts(r);
    if (!status)
        status = make_request(r);
    if (!status && !r->options->dry_run)
        status = identify(r) ?: take_slots(r);
    if (!status)
        layout_make(&r->layout, r->options, r->allocation, &r->request,
                    BODY(&r->slots).slots.numbers.numbers_val);
    return status;
}

int step_setup_and_run(const struct run_options *o,
                       int (*show)(const struct layout *l, const struct run_options *o))
{
    struct step_setup r = {.options = o};
    struct error err;
    int status = lay_out(&r);

    if (!status)
        status = o->dry_run ? show(&r.layout, o) : run_step(&r);
    if (!r.client || !r.own_job)
        client_close(r.client);
    else if (client_end_job(r.client, &err) < 0)
        status = fail(&err, status ? status : EXIT_QTETHER);
    free(r.cwd);
    layout_free(&r.layout);
    rank_request_free(&r.request);
    strv_free(&r.lost);
    allocation_destroy(r.allocation);
    wire_free_msg(&r.hosts);
    wire_free_msg(&r.slots);
    return status;
}
