#include "step/controller/world.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/paths.h"
#include "step/controller/outcome.h"
#include "step/controller/output_files.h"
#include "step/controller/rank_clocks.h"
#include "step/controller/ranks.h"
#include "step/controller/step_account.h"

enum {
    GRACE_MS = 3000,     /* from SIGTERM to SIGKILL */
    PATIENCE_MS = 10000, /* for an answer to SIGKILL, and for the helpers to exit */
    LATE_NOTICE_MS = 30000,
    FILES_NOTICE_MS = 10000,
    GATHER_MS = 1000, /* for the other ranks whose output is held */
};

/* A world goes down this list, and may skip any phase. */
enum world_phase {
    STAGING,
    RUNNING,
    WRITING, /* the rest of the output files */
    CLOSING, /* the helpers */
    OVER
};

enum world_alarm {
    ALARM_HELD,
    ALARM_FILES,
    ALARM_PATIENCE,
    ALARM_LATE_NOTICE,
    ALARM_LATE,
    ALARMS
};

struct world {
    const struct step_spec *spec;
    struct world_setting *step;
    struct timer *alarms[ALARMS];

    struct step_helpers *helpers;
    struct stage *stage;
    struct output_files *files;
    struct rank_clocks *clocks;
    struct ranks *ranks;
    struct mpi *mpi;
    struct output *output;
    struct step_outcome *outcome;
    struct step_account *account;

    bool *exited;    /* for each rank: its first process has, and MPI knows */
    struct buf held; /* the numbers of ranks whose long wait is yet to be told */
    char *holders;   /* of the first of them */
    bool for_output; /* they hold that open */

    enum world_phase phase;
    uint64_t writing_since;
    bool doomed;     /* the step is to end, even if these ranks have */
    bool ending;     /* we are ending the ranks */
    bool abandoning; /* ... and wait for them no longer */
    int interrupt;   /* a signal, or the timeout: ranks that have not started are not waited for */
    bool mpi_seen;
};

/* After anything that may have changed the phase. */
static void wake(void *arg)
{
    struct world *w = arg;

    timer_soon(w->step->advancer);
}

static void hold_report(void *arg, const struct report *r)
{
    struct world *w = arg;

    if (!outcome_status(w->outcome))
        step_account_report(w->account, r);
    reports_hold(w->step->reports, r, w->phase == STAGING || ranks_starting(w->ranks));
}

void world_fail(struct world *w, int status, const char *words)
{
    if (words && !outcome_status(w->outcome))
        step_account_blame(w->account, words);
    outcome_fail(w->outcome, status);
    if (words)
        output_sayf(w->output, "%s", words);
}

void world_end(struct world *w, int sig)
{
    w->doomed = true;
    wake(w);
    if (w->ending || w->phase > RUNNING)
        return;
    w->ending = true;
    ranks_end(w->ranks, sig);
    timer_in(w->alarms[ALARM_PATIENCE], GRACE_MS + PATIENCE_MS);
}

static void abandon_ranks(struct world *w)
{
    w->abandoning = true;
    ranks_abandon(w->ranks);
}

static void lose_patience(void *arg)
{
    struct world *w = arg;

    /* A rank's end comes after its output, which a slow reader holds up. */
    if (w->phase == RUNNING && !output_drained(w->output))
        timer_in(w->alarms[ALARM_PATIENCE], PATIENCE_MS);
    else if (w->phase == RUNNING)
        abandon_ranks(w);
    else
        w->phase = OVER;
    wake(w);
}

static void end_if_failure_is_fatal(struct world *w)
{
    enum kill_choice choice = w->spec->options->kill_on_fail;

    if (outcome_status(w->outcome) &&
        (choice == KILL_ALWAYS || (choice == KILL_IF_MPI && mpi_in_use(w->mpi))))
        world_end(w, SIGTERM);
}

static void on_rank_started(void *arg, unsigned rank)
{
    struct world *w = arg;

    mpi_rank_started(w->mpi, rank);
    if (!ranks_starting(w->ranks))
        reports_all_answered(w->step->reports);
}

/* See mpi_bootstrap_connect(). */
static bool may_have_reused_socket(const struct world *w, int status)
{
    return status == EXIT_SIGNAL_BASE + SIGPIPE && !w->spec->has_scripts && mpi_in_use(w->mpi) &&
           mpi_interface(w->mpi) == QT_MPI_PMI;
}

static void note_exit(struct world *w, unsigned rank, const qt_exited *exited)
{
    int status = (int)exited->status;
    int sig = (int)exited->signal;

    if (w->ending && (sig == SIGTERM || sig == SIGKILL || sig == SIGPIPE))
        outcome_rank_ended_by_us(w->outcome, rank);
    else if (sig)
        outcome_rank_failed(w->outcome, rank, status, "killed by signal %d (%s)", sig,
                            strsignal(sig));
    else if (status)
        outcome_rank_failed(w->outcome, rank, status, "exited with status %d%s", status,
                            may_have_reused_socket(w, status)
                                ? "; to run several MPICH programs in turn, use a shell script"
                                : "");
}

static void note_rank_gone(struct world *w, unsigned rank, bool failed)
{
    if (!w->exited[rank])
        mpi_rank_ended(w->mpi, rank, failed || w->ending || w->interrupt);
    w->exited[rank] = true;
    end_if_failure_is_fatal(w);
}

static int by_number(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

static void name_holders(void *arg)
{
    struct world *w = arg;
    unsigned count = (unsigned)(w->held.len / sizeof count);
    struct buf ranks = {0};

    qsort(w->held.data, count, sizeof count, by_number);
    layout_describe(w->spec->layout, (const void *)w->held.data, count, &ranks);
    if (w->phase == RUNNING)
        output_sayf(w->output,
                    "%s: exited, but %s%s by %s; waiting for its end. Start a process that is to "
                    "outlast the step as: setsid PROGRAM >LOG 2>&1 &",
                    buf_str(&ranks),
                    w->for_output ? "the output is held open" : "work is still being done",
                    count > 1 ? ", in one case" : "", w->holders);
    buf_free(&ranks);
    buf_free(&w->held);
}

static void on_rank_held(void *arg, unsigned rank, const qt_held *held)
{
    struct world *w = arg;

    note_exit(w, rank, &(qt_exited){.status = held->status, .signal = held->signal});
    note_rank_gone(w, rank, held->status);
    if (!*held->holders || output_files_hold_up(w->files, rank))
        return;
    if (!w->held.len) {
        free(w->holders);
        w->holders = xstrdup(held->holders);
        w->for_output = held->for_output;
        timer_in(w->alarms[ALARM_HELD], GATHER_MS);
    }
    buf_add(&w->held, &rank, sizeof rank);
}

static void on_rank_ended(void *arg, unsigned rank, const qt_exited *exited, bool had_started)
{
    struct world *w = arg;
    bool ours = !exited || exited->ours;

    if (exited && exited->report && exited->report->task == TASK_NOT_STARTED)
        had_started = false; /* its process was made, but not its program */
    if (exited && had_started) {
        step_account_exited(w->account, rank, exited);
        note_exit(w, rank, exited);
    } else if (had_started || w->abandoning) {
        outcome_rank_failed(w->outcome, rank, EXIT_QTETHER, "%s",
                            had_started ? "lost, and may still be running" : "not seen to start");
    } else {
        outcome_fail(w->outcome, ours ? EXIT_QTETHER : (int)exited->status);
    }
    if (!had_started && !ranks_starting(w->ranks))
        reports_all_answered(w->step->reports);
    rank_clocks_stop(w->clocks, rank, loop_now(w->step->loop));
    note_rank_gone(w, rank, ours || exited->status);
}

static void on_mpi_failure(void *arg, unsigned rank, int status, const char *how)
{
    struct world *w = arg;

    if (how)
        outcome_rank_explained(w->outcome, rank, status, how);
    if (outcome_status(w->outcome))
        world_end(w, SIGTERM);
}

static void on_mpi_rank_left(void *arg, unsigned rank)
{
    struct world *w = arg;

    outcome_rank_explained(w->outcome, rank, EXIT_FAILURE, "exited without calling MPI_Finalize");
    end_if_failure_is_fatal(w);
}

static void on_stage_trouble(void *arg, const struct report *r, int status)
{
    struct world *w = arg;

    if (w->phase != STAGING)
        return;
    hold_report(w, r);
    outcome_fail(w->outcome, status);
}

static void on_fifo_behind(void *arg, unsigned rank, bool is_behind)
{
    struct world *w = arg;

    rank_clocks_hold(w->clocks, rank, HELD_BY_FIFO, is_behind, loop_now(w->step->loop));
}

static void on_file_failure(void *arg, unsigned rank, const struct report *r)
{
    struct world *w = arg;

    hold_report(w, r);
    outcome_rank_explained(w->outcome, rank, EXIT_QTETHER, "not all output is in its file");
    end_if_failure_is_fatal(w);
}

static void on_files_trouble(void *arg, const struct report *r)
{
    struct world *w = arg;

    hold_report(w, r);
    outcome_fail(w->outcome, EXIT_QTETHER);
    end_if_failure_is_fatal(w);
}

static void on_mpi_trouble(void *arg, const struct report *r)
{
    struct world *w = arg;

    if (w->ending)
        return;
    hold_report(w, r);
    outcome_fail(w->outcome, EXIT_QTETHER);
    world_end(w, SIGTERM);
}

static void on_mpi_call(void *arg, unsigned node, const qt_call *call)
{
    struct world *w = arg;

    w->step->events->called(w->step->arg, w, node, call);
}

static void on_mpi_reply(void *arg, const qt_reply *reply)
{
    struct world *w = arg;

    w->step->events->replied(w->step->arg, reply);
}

static void on_maps_wanted(void *arg)
{
    struct world *w = arg;

    w->step->events->wants_maps(w->step->arg, w);
}

/* STATUS, unless it is 0, is that of the step, which fails for it. */
static bool name_late_ranks(struct world *w, int status, const char *what)
{
    struct buf late = {0};
    bool any = w->phase == RUNNING && !w->ending && mpi_describe_late(w->mpi, &late);

    buf_printf(&late, ": %s", what);
    if (any && status)
        world_fail(w, status, buf_str(&late));
    else if (any)
        output_sayf(w->output, "%s", buf_str(&late));
    buf_free(&late);
    return any;
}

static void notice_late_ranks(void *arg)
{
    name_late_ranks(arg, 0, "not yet at the barrier in MPI_Init, where the others wait");
}

static void give_up_late_ranks(void *arg)
{
    if (name_late_ranks(arg, EXIT_QTETHER,
                        "did not reach the barrier in MPI_Init within --mpi-timeout"))
        world_end(arg, SIGTERM);
}

void world_describe_wait(const struct world *w, struct buf *words)
{
    if (w->phase == STAGING)
        buf_printf(words, "its hosts to be prepared");
    else if (w->phase == WRITING)
        buf_printf(words, "its output files to be written");
    else if (ranks_starting(w->ranks))
        buf_printf(words, "%u of its ranks to start", ranks_starting(w->ranks));
    else if (w->phase != OVER)
        mpi_describe_barrier(w->mpi, words);
    if (!words->len && ranks_describe_unended(w->ranks, words))
        buf_printf(words, " to end, as the others have");
}

void world_tell_wait(struct world *w, struct buf *words)
{
    struct buf first = {0};
    struct buf followed = {0};

    if (words->len && outcome_status(w->outcome) &&
        outcome_tell_first_apart(w->outcome, &first, &followed) >= 0)
        buf_printf(words, " (%s)", buf_str(&first));
    step_account_waits(w->account, buf_str(words));
    buf_free(&followed);
    buf_free(&first);
}

static void notice_mpi(struct world *w)
{
    uint64_t timeout = w->spec->options->mpi_timeout_ms;

    if (w->mpi_seen || !mpi_in_use(w->mpi))
        return;
    w->mpi_seen = true;
    timer_in(w->alarms[ALARM_LATE_NOTICE], LATE_NOTICE_MS);
    if (timeout)
        timer_in(w->alarms[ALARM_LATE], timeout);
    end_if_failure_is_fatal(w);
}

void world_interrupt(struct world *w, int sig)
{
    if (w->interrupt)
        return;
    w->interrupt = sig;
    name_late_ranks(w, 0, "never reached the barrier in MPI_Init");
}

static void name_slow_files(void *arg)
{
    struct world *w = arg;
    struct buf ranks = {0};

    if (w->phase == WRITING)
        output_files_describe_awaited(w->files, &ranks);
    if (ranks.len)
        output_sayf(
            w->output, "%s: exited, but the output files are not yet written; waiting for %s",
            buf_str(&ranks), output_files_await_reader(w->files) ? "the reader of a FIFO" : "them");
    buf_free(&ranks);
}

/* The rest of the files has the time that the ranks left, and at least a grace. A FIFO waits for
 * its reader, however long that takes. */
uint64_t world_time_left(const struct world *w)
{
    uint64_t now = loop_now(w->step->loop);
    uint64_t limit = w->spec->options->timeout_ms;

    if (w->phase > WRITING)
        return NEVER;
    if (w->phase != WRITING)
        return limit - MIN(limit, rank_clocks_longest(w->clocks, mpi_in_use(w->mpi), now));
    if (output_files_await_reader(w->files))
        return GRACE_MS;
    return GRACE_MS - MIN(GRACE_MS, now - w->writing_since);
}

void world_time_out(struct world *w)
{
    world_interrupt(w, SIGTERM);
    world_end(w, SIGTERM);
    ranks_end_leftovers(w->ranks);
}

void world_signal(struct world *w, int sig)
{
    ranks_signal(w->ranks, sig);
}

void world_abandon(struct world *w, const struct report *r)
{
    if (r)
        hold_report(w, r);
    outcome_fail(w->outcome, EXIT_QTETHER);
    abandon_ranks(w);
    wake(w);
}

void world_disconnect(struct world *w, const struct report *r)
{
    if (w->phase < CLOSING)
        world_abandon(w, r);
    w->phase = OVER;
}

static void start_running(struct world *w)
{
    static const struct output_files_events files_events = {on_fifo_behind, on_file_failure,
                                                            on_files_trouble};
    struct error err;

    w->phase = RUNNING;
    if (w->interrupt)
        outcome_fail(w->outcome, EXIT_SIGNAL_BASE + w->interrupt);
    if (outcome_status(w->outcome)) {
        w->doomed = true;
        return;
    }
    w->files = output_files_create(w->spec, w->helpers, &files_events, w);
    if (ranks_launch(w->ranks, w->stage, &err) == 0)
        return;
    world_fail(w, EXIT_QTETHER, err.text);
    world_end(w, SIGTERM);
}

static void start_writing(struct world *w)
{
    if (ranks_starting(w->ranks)) {
        outcome_fail(w->outcome, EXIT_SIGNAL_BASE + w->interrupt);
        abandon_ranks(w);
    }
    w->phase = WRITING;
    w->writing_since = loop_now(w->step->loop);
    timer_in(w->alarms[ALARM_FILES], FILES_NOTICE_MS);
    output_files_finish(w->files);
    mpi_close(w->mpi);
}

static void start_closing(struct world *w)
{
    w->phase = w->abandoning ? OVER : CLOSING;
    helpers_close(w->helpers);
    timer_in(w->alarms[ALARM_PATIENCE], w->interrupt ? GRACE_MS : PATIENCE_MS);
}

void world_advance(struct world *w)
{
    helpers_advance(w->helpers);
    if (w->phase == STAGING && w->stage)
        stage_advance(w->stage);
    notice_mpi(w);
    if (w->phase == STAGING && (!w->stage || stage_settled(w->stage) || w->interrupt))
        start_running(w);
    if (w->phase == RUNNING && !ranks_running(w->ranks) &&
        (!ranks_starting(w->ranks) || w->interrupt))
        start_writing(w);
    if (w->phase == WRITING &&
        (output_files_settled(w->files) || w->interrupt || w->ending || w->abandoning))
        start_closing(w);
    if (w->phase == CLOSING && mpi_closed(w->mpi) && helpers_closed(w->helpers))
        w->phase = OVER;
}

void world_conclude(struct world *w, struct buf *summary)
{
    int errnum = ranks_input_failure(w->ranks);

    if (errnum) {
        output_sayf(w->output, "read stdin: %s",
                    errnum == EAGAIN ? "limit-reached: no thread could be started"
                                     : strerror(errnum));
        outcome_fail(w->outcome, EXIT_QTETHER);
    }
    if (!outcome_status(w->outcome) && !output_files_complete(w->files)) {
        output_sayf(w->output, "the ranks' output may not all be in its files");
        outcome_fail(w->outcome, w->interrupt ? EXIT_SIGNAL_BASE + w->interrupt : EXIT_QTETHER);
    }
    outcome_summarize(w->outcome, summary);
}

void world_inherit_failure(struct world *w, const struct world *failed)
{
    struct buf first = {0};
    struct buf followed = {0};

    if (outcome_status(w->outcome) || !outcome_status(failed->outcome))
        return;
    if (outcome_tell_first_apart(failed->outcome, &first, &followed) >= 0)
        step_account_blame(w->account, buf_str(&first));
    outcome_fail(w->outcome, outcome_status(failed->outcome));
    buf_free(&followed);
    buf_free(&first);
}

int world_status(const struct world *w)
{
    return outcome_status(w->outcome);
}

bool world_is_doomed(const struct world *w)
{
    return w->doomed;
}

bool world_is_over(const struct world *w)
{
    return w->phase == OVER;
}

const struct step_spec *world_spec(const struct world *w)
{
    return w->spec;
}

struct mpi *world_mpi(const struct world *w)
{
    return w->mpi;
}

struct output *world_output(const struct world *w)
{
    return w->output;
}

static void on_reader_behind(void *arg, unsigned rank, bool is_behind)
{
    struct world *w = arg;

    rank_clocks_hold(w->clocks, rank, HELD_BY_READER, is_behind, loop_now(w->step->loop));
}

static void on_credit(void *arg, unsigned rank, unsigned bytes)
{
    struct world *w = arg;

    ranks_credit(w->ranks, rank, bytes);
}

struct world *world_create(const struct step_spec *spec, struct world_setting *step,
                           struct world *first)
{
    static const struct output_events output_events = {on_credit, on_reader_behind, wake};
    static const struct ranks_events ranks_events = {on_rank_started, on_rank_held, on_rank_ended,
                                                     hold_report};
    static const struct mpi_events mpi_events = {on_mpi_failure, on_mpi_trouble, on_mpi_rank_left,
                                                 on_mpi_call,    on_mpi_reply,   on_maps_wanted};
    static void (*const handlers[ALARMS])(void *arg) = {
        [ALARM_HELD] = name_holders,       [ALARM_FILES] = name_slow_files,
        [ALARM_PATIENCE] = lose_patience,  [ALARM_LATE_NOTICE] = notice_late_ranks,
        [ALARM_LATE] = give_up_late_ranks,
    };
    const struct layout *l = spec->layout;
    struct loop *loop = step->loop;
    struct world *w = xcalloc(1, sizeof *w);

    *w = (struct world){.spec = spec, .step = step};
    for (int i = 0; i < ALARMS; i++)
        w->alarms[i] = timer_new(loop, handlers[i], w);
    if (first) {
        w->clocks = rank_clocks_branch(first->clocks, l->size);
        w->output = output_branch(first->output, spec->options, l, &output_events, w);
    } else {
        w->clocks = rank_clocks_create(l->size, loop_now(loop));
        w->output = output_create(loop, spec->options, l, &output_events, w);
        step->reports = reports_create(loop, w->output);
    }
    w->helpers = helpers_create(spec, PATH_STEP, QT_MPI_PMI);
    w->exited = xcalloc(l->size, sizeof *w->exited);
    w->outcome = outcome_create(l);
    w->account = step_account_create(spec, loop_now(loop));
    w->ranks = ranks_create(loop, spec, w->output, &ranks_events, w);
    w->mpi = mpi_create(spec, w->helpers, &mpi_events, w);
    if (stage_needed(spec->options))
        w->stage = stage_create(loop, spec, w->helpers, on_stage_trouble, wake, w);
    wake(w);
    return w;
}

/* The account is closed once no task is left to be called back while that waits. */
void world_destroy(struct world *w)
{
    stage_destroy(w->stage);
    output_files_destroy(w->files);
    mpi_destroy(w->mpi);
    helpers_destroy(w->helpers);
    rank_clocks_destroy(w->clocks);
    ranks_destroy(w->ranks);
    output_destroy(w->output);
    if (!w->spec->spawn)
        reports_destroy(w->step->reports);
    step_account_close(w->account, w->outcome, loop_now(w->step->loop));
    step_account_destroy(w->account);
    outcome_destroy(w->outcome);
    free(w->exited);
    free(w->holders);
    buf_free(&w->held);
    for (int i = 0; i < ALARMS; i++)
        timer_free(w->alarms[i]);
    free(w);
}
