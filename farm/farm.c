#include "farm/farm.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/control/control_server.h"
#include "farm/control/detach.h"
#include "farm/controller/console.h"
#include "farm/controller/job_room.h"
#include "farm/controller/progress.h"
#include "farm/controller/task_supply.h"
#include "farm/stall.h"
#include "lib/util/io.h"

enum {
    TICK_MS = 200,
    BACKLOG_MAX = 8 << 20,
    STUCK_MS = 5000,    /* no task starts while the record writer has been stuck for this long */
    STOPPING_MS = 5000, /* for tasks to end after a signal */
    CLOSING_MS = 120000,
    HURRY_MS = 3000, /* after a signal, for a reader that rests */
};

/* A farm goes down this list. */
enum farm_phase {
    RUNNING,
    HALTING,  /* no task starts, and those that run may end */
    CLOSING,  /* its jobs let go */
    DRAINING, /* its output and records */
};

struct farm {
    struct farm_setup *setup;
    struct farm_core core;
    const struct task_source_state *source;
    struct farm_job *farm_job; /* in a job */
    struct blocks *blocks;     /* otherwise */
    struct progress progress;
    struct stall stall;
    struct job_room room;           /* in a job */
    struct control_server *control; /* if it has a journal */

    enum farm_phase phase;
    uint64_t phase_ends_at;
    int status; /* for what is not a task's failure */
    int signals;
    bool is_under_way; /* its tasks can start */
    bool input_recorded, input_failure_told, record_writer_failure_told, summarized;
};

static void enter(struct farm *f, enum farm_phase phase, uint64_t limit_ms)
{
    f->phase = phase;
    f->phase_ends_at = limit_ms == NEVER ? NEVER : loop_now(f->core.loop) + limit_ms;
    timer_soon(f->core.tick);
}

static void tell_farm_jobs(struct farm *f, qt_farm_msg_type type)
{
    struct farm_job *j;

    LIST_FOREACH (j, &f->core.farm_jobs, entry)
        farm_job_tell(j, type);
}

/* STATUS is 0 to leave it to the tasks. */
static void halt(struct farm *f, int status)
{
    f->status = f->status ? f->status : status;
    if (f->phase != RUNNING)
        return;
    enter(f, HALTING, NEVER);
    tell_farm_jobs(f, QT_RECALL);
}

static void stop(struct farm *f, int status)
{
    halt(f, status);
    if (f->phase == HALTING && f->phase_ends_at == NEVER) {
        enter(f, HALTING, STOPPING_MS);
        tell_farm_jobs(f, QT_STOP);
    }
}

static void on_signal(void *arg, int sig)
{
    struct farm *f = arg;

    if (sig == SIGUSR1 || sig == SIGUSR2) /* a scheduler's warning */
        return;
    if (f->signals++ && sig == SIGINT)
        f->phase_ends_at = 0;
    else if (f->signals == 1 && f->phase <= HALTING)
        recorder_note(f->core.recorder, "%s: ending the tasks%s", strsignal(sig),
                      f->blocks ? " and removing the blocks" : "");
    if (f->phase <= HALTING)
        f->status = EXIT_SIGNAL_BASE + sig;
    stop(f, EXIT_SIGNAL_BASE + sig);
    timer_soon(f->core.tick);
}

static void on_drain_call(void *arg)
{
    struct farm *f = arg;

    if (f->phase == RUNNING)
        recorder_note(f->core.recorder, "draining: no more tasks are started");
    halt(f, 0);
}

static void on_stop_call(void *arg)
{
    on_signal(arg, SIGTERM);
}

static bool is_ending(void *arg)
{
    return ((struct farm *)arg)->phase != RUNNING;
}

static void take_calls(struct farm *f)
{
    static const struct control_server_ops ops = {on_drain_call, on_stop_call, is_ending};

    if (f->setup->resume.file)
        f->control = control_server_open(&f->core, fileno(f->setup->resume.file), &ops, f);
}

static void catch_signals(struct farm *f)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2};

    for (size_t i = 0; i < COUNT_OF(caught); i++)
        loop_on_signal(f->core.loop, caught[i], on_signal, f);
    loop_on_hangup(f->core.loop, on_signal, f);
}

/* The tasks before a bad line in a pipe still run. */
static void check_input(struct farm *f)
{
    struct task_register *reg = task_table_register(f->core.tasks);

    if (f->source->counted && !f->input_recorded) {
        recorder_input(f->core.recorder, reg, f->source->digest);
        if (!reg->count && f->core.options->taskfile)
            recorder_note(f->core.recorder, "%s has no task%s", f->source->name,
                          f->source->lines ? ", only comments and blank lines" : ": it is empty");
    }
    f->input_recorded = f->source->counted;
    if (f->phase <= HALTING)
        recorder_list(f->core.recorder, reg);
    if (f->source->failure && !f->input_failure_told) {
        recorder_note(f->core.recorder, "%s", f->source->failure->text);
        f->status = f->status ? f->status : EXIT_QTETHER;
        f->input_failure_told = true;
    }
}

static void check_record_writer(struct farm *f)
{
    struct record_writer *record_writer = recorder_record_writer(f->core.recorder);
    const struct error *failure = record_writer_failure(record_writer);
    bool crowded = record_writer_backlog(record_writer) > BACKLOG_MAX && f->phase <= HALTING;
    struct farm_job *j;

    if (crowded != f->core.paused)
        LIST_FOREACH (j, &f->core.farm_jobs, entry)
            resumable_pause(j->resumable, crowded);
    f->core.paused = crowded;
    if (!failure || f->record_writer_failure_told)
        return;
    f->record_writer_failure_told = true;
    if (failure->errnum == EPIPE) {
        stop(f, EXIT_SIGNAL_BASE + SIGPIPE);
        return;
    }
    recorder_note(f->core.recorder, "%s%s", failure->text,
                  f->phase == RUNNING ? "; no more tasks are started" : "");
    halt(f, EXIT_QTETHER);
}

static void check_failures(struct farm *f)
{
    const struct task_counts *t = retry_policy_counts(f->core.retry_policy);
    uint64_t failed = t->ended[OUTCOME_FAILED] + t->ended[OUTCOME_TIMED_OUT];
    unsigned most = f->core.options->halt;

    if (!most || failed < most || f->phase != RUNNING)
        return;
    recorder_note(f->core.recorder, "--halt %u is reached: no more tasks are started", most);
    halt(f, 0);
}

static void check_own_job(struct farm *f)
{
    bool lost = f->farm_job->failed || f->farm_job->broken_at != NEVER;

    if (lost && f->phase <= HALTING) {
        if (f->farm_job->introduced && !f->farm_job->failed) /* otherwise it has said why */
            recorder_note(f->core.recorder, "the farm's gateway is gone: %s",
                          f->farm_job->why_broken);
        halt(f, EXIT_QTETHER);
    }
    if (lost) {
        farm_job_free(f->farm_job);
        f->room.job = f->farm_job = NULL;
    }
}

static void check_hosts(struct farm *f)
{
    const struct error *failure = f->blocks ? blocks_failure(f->blocks) : NULL;
    struct farm_load load = dispatch_load(f->core.dispatch);

    if (failure)
        recorder_note(f->core.recorder, "%s", failure->text);
    else if (f->farm_job && f->farm_job->introduced && load.waiting && !load.out && !load.viable)
        recorder_note(f->core.recorder, "no host is left to run tasks on");
    else
        return;
    halt(f, EXIT_QTETHER);
}

/* In a job, no task starts until all are known to fit. */
static bool check_room(struct farm *f, bool all)
{
    struct farm_job *j;
    struct error err;

    f->core.needs_gpus = task_table_counts(f->core.tasks).needs_gpus;
    for (j = LIST_FIRST(&f->core.farm_jobs); j && f->core.needs_gpus; j = LIST_NEXT(j, entry))
        farm_job_ask_for_gpus(j);

    int verdict = f->farm_job ? job_room_check(&f->room, f->farm_job, all, &err) : 1;
    if (verdict < 0) {
        recorder_note(f->core.recorder, "%s", err.text);
        halt(f, EXIT_QTETHER);
    }
    f->is_under_way |= verdict > 0 && (f->farm_job || f->blocks);
    return verdict > 0;
}

static void assign(struct farm *f, bool all)
{
    if (!recorder_has_voided(f->core.recorder, task_table_register(f->core.tasks)) ||
        f->core.paused ||
        record_writer_stuck_on(recorder_record_writer(f->core.recorder), STUCK_MS) ||
        !check_room(f, all))
        return;
    task_supply_place(&f->core);
    dispatch_assign(f->core.dispatch, all, loop_now(f->core.loop));
    if (!task_supply_has_more(&f->core) && (!f->core.options->keep_open || f->source->failure))
        halt(f, 0);
}

static int final_status(const struct farm *f)
{
    int status = f->status ? f->status : retry_policy_counts(f->core.retry_policy)->status;

    return status || !task_supply_has_more(&f->core) ? status : EXIT_FAILURE;
}

static void log_event(void *arg, json_t *event)
{
    struct farm *f = arg;
    char *text = xcheck(json_dumps(event, JSON_COMPACT));

    if (f->farm_job)
        resumable_send(f->farm_job->resumable,
                       &(qt_farm_msg){.content = {QT_FOR_LOG, {.event = text}}});
    free(text);
    json_decref(event);
}

static void log_end(struct farm *f)
{
    json_t *event = json_event("farm-end");
    struct buf text = {0};

    buf_printf(&text, "the farm of %.500s: ", f->source->name);
    progress_summarize(&f->progress, 0, &text);
    json_put_count(event, "status", (uint64_t)final_status(f));
    json_put_text(event, final_status(f) ? "failure" : "summary", buf_str(&text));
    log_event(f, event);
    buf_free(&text);
}

static void start_closing(struct farm *f)
{
    enter(f, CLOSING, CLOSING_MS);
    check_record_writer(f);
    log_end(f);
    if (f->blocks)
        blocks_close(f->blocks);
    else if (f->farm_job)
        resumable_leave(f->farm_job->resumable);
}

static void let_go(struct farm *f)
{
    farm_job_free(f->farm_job);
    blocks_free(f->blocks);
    f->room.job = f->farm_job = NULL;
    f->blocks = f->stall.blocks = NULL;
    enter(f, DRAINING, NEVER);
    record_writer_end_order(recorder_record_writer(f->core.recorder));
}

static void drain(struct farm *f, bool late)
{
    struct record_writer *record_writer = recorder_record_writer(f->core.recorder);
    const char *stuck_on =
        f->signals ? record_writer_stuck_on(record_writer, late ? 0 : HURRY_MS) : NULL;

    if (stuck_on) {
        recorder_note(f->core.recorder, "gave up writing to %s", stuck_on);
        f->status = f->status ? f->status : EXIT_QTETHER;
    } else if (record_writer_backlog(record_writer)) {
        return;
    }
    if (!f->summarized) {
        recorder_flush_reports(f->core.recorder);
        if (final_status(f) != EXIT_SIGNAL_BASE + SIGPIPE || !record_writer_failure(record_writer))
            progress_finish(&f->progress, final_status(f));
        control_server_fall_silent(f->control);
        recorder_end(f->core.recorder, final_status(f));
    }
    if (f->summarized || stuck_on)
        loop_stop(f->core.loop);
    f->summarized = true;
}

static void tend_calls(struct farm *f)
{
    if (f->blocks || (f->farm_job && f->farm_job->introduced))
        control_server_announce(f->control);
    control_server_tend(f->control);
    if (f->is_under_way && control_server_is_announced(f->control))
        detach_release();
}

static void step(struct farm *f, bool all)
{
    check_input(f);
    if (!f->summarized)
        task_supply_drop(&f->core);
    check_record_writer(f);
    check_failures(f);
    if (f->farm_job)
        check_own_job(f);
    if (f->phase == RUNNING)
        assign(f, all);
    tend_calls(f);
    if (f->phase == HALTING &&
        (!dispatch_out(f->core.dispatch) || loop_now(f->core.loop) >= f->phase_ends_at))
        start_closing(f);

    bool late = loop_now(f->core.loop) >= f->phase_ends_at;
    if (f->phase == CLOSING && (late || (f->blocks ? blocks_closed(f->blocks) : !f->farm_job)))
        let_go(f);
    if (f->phase == DRAINING)
        drain(f, late);
}

static void advance(void *arg)
{
    step(arg, false);
}

static void tick(void *arg)
{
    struct farm *f = arg;

    timer_in(f->core.tick, TICK_MS);
    step(f, true);
    if (f->blocks)
        blocks_tend(f->blocks, f->phase == RUNNING);
    if (f->phase == RUNNING)
        check_hosts(f);
    if (f->phase <= HALTING)
        progress_tick(&f->progress);
    if (f->phase != CLOSING && !f->summarized)
        stall_tick(&f->stall);
}

static void wake(void *arg)
{
    timer_soon(((struct farm *)arg)->core.advance);
}

static void on_revoked(void *arg, uint64_t id)
{
    struct farm *f = arg;

    retry_policy_revoke(f->core.retry_policy);
    task_register_set(task_table_register(f->core.tasks), id, OUTCOME_FAILED);
}

static void on_concluded(void *arg, uint64_t id, enum task_outcome outcome)
{
    task_table_ended(((struct farm *)arg)->core.tasks, id, outcome);
    wake(arg);
}

static void on_added(void *arg, uint64_t id, const json_t *task)
{
    check_input(arg);
    recorder_added(((struct farm *)arg)->core.recorder, id, task);
}

static void assemble(struct farm *f, struct loop *loop, const struct buf *environment)
{
    static const struct recorder_ops recorder_ops = {wake, on_revoked, log_event, on_concluded};
    static const struct task_table_ops table_ops = {wake, on_added};
    struct farm_setup *setup = f->setup;
    const struct farm_options *o = setup->options;
    struct farm_core *core = &f->core;

    *core = (struct farm_core){
        .options = o, .settings = setup->settings, .loop = loop, .tasks = setup->tasks};
    core->brief = (qt_brief){wire_words(environment),
                             setup->cwd,
                             io_umask(),
                             o->shell ? (char *)o->shell : "",
                             o->slots_each,
                             o->timeout,
                             o->min_free,
                             o->journal != NULL,
                             o->resume};
    core->advance = timer_new(core->loop, advance, f);
    core->tick = timer_new(core->loop, tick, f);
    core->recorder = recorder_new(core->loop, o, &setup->resume, setup->joblog, &recorder_ops, f);
    core->retry_policy = retry_policy_new(o, &recorder_retry_policy_ops, core->recorder);
    core->dispatch = dispatch_new(o, core->retry_policy, &task_supply_dispatch_ops, core);
    f->source = task_source_state(task_table_source(core->tasks));
    f->progress = (struct progress){.core = core, .source = f->source};
    f->stall = (struct stall){.core = core};
    task_table_start(core->tasks, core->loop, &table_ops, f);
    enter(f, RUNNING, NEVER);
}

static void find_hosts(struct farm *f)
{
    struct error err;

    if (f->setup->gateway >= 0) {
        f->farm_job = farm_job_new(&f->core, NEVER);
        farm_job_attach_socket(f->farm_job, f->setup->gateway);
        f->setup->gateway = -1;
    } else if (f->setup->submits) {
        f->blocks = f->stall.blocks = blocks_new(
            &f->core, &f->setup->wish, f->setup->request.system ? &f->setup->request : NULL, &err);
        if (!f->blocks) {
            recorder_note(f->core.recorder, "listen for blocks: %s", err.text);
            halt(f, EXIT_QTETHER);
        }
    }
}

int farm_run(struct farm_setup *setup)
{
    struct farm f = {.setup = setup};
    struct buf environment = {0};
    struct loop *loop = loop_new();
    int status = EXIT_QTETHER;

    strv_pack(environ, &environment);
    assemble(&f, loop, &environment);
    if (record_writer_reserve_thread(recorder_record_writer(f.core.recorder)) && console_open()) {
        progress_start(&f.progress);
        find_hosts(&f);
        take_calls(&f);
        catch_signals(&f); /* only now, so that they end a wait on the home directory */
        loop_run(loop);
        status = final_status(&f);
    } else {
        fprintf(stderr, "qtether: %s: no thread could be started to read and write for the farm\n",
                cause_name(CAUSE_LIMIT_REACHED));
    }
    control_server_close(f.control);
    dispatch_free(f.core.dispatch);
    retry_policy_free(f.core.retry_policy);
    recorder_free(f.core.recorder);
    task_table_free(setup->tasks);
    setup->tasks = NULL;
    timer_free(f.core.advance);
    timer_free(f.core.tick);
    loop_free(f.core.loop);
    console_close(clock_ms() + (f.signals ? HURRY_MS : CLOSING_MS));
    buf_free(&environment);
    return status;
}
