#include "step/controller/step_setup.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "guest/guest.h"
#include "lib/job/hostrange.h"
#include "lib/job/output_name.h"
#include "lib/net/meeting_port.h"
#include "lib/util/descendants.h"
#include "lib/util/text.h"
#include "step/controller/job_claim.h"
#include "step/controller/job_devices.h"
#include "step/controller/rank_resources.h"
#include "step/controller/step.h"
#include "step/controller/x11_carrier.h"

struct step_setup {
    const struct run_options *options;
    struct run_options sharing; /* those, once the step has to share slots */
    struct job job;
    struct client *client;
    bool own_job;
    qt_msg hosts, slots; /* the leader's answers */
    struct allocation *allocation;
    struct strv lost;                                /* hosts */
    struct strv devices, displays, script_variables; /* for the grant */
    struct enclosing_rank inside;
    struct rank_room room;
    struct x11_display display;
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

    if (r->options->x11 && x11_display_open(&r->display, &err) < 0)
        return fail(&err, EXIT_QTETHER);
    if (r->options->job) {
        r->client = guest_open(r->options->job, &r->job, &err);
        return r->client ? 0 : fail(&err, EXIT_QTETHER);
    }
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

    if ((r->options->claim &&
         job_claim_make(r->client, r->options->claim, &r->script_variables, &report) < 0) ||
        client_hosts(r->client, &answer, &report) < 0) {
        report_print(&report);
        return EXIT_QTETHER;
    }
    r->hosts = answer;
    if (!r->options->reserved.number) /* the gateway has, once for all its tasks */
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

/* Hosts may share a file system, where appending from two of them loses data. So a step with one
 * file stays on one host, also if other steps have left it free slots on several. */
static int check_pattern(struct step_setup *r, const char *name, const char *pattern,
                         struct error *err)
{
    unsigned hosts = 0;

    for (unsigned i = 0; i < r->request.host_count; i++)
        hosts += r->request.ranks_on[i] > 0;
    if (!pattern || output_name_has(pattern, 'r') || output_name_has(pattern, 'h') ||
        !strcmp(pattern, "/dev/null"))
        return 0;
    if (hosts > 1)
        return error_set(err, "%s %s: the ranks are on %u hosts, so the name needs %%r or %%h",
                         name, pattern, hosts);
    r->request.plan.hosts = 1;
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
    if (o->gpus_per_task &&
        job_devices_learn(r->client, &BODY(&r->hosts).hosts, &r->devices, &err) < 0)
        return fail(&err, EXIT_QTETHER);
    if (!o->overlap)
        r->inside = rank_resources_enclosing(&r->job);

    r->room = (struct rank_room){r->allocation,
                                 &r->lost,
                                 BODY(&r->hosts).hosts.rule,
                                 &r->devices,
                                 r->inside.place.node - 1,
                                 r->inside.slots,
                                 r->inside.devices};
    if (rank_request_make(&r->request, o, &r->room, &err) < 0)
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

static qt_take_slots describe_need(struct step_setup *r)
{
    const struct run_options *o = r->options;
    char *command = r->command;
    size_t len = 0;

    for (char **word = o->programs[0].argv.v + (o->claim ? CLAIM_WRAP_WORDS : 0);
         *word && len < sizeof r->command; word++)
        len +=
            (size_t)snprintf(command + len, sizeof r->command - len, "%s%s", len ? " " : "", *word);

    qt_take_slots take = rank_request_to_wire(&r->request, o, command);
    take.parent = r->inside.place;
    take.adopts = o->reserved.number;
    return take;
}

static int ask_for_slots(struct step_setup *r, qt_msg *answer, struct report *report)
{
    const char *waiting =
        r->options->gpus_per_task
            ? "waiting for slots or GPUs that other steps hold; --overlap would share them"
            : "waiting for slots that other steps hold; --overlap would share them";

    return client_ask_leader(r->client, (qt_body){QT_TAKE_SLOTS, {.take = describe_need(r)}},
                             QT_SLOTS, r->options->reserved.number ? NULL : waiting, answer,
                             report);
}

static int take_slots(struct step_setup *r)
{
    struct report report;
    qt_msg answer;
    int result = ask_for_slots(r, &answer, &report);

    if (result < 0 && report.cause == CAUSE_LIMIT_REACHED && r->inside.place.step &&
        r->options->oversubscribe) {
        r->sharing = *r->options;
        r->sharing.shares_slots = true;
        r->options = &r->sharing;
        result = ask_for_slots(r, &answer, &report);
    }
    if (result < 0) {
        report.task = TASK_NOT_STARTED;
        report_print(&report);
        return EXIT_QTETHER;
    }
    r->slots = answer;
    memcpy(r->request.ranks_on, BODY(&answer).slots.ranks.ranks_val,
           r->request.host_count * sizeof *r->request.ranks_on);
    return 0;
}

/* To ask a host that is not linked would keep the others from linking meanwhile. A step that is not
 * known to need a port does without that, and has one that is only unlikely to be taken. */
static unsigned choose_master_port(const struct step_setup *r)
{
    const struct layout *l = &r->layout;
    uint64_t place = text_hash(r->job.id) / 2 + BODY(&r->slots).slots.step;
    qt_msg request = {.node = l->hosts[l->ranks[0].host].node,
                      .body = {QT_FIND_PORT, {.count = place}}};
    bool is_here =
        !client_is_guest(r->client) && request.node == remote_self(client_remote(r->client));
    bool is_up = BODY(&r->hosts).hosts.list.list_val[request.node - 1].state == QT_HOST_UP;
    struct report ignored;
    qt_msg answer;

    if (!is_here && (r->options->torch || (is_up && l->size > 1)) &&
        client_ask(r->client, &request, QT_COUNT, &answer, &ignored) == 0)
        return (unsigned)BODY(&answer).count;
    return meeting_port_find(place);
}

/* The step has its slots, so the job's log expects its end. */
static int fail_before_start(const struct step_setup *r, const struct error *err)
{
    json_t *event = json_event("step-end");

    json_put_count(event, "step", BODY(&r->slots).slots.step);
    json_put_text(event, "command", r->command);
    json_put_count(event, "status", EXIT_QTETHER);
    json_put_text(event, "failure", err->text);

    char *text = xcheck(json_dumps(event, JSON_COMPACT));
    client_log(r->client, text);
    client_await_log(r->client, BODY(&r->hosts).hosts.job.ends_abruptly);
    free(text);
    json_decref(event);
    return fail(err, EXIT_QTETHER);
}

static int run_step(struct step_setup *r)
{
    const qt_slots *slots = &BODY(&r->slots).slots;
    struct step_grant grant = {
        .slots = slots,
        .room = &r->room,
        .inside = r->inside,
        .displays = &r->displays,
        .script_variables = &r->script_variables,
    };
    struct step_spec spec = {
        .client = r->client,
        .job = &r->job,
        .options = r->options,
        .layout = &r->layout,
        .hosts = &BODY(&r->hosts).hosts,
        .grant = &grant,
        .id = r->id,
        .cwd = r->cwd,
        .master_port = choose_master_port(r),
        .command = r->command,
        .number = slots->step,
        .mark = r->options->timeout_ms ? lineage_new_mark() : r->options->reserved.mark,
        .caller = client_is_guest(r->client) ? (qt_caller){0} : wire_from_caller(),
    };
    const char *why_unbound = rank_resources_why_unbound(&spec);
    struct x11_carrier carrier = {0};
    struct error err;

    if (why_unbound)
        fprintf(stderr, "qtether: --bind slots cannot bind, since %s\n", why_unbound);

    int status =
        r->options->x11 && x11_carrier_start(&carrier, &spec, &r->display, &r->displays, &err) < 0
            ? fail_before_start(r, &err)
            : step_run(&spec);
    x11_carrier_stop(&carrier);
    return status;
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
        layout_make(&r->layout, r->options, r->allocation, &r->request);
    r->layout.oversubscribed |= r->options == &r->sharing;
    return status;
}

int step_setup_and_run(const struct run_options *o,
                       int (*show)(const struct layout *l, const struct run_options *o))
{
    struct step_setup r = {.options = o, .display.fd = -1};
    struct error err;
    int status = lay_out(&r);

    if (!status)
        status = o->dry_run ? show(&r.layout, o) : run_step(&r);
    if (r.client && o->claim)
        job_claim_release(r.client, o->claim, status);
    if (!r.client || !r.own_job)
        client_close(r.client);
    else if (client_end_job(r.client, &err) < 0)
        status = fail(&err, status ? status : EXIT_QTETHER);
    free(r.cwd);
    layout_free(&r.layout);
    rank_request_free(&r.request);
    x11_display_close(&r.display);
    strv_free(&r.lost);
    strv_free(&r.devices);
    strv_free(&r.displays);
    strv_free(&r.script_variables);
    allocation_destroy(r.allocation);
    wire_free_msg(&r.hosts);
    wire_free_msg(&r.slots);
    return status;
}
