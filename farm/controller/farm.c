#include "farm/controller/farm.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/controller/console.h"
#include "farm/controller/progress.h"
#include "farm/controller/stall.h"
#include "lib/util/io.h"

enum {
    TICK_MS = 200,
    BACKLOG_MAX = 8 << 20,
    STUCK_MS = 5000,    /* no task starts while the scribe has been stuck for this long */
    STOPPING_MS = 5000, /* for tasks to end after a signal */
    CLOSING_MS = 120000,
    HURRY_MS = 3000, /* after a signal, for a reader that rests */
};

/* A farm goes down this list. */
enum phase {
    RUNNING,
    HALTING,  /* no task starts, and those that run may end */
    CLOSING,  /* its jobs let go */
    DRAINING, /* its output and records */
};

struct farm {
    const struct farm_spec *spec;
    struct yard yard;
    const struct source_state *source;
    struct depot *depot;   /* in a job */
    struct blocks *blocks; /* otherwise */
    struct progress progress;
    struct stall stall;

    enum phase phase;
    uint64_t phase_ends_at;
    int status; /* for what is not a task's failure */
    int signals;
    bool input_recorded, input_failure_told, scribe_failure_told, summarized;
};

static void enter(struct farm *f, enum phase phase, uint64_t limit_ms)
{
    f->phase = phase;
    f->phase_ends_at = limit_ms == NEVER ? NEVER : loop_now(f->yard.loop) + limit_ms;
    timer_soon(f->yard.tick);
}

static void tell_depots(struct farm *f, qt_slip_type type)
{
    struct depot *s;

    LIST_FOREACH (s, &f->yard.depots, entry)
        depot_tell(s, type);
}

/* STATUS is 0 to leave it to the tasks. */
static void halt(struct farm *f, int status)
{
    f->status = f->status ? f->status : status;
    if (f->phase != RUNNING)
        return;
    enter(f, HALTING, NEVER);
    tell_depots(f, QT_RECALL);
}

static void stop(struct farm *f, int status)
{
    halt(f, status);
    if (f->phase == HALTING && f->phase_ends_at == NEVER) {
        enter(f, HALTING, STOPPING_MS);
        tell_depots(f, QT_STOP);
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
        ledger_note(f->yard.ledger, "%s: ending the tasks%s", strsignal(sig),
                    f->blocks ? " and removing the blocks" : "");
    if (f->phase <= HALTING)
        f->status = EXIT_SIGNAL_BASE + sig;
    stop(f, EXIT_SIGNAL_BASE + sig);
    timer_soon(f->yard.tick);
}

static void catch_signals(struct farm *f)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2};

    for (size_t i = 0; i < COUNT_OF(caught); i++)
        loop_on_signal(f->yard.loop, caught[i], on_signal, f);
    loop_on_hangup(f->yard.loop, on_signal, f);
}

/* The tasks before a bad line in a pipe still run. */
static void check_input(struct farm *f)
{
    if (f->source->counted && !f->input_recorded) {
        ledger_input(f->yard.ledger, f->source->tasks, f->source->digest);
        if (!f->source->tasks)
            ledger_note(f->yard.ledger, "%s has no task%s", f->source->name,
                        f->source->lines ? ", only comments and blank lines" : ": it is empty");
    }
    f->input_recorded = f->source->counted;
    if (f->source->failure && !f->input_failure_told) {
        ledger_note(f->yard.ledger, "%s", f->source->failure->text);
        f->status = f->status ? f->status : EXIT_QTETHER;
        f->input_failure_told = true;
    }
}

static void check_scribe(struct farm *f)
{
    struct scribe *scribe = ledger_scribe(f->yard.ledger);
    const struct error *failure = scribe_failure(scribe);
    bool crowded = scribe_backlog(scribe) > BACKLOG_MAX && f->phase <= HALTING;
    struct depot *s;

    if (crowded != f->yard.paused)
        LIST_FOREACH (s, &f->yard.depots, entry)
            tether_pause(s->tether, crowded);
    f->yard.paused = crowded;
    if (!failure || f->scribe_failure_told)
        return;
    f->scribe_failure_told = true;
    if (failure->errnum == EPIPE) {
        stop(f, EXIT_SIGNAL_BASE + SIGPIPE);
        return;
    }
    ledger_note(f->yard.ledger, "%s%s", failure->text,
                f->phase == RUNNING ? "; no more tasks are started" : "");
    halt(f, EXIT_QTETHER);
}

static void check_failures(struct farm *f)
{
    const struct tally *t = conduct_tally(f->yard.conduct);
    uint64_t failed = t->ended[OUTCOME_FAILED] + t->ended[OUTCOME_TIMED_OUT];
    unsigned most = f->yard.options->halt;

    if (!most || failed < most || f->phase != RUNNING)
        return;
    ledger_note(f->yard.ledger, "--halt %u is reached: no more tasks are started", most);
    halt(f, 0);
}

static void check_own_job(struct farm *f)
{
    bool lost = f->depot->failed || f->depot->broken_at != NEVER;

    if (lost && f->phase <= HALTING) {
        if (f->depot->introduced && !f->depot->failed) /* otherwise it has said why */
            ledger_note(f->yard.ledger, "the farm's foreman is gone: %s", f->depot->why_broken);
        halt(f, EXIT_QTETHER);
    }
    if (lost) {
        depot_free(f->depot);
        f->depot = NULL;
    }
}

static void check_hosts(struct farm *f)
{
    const struct error *failure = f->blocks ? blocks_failure(f->blocks) : NULL;
    struct load load = dispatch_load(f->yard.dispatch);

    if (failure)
        ledger_note(f->yard.ledger, "%s", failure->text);
    else if (f->depot && f->depot->introduced && load.waiting && !load.out && !load.hopes)
        ledger_note(f->yard.ledger, "no host is left to run tasks on");
    else
        return;
    halt(f, EXIT_QTETHER);
}

static void assign(struct farm *f, bool all)
{
    uint64_t now = loop_now(f->yard.loop);
    bool input_over = f->source->counted || f->source->failure;

    if (f->yard.paused || scribe_stuck_on(ledger_scribe(f->yard.ledger), STUCK_MS))
        return;
    dispatch_assign(f->yard.dispatch, all, now);
    if (input_over && dispatch_is_empty(f->yard.dispatch))
        halt(f, 0);
}

static void start_closing(struct farm *f)
{
    enter(f, CLOSING, CLOSING_MS);
    check_scribe(f);
    if (f->blocks)
        blocks_close(f->blocks);
    else if (f->depot)
        tether_leave(f->depot->tether);
}

static int final_status(const struct farm *f)
{
    return f->status ? f->status : conduct_tally(f->yard.conduct)->status;
}

static void let_go(struct farm *f)
{
    depot_free(f->depot);
    blocks_free(f->blocks);
    f->depot = NULL;
    f->blocks = f->stall.blocks = NULL;
    enter(f, DRAINING, NEVER);
}

static void drain(struct farm *f, bool late)
{
    struct scribe *scribe = ledger_scribe(f->yard.ledger);
    const char *stuck_on = f->signals ? scribe_stuck_on(scribe, late ? 0 : HURRY_MS) : NULL;

    if (stuck_on) {
        ledger_note(f->yard.ledger, "gave up writing to %s", stuck_on);
        f->status = f->status ? f->status : EXIT_QTETHER;
    } else if (scribe_backlog(scribe)) {
        return;
    }
    if (!f->summarized) {
        ledger_flush_reports(f->yard.ledger);
        if (final_status(f) != EXIT_SIGNAL_BASE + SIGPIPE || !scribe_failure(scribe))
            progress_finish(&f->progress, final_status(f));
        ledger_end(f->yard.ledger, final_status(f));
    }
    if (f->summarized || stuck_on)
        loop_stop(f->yard.loop);
    f->summarized = true;
}

static void step(struct farm *f, bool all)
{
    check_input(f);
    check_scribe(f);
    check_failures(f);
    if (f->depot)
        check_own_job(f);
    if (f->phase == RUNNING)
        assign(f, all);
    if (f->phase == HALTING &&
        (!dispatch_out(f->yard.dispatch) || loop_now(f->yard.loop) >= f->phase_ends_at))
        start_closing(f);

    bool late = loop_now(f->yard.loop) >= f->phase_ends_at;
    if (f->phase == CLOSING && (late || (f->blocks ? blocks_closed(f->blocks) : !f->depot)))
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

    timer_in(f->yard.tick, TICK_MS);
    if (f->blocks)
        blocks_tend(f->blocks, f->phase == RUNNING);
    step(f, true);
    if (f->phase == RUNNING)
        check_hosts(f);
    if (f->phase <= HALTING)
        progress_tick(&f->progress);
    if (f->phase != CLOSING && !f->summarized)
        stall_tick(&f->stall);
}

static void wake(void *arg)
{
    timer_soon(((struct farm *)arg)->yard.advance);
}

static void on_revoked(void *arg)
{
    conduct_revoke(((struct farm *)arg)->yard.conduct);
}

static struct task *next_task(void *arg)
{
    return source_next(((struct farm *)arg)->spec->source);
}

static uint64_t tasks_waiting(void *arg)
{
    return ((struct farm *)arg)->source->waiting;
}

static void assemble(struct farm *f, struct loop *loop, const struct buf *environment)
{
    static const struct dispatch_ops ops = {next_task, tasks_waiting, depot_send_task};
    static const struct ledger_ops ledger_ops = {wake, on_revoked};
    const struct farm_spec *spec = f->spec;
    const struct farm_options *o = spec->options;
    struct yard *y = &f->yard;

    *y = (struct yard){.options = o, .settings = *spec->settings, .loop = loop};
    y->brief = (qt_brief){wire_words(environment),
                          spec->cwd,
                          io_umask(),
                          o->shell ? (char *)o->shell : "",
                          o->slots_each,
                          o->timeout,
                          o->min_free,
                          o->journal != NULL,
                          o->resume};
    y->advance = timer_new(y->loop, advance, f);
    y->tick = timer_new(y->loop, tick, f);
    y->ledger = ledger_new(y->loop, o, spec->past, spec->joblog, &ledger_ops, f);
    y->conduct = conduct_new(o, &ledger_conduct_ops, y->ledger);
    y->dispatch = dispatch_new(o, y->conduct, &ops, f);
    f->source = source_state(spec->source);
    f->progress = (struct progress){.yard = y, .source = f->source};
    f->stall = (struct stall){.yard = y};
    source_start(spec->source, y->loop, wake, f);
    progress_start(&f->progress);
    enter(f, RUNNING, NEVER);
}

static void find_work_force(struct farm *f)
{
    struct error err;

    if (f->spec->foreman >= 0) {
        f->depot = depot_new(&f->yard, NEVER);
        depot_attach_socket(f->depot, f->spec->foreman);
    } else if (f->spec->order) {
        f->blocks = f->stall.blocks = blocks_new(&f->yard, f->spec->order, &err);
        if (!f->blocks) {
            ledger_note(f->yard.ledger, "listen for blocks: %s", err.text);
            halt(f, EXIT_QTETHER);
        }
    }
}

int farm_run(const struct farm_spec *spec)
{
    struct farm f = {.spec = spec};
    struct buf environment = {0};
    struct loop *loop = loop_new();

    if (!loop_keep_thread(loop)) {
        fprintf(stderr, "qtether: %s: no thread could be started to read and write for the farm\n",
                cause_name(CAUSE_LIMIT_REACHED));
        loop_free(loop);
        source_free(spec->source);
        if (spec->foreman >= 0)
            close(spec->foreman);
        return EXIT_QTETHER;
    }
    strv_pack(environ, &environment);
    console_open();
    assemble(&f, loop, &environment);
    find_work_force(&f);
    catch_signals(&f); /* only now, so that they end a wait on the home directory */
    loop_run(f.yard.loop);

    int status = final_status(&f);
    dispatch_free(f.yard.dispatch);
    conduct_free(f.yard.conduct);
    ledger_free(f.yard.ledger);
    source_free(spec->source);
    timer_free(f.yard.advance);
    timer_free(f.yard.tick);
    loop_free(f.yard.loop);
    console_close(clock_ms() + (f.signals ? HURRY_MS : CLOSING_MS));
    buf_free(&environment);
    return status;
}
