#include "step/controller/step.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/client_watch.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/common/given.h"
#include "step/controller/held_reports.h"
#include "step/controller/mpi.h"
#include "step/controller/outcome.h"
#include "step/controller/output_files.h"
#include "step/controller/rank_clocks.h"
#include "step/controller/ranks.h"
#include "step/controller/step_account.h"

enum {
    GRACE_MS = 3000,     /* from SIGTERM to SIGKILL */
    PATIENCE_MS = 10000, /* for an answer to SIGKILL, and for the helpers to exit */
    STALL_MS = 3000,     /* a reader of our output may rest so long once we are told to end */
    LATE_NOTICE_MS = 30000,
    FILES_NOTICE_MS = 10000,
    THREAD_WAIT_MS = 10000,
    LOOK_MS = 100,
    TELL_WAIT_MS = 1000,
    GATHER_MS = 1000, /* for the other ranks whose output is held */
};

/* A step goes down this list, and may skip any phase. */
enum step_phase {
    STAGING,
    RUNNING,
    WRITING, /* the rest of the output files */
    CLOSING, /* the helpers */
    DRAINING /* our output */
};

enum alarm {
    ALARM_TIMEOUT,
    ALARM_HELD,
    ALARM_FILES,
    ALARM_PATIENCE,
    ALARM_STALL,
    ALARM_STARVED,
    ALARM_LATE_NOTICE,
    ALARM_LATE,
    ALARM_TELL_WAIT,
    ALARM_ADVANCE,
    ALARMS
};

struct step {
    const struct step_spec *spec;
    struct loop *loop;
    struct client_watch *watch; /* NULL once we are DRAINING */
    struct timer *alarms[ALARMS];

    struct step_helpers *helpers;
    struct stage *stage;
    struct output_files *files;
    struct rank_clocks *clocks;
    struct ranks *ranks;
    struct mpi *mpi;
    struct output *output;
    struct step_outcome *outcome;
    struct reports *reports;
    struct step_account *account;

    bool *exited;    /* for each rank: its first process has, and MPI knows */
    struct buf held; /* the numbers of ranks whose long wait is yet to be told */
    char *holders;   /* of the first of them */
    bool for_output; /* they hold that open */

    enum step_phase phase;
    uint64_t writing_since;
    bool ending;     /* we are ending the ranks */
    bool abandoning; /* ... and wait for them no longer */
    int interrupt;   /* a signal, or the timeout: ranks that have not started are not waited for */
    bool mpi_seen, output_failed, line_split, summarized;
};

/* After anything that may have changed the phase. */
static void wake(void *arg)
{
    struct step *s = arg;

    timer_soon(s->alarms[ALARM_ADVANCE]);
}

static void hold_report(void *arg, const struct report *r)
{
    struct step *s = arg;

    if (!outcome_status(s->outcome))
        step_account_report(s->account, r);
    reports_hold(s->reports, r, s->phase == STAGING || ranks_starting(s->ranks));
}

/* For a failure that is no rank's and no host's. */
static void fail_whole(struct step *s, int status, const char *words)
{
    if (!outcome_status(s->outcome))
        step_account_blame(s->account, words);
    outcome_fail(s->outcome, status);
    output_sayf(s->output, "%s", words);
}

static void end_ranks(struct step *s, int sig)
{
    if (s->ending || s->phase > RUNNING)
        return;
    s->ending = true;
    ranks_end(s->ranks, sig);
    timer_in(s->alarms[ALARM_PATIENCE], GRACE_MS + PATIENCE_MS);
    wake(s);
}

static void abandon_ranks(struct step *s)
{
    s->abandoning = true;
    ranks_abandon(s->ranks);
}

static void lose_patience(void *arg)
{
    struct step *s = arg;

    /* A rank's end comes after its output, which a slow reader holds up. */
    if (s->phase == RUNNING && !output_drained(s->output))
        timer_in(s->alarms[ALARM_PATIENCE], PATIENCE_MS);
    else if (s->phase == RUNNING)
        abandon_ranks(s);
    else
        s->phase = DRAINING;
    wake(s);
}

static void end_if_failure_is_fatal(struct step *s)
{
    enum kill_choice choice = s->spec->options->kill_on_fail;

    if (outcome_status(s->outcome) &&
        (choice == KILL_ALWAYS || (choice == KILL_IF_MPI && mpi_in_use(s->mpi))))
        end_ranks(s, SIGTERM);
}

static void on_rank_started(void *arg, unsigned rank)
{
    struct step *s = arg;

    mpi_rank_started(s->mpi, rank);
    if (!ranks_starting(s->ranks))
        reports_all_answered(s->reports);
}

static void note_exit(struct step *s, unsigned rank, const qt_exited *exited)
{
    int status = (int)exited->status;
    int sig = (int)exited->signal;

    if (s->ending && (sig == SIGTERM || sig == SIGKILL || sig == SIGPIPE))
        outcome_rank_ended_by_us(s->outcome, rank);
    else if (sig)
        outcome_rank_failed(s->outcome, rank, status, "killed by signal %d (%s)", sig,
                            strsignal(sig));
    else if (status)
        outcome_rank_failed(s->outcome, rank, status, "exited with status %d", status);
}

static void note_rank_gone(struct step *s, unsigned rank, bool failed)
{
    if (!s->exited[rank])
        mpi_rank_ended(s->mpi, rank, failed || s->ending || s->interrupt);
    s->exited[rank] = true;
    end_if_failure_is_fatal(s);
}

static int by_number(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

static void name_holders(void *arg)
{
    struct step *s = arg;
    unsigned count = (unsigned)(s->held.len / sizeof count);
    struct buf ranks = {0};

    qsort(s->held.data, count, sizeof count, by_number);
    layout_describe(s->spec->layout, (const void *)s->held.data, count, &ranks);
    if (s->phase == RUNNING)
        output_sayf(s->output,
                    "%s: exited, but %s%s by %s; waiting for its end. Start a process that is to "
                    "outlast the step as: setsid PROGRAM >LOG 2>&1 &",
                    buf_str(&ranks),
                    s->for_output ? "the output is held open" : "work is still being done",
                    count > 1 ? ", in one case" : "", s->holders);
    buf_free(&ranks);
    buf_free(&s->held);
}

static void on_rank_held(void *arg, unsigned rank, const qt_held *held)
{
    struct step *s = arg;

    note_exit(s, rank, &(qt_exited){.status = held->status, .signal = held->signal});
    note_rank_gone(s, rank, held->status);
    if (!*held->holders || output_files_hold_up(s->files, rank))
        return;
    if (!s->held.len) {
        free(s->holders);
        s->holders = xstrdup(held->holders);
        s->for_output = held->for_output;
        timer_in(s->alarms[ALARM_HELD], GATHER_MS);
    }
    buf_add(&s->held, &rank, sizeof rank);
}

static void on_rank_ended(void *arg, unsigned rank, const qt_exited *exited, bool had_started)
{
    struct step *s = arg;
    bool ours = !exited || exited->ours;

    if (exited && exited->report && exited->report->task == TASK_NOT_STARTED)
        had_started = false; /* its process was made, but not its program */
    if (exited && had_started) {
        step_account_exited(s->account, rank, exited);
        note_exit(s, rank, exited);
    } else if (had_started || s->abandoning) {
        outcome_rank_failed(s->outcome, rank, EXIT_QTETHER, "%s",
                            had_started ? "lost, and may still be running" : "not seen to start");
    } else {
        outcome_fail(s->outcome, ours ? EXIT_QTETHER : (int)exited->status);
    }
    if (!had_started && !ranks_starting(s->ranks))
        reports_all_answered(s->reports);
    rank_clocks_stop(s->clocks, rank, loop_now(s->loop));
    note_rank_gone(s, rank, ours || exited->status);
}

static void on_mpi_failure(void *arg, unsigned rank, int status, const char *how)
{
    struct step *s = arg;

    if (how)
        outcome_rank_explained(s->outcome, rank, status, how);
    if (outcome_status(s->outcome))
        end_ranks(s, SIGTERM);
}

static void on_mpi_rank_left(void *arg, unsigned rank)
{
    struct step *s = arg;

    outcome_rank_explained(s->outcome, rank, EXIT_FAILURE, "exited without calling MPI_Finalize");
    end_if_failure_is_fatal(s);
}

static void on_stage_trouble(void *arg, const struct report *r, int status)
{
    struct step *s = arg;

    if (s->phase != STAGING)
        return;
    hold_report(s, r);
    outcome_fail(s->outcome, status);
}

static void on_fifo_behind(void *arg, unsigned rank, bool is_behind)
{
    struct step *s = arg;

    rank_clocks_hold(s->clocks, rank, HELD_BY_FIFO, is_behind, loop_now(s->loop));
}

static void on_file_failure(void *arg, unsigned rank, const struct report *r)
{
    struct step *s = arg;

    hold_report(s, r);
    outcome_rank_explained(s->outcome, rank, EXIT_QTETHER, "not all output is in its file");
    end_if_failure_is_fatal(s);
}

static void on_files_trouble(void *arg, const struct report *r)
{
    struct step *s = arg;

    hold_report(s, r);
    outcome_fail(s->outcome, EXIT_QTETHER);
    end_if_failure_is_fatal(s);
}

static void on_mpi_trouble(void *arg, const struct report *r)
{
    struct step *s = arg;

    if (s->ending)
        return;
    hold_report(s, r);
    outcome_fail(s->outcome, EXIT_QTETHER);
    end_ranks(s, SIGTERM);
}

/* STATUS, unless it is 0, is that of the step, which fails for it. */
static bool name_late_ranks(struct step *s, int status, const char *what)
{
    struct buf late = {0};
    bool any = s->phase == RUNNING && !s->ending && mpi_describe_late(s->mpi, &late);

    buf_printf(&late, ": %s", what);
    if (any && status)
        fail_whole(s, status, buf_str(&late));
    else if (any)
        output_sayf(s->output, "%s", buf_str(&late));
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
        end_ranks(arg, SIGTERM);
}

static void tell_wait(void *arg)
{
    struct step *s = arg;
    struct buf words = {0};

    if (s->phase == STAGING)
        buf_printf(&words, "its hosts to be prepared");
    else if (s->phase == WRITING)
        buf_printf(&words, "its output files to be written");
    else if (s->phase == DRAINING)
        buf_printf(&words, "the reader of its output");
    else if (ranks_starting(s->ranks))
        buf_printf(&words, "%u of its ranks to start", ranks_starting(s->ranks));
    else
        mpi_describe_barrier(s->mpi, &words);
    if (!words.len && ranks_describe_unended(s->ranks, &words))
        buf_printf(&words, " to end, as the others have");
    if (words.len && outcome_status(s->outcome)) {
        struct buf first = {0};
        struct buf followed = {0};

        if (outcome_tell_first_apart(s->outcome, &first, &followed) >= 0)
            buf_printf(&words, " (%s)", buf_str(&first));
        buf_free(&followed);
        buf_free(&first);
    }
    step_account_waits(s->account, buf_str(&words));
    client_flush(s->spec->client);
    timer_in(s->alarms[ALARM_TELL_WAIT], TELL_WAIT_MS);
    buf_free(&words);
}

static void notice_mpi(struct step *s)
{
    uint64_t timeout = s->spec->options->mpi_timeout_ms;

    if (s->mpi_seen || !mpi_in_use(s->mpi))
        return;
    s->mpi_seen = true;
    timer_in(s->alarms[ALARM_LATE_NOTICE], LATE_NOTICE_MS);
    if (timeout)
        timer_in(s->alarms[ALARM_LATE], timeout);
    end_if_failure_is_fatal(s);
}

static void drop_stalled_output(void *arg)
{
    struct step *s = arg;

    output_drop_stalled(s->output, STALL_MS);
    timer_in(s->alarms[ALARM_STALL], STALL_MS / 4);
}

static void interrupt(struct step *s, int sig)
{
    if (s->interrupt)
        return;
    s->interrupt = sig;
    name_late_ranks(s, 0, "never reached the barrier in MPI_Init");
}

static void name_slow_files(void *arg)
{
    struct step *s = arg;
    struct buf ranks = {0};

    if (s->phase == WRITING)
        output_files_describe_awaited(s->files, &ranks);
    if (ranks.len)
        output_sayf(
            s->output, "%s: exited, but the output files are not yet written; waiting for %s",
            buf_str(&ranks), output_files_await_reader(s->files) ? "the reader of a FIFO" : "them");
    buf_free(&ranks);
}

/* The rest of the files has the time that the ranks left, and at least a grace. A FIFO waits for
 * its reader, however long that takes. */
static uint64_t time_left(const struct step *s)
{
    uint64_t now = loop_now(s->loop);
    uint64_t limit = s->spec->options->timeout_ms;

    if (s->phase != WRITING)
        return limit - MIN(limit, rank_clocks_longest(s->clocks, mpi_in_use(s->mpi), now));
    if (output_files_await_reader(s->files))
        return GRACE_MS;
    return GRACE_MS - MIN(GRACE_MS, now - s->writing_since);
}

static void time_out(void *arg)
{
    struct step *s = arg;
    uint64_t timeout = s->spec->options->timeout_ms;
    uint64_t left = time_left(s);

    if (s->phase > WRITING)
        return;
    if (left) {
        timer_in(s->alarms[ALARM_TIMEOUT], MAX(left, LOOK_MS));
        return;
    }

    char *words = xasprintf("the step has reached its --timeout of %g s", (double)timeout / 1000);
    fail_whole(s, EXIT_SIGNAL_BASE + SIGTERM, words);
    free(words);
    interrupt(s, SIGTERM);
    end_ranks(s, SIGTERM);
    ranks_end_leftovers(s->ranks);
    wake(s);
}

static void on_signal(void *arg, int sig)
{
    struct step *s = arg;

    if (sig == SIGINT && s->interrupt == SIGINT) {
        outcome_fail(s->outcome, EXIT_SIGNAL_BASE + sig);
        end_ranks(s, SIGTERM);
    }
    if (sig == SIGINT || sig == SIGTERM || sig == SIGHUP || sig == SIGQUIT) {
        interrupt(s, sig);
        drop_stalled_output(s);
    }
    ranks_signal(s->ranks, sig == SIGTSTP ? SIGSTOP : sig);
    client_flush(s->spec->client);
    if (sig == SIGTSTP)
        raise(SIGSTOP);
    wake(s);
}

static void catch_signals(struct step *s)
{
    static const int passed_on[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};

    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        loop_on_signal(s->loop, passed_on[i], on_signal, s);
    loop_on_hangup(s->loop, on_signal, s);
}

/* Output for a file waits for a thread, and so may the ranks behind it. */
static void check_for_threads(void *arg)
{
    struct step *s = arg;
    bool too_long = output_starved_ms(s->output) >= THREAD_WAIT_MS;
    struct report r;

    timer_in(s->alarms[ALARM_STARVED], LOOK_MS * 10);
    if (too_long) {
        report_init(&r, CAUSE_LIMIT_REACHED, client_host(s->spec->client),
                    "no thread could be started to write the ranks' output");
        REPORT_SET(r.check, "ulimit -u, and pids.max of the job's cgroup");
        hold_report(s, &r);
        outcome_fail(s->outcome, EXIT_QTETHER);
        abandon_ranks(s);
        wake(s);
    }
    if (s->phase == DRAINING)
        output_write_starved(s->output);
}

static void check_output(struct step *s)
{
    int errnum = output_failure(s->output);

    if (output_split_line(s->output) && !s->line_split) {
        s->line_split = true;
        output_sayf(s->output, "a long line was split, since it could not be held in %s: %s",
                    io_temp_directory(), strerror(output_split_line(s->output)));
        outcome_fail(s->outcome, EXIT_QTETHER);
    }
    if (!errnum || s->output_failed)
        return;
    s->output_failed = true;
    if (errnum == ETIMEDOUT && s->interrupt) {
        outcome_fail(s->outcome, EXIT_SIGNAL_BASE + s->interrupt);
    } else if (errnum == EPIPE) {
        outcome_fail(s->outcome, EXIT_SIGNAL_BASE + SIGPIPE);
        end_ranks(s, SIGPIPE);
    } else {
        struct error err;

        error_sys(&err, errnum, "write the ranks' output");
        fail_whole(s, EXIT_QTETHER, err.text);
        end_ranks(s, SIGTERM);
    }
}

static void start_running(struct step *s)
{
    static const struct output_files_events files_events = {on_fifo_behind, on_file_failure,
                                                            on_files_trouble};
    struct error err;

    s->phase = RUNNING;
    if (s->interrupt)
        outcome_fail(s->outcome, EXIT_SIGNAL_BASE + s->interrupt);
    if (outcome_status(s->outcome))
        return;
    s->files = output_files_create(s->spec, s->helpers, &files_events, s);
    if (ranks_launch(s->ranks, s->stage, &err) == 0)
        return;
    fail_whole(s, EXIT_QTETHER, err.text);
    end_ranks(s, SIGTERM);
}

static void start_writing(struct step *s)
{
    if (ranks_starting(s->ranks)) {
        outcome_fail(s->outcome, EXIT_SIGNAL_BASE + s->interrupt);
        abandon_ranks(s);
    }
    s->phase = WRITING;
    s->writing_since = loop_now(s->loop);
    timer_in(s->alarms[ALARM_FILES], FILES_NOTICE_MS);
    output_files_finish(s->files);
    mpi_close(s->mpi);
}

static void start_closing(struct step *s)
{
    s->phase = s->abandoning ? DRAINING : CLOSING;
    helpers_close(s->helpers);
    timer_in(s->alarms[ALARM_PATIENCE], s->interrupt ? GRACE_MS : PATIENCE_MS);
}

static void say_last_words(struct step *s)
{
    struct buf summary = {0};
    int errnum = ranks_input_failure(s->ranks);

    s->summarized = true;
    client_flush(s->spec->client);
    client_watch_free(s->watch);
    s->watch = NULL;
    timer_in(s->alarms[ALARM_STARVED], LOOK_MS);
    output_finish(s->output);
    reports_print(s->reports);
    if (errnum) {
        output_sayf(s->output, "read stdin: %s",
                    errnum == EAGAIN ? "limit-reached: no thread could be started"
                                     : strerror(errnum));
        outcome_fail(s->outcome, EXIT_QTETHER);
    }
    if (!outcome_status(s->outcome) && !output_files_complete(s->files)) {
        output_sayf(s->output, "the ranks' output may not all be in its files");
        outcome_fail(s->outcome, s->interrupt ? EXIT_SIGNAL_BASE + s->interrupt : EXIT_QTETHER);
    }
    if (!s->spec->options->pty && output_failure(s->output) != EPIPE)
        outcome_summarize(s->outcome, &summary);
    output_say(s->output, &summary);
    buf_free(&summary);
}

static void advance(void *arg)
{
    struct step *s = arg;

    helpers_advance(s->helpers);
    if (s->phase == STAGING && s->stage)
        stage_advance(s->stage);
    notice_mpi(s);
    check_output(s);
    if (s->phase == STAGING && (!s->stage || stage_settled(s->stage) || s->interrupt))
        start_running(s);
    if (s->phase == RUNNING && !ranks_running(s->ranks) &&
        (!ranks_starting(s->ranks) || s->interrupt))
        start_writing(s);
    if (s->phase == WRITING &&
        (output_files_settled(s->files) || s->interrupt || s->ending || s->abandoning))
        start_closing(s);
    if (s->phase == CLOSING && mpi_closed(s->mpi) && helpers_closed(s->helpers))
        s->phase = DRAINING;
    if (s->phase == DRAINING && !s->summarized)
        say_last_words(s);
    if (s->phase == DRAINING && output_drained(s->output))
        loop_stop(s->loop);
}

static void on_received(void *arg, const qt_msg *msg)
{
    struct step *s = arg;
    struct report r;

    if (msg->body.type == QT_NOTICE) {
        wire_to_report(&BODY(msg).report, &r);
        reports_notice(s->reports, &r);
    }
    mpi_handle(s->mpi, msg);
    wake(s);
}

static void on_disconnect(void *arg, const struct report *r)
{
    struct step *s = arg;

    if (s->phase < CLOSING) {
        hold_report(s, r);
        outcome_fail(s->outcome, EXIT_QTETHER);
        abandon_ranks(s);
    }
    s->phase = DRAINING;
    wake(s);
}

static void on_reader_behind(void *arg, unsigned rank, bool is_behind)
{
    struct step *s = arg;

    rank_clocks_hold(s->clocks, rank, HELD_BY_READER, is_behind, loop_now(s->loop));
}

static void on_credit(void *arg, unsigned rank, unsigned bytes)
{
    struct step *s = arg;

    ranks_credit(s->ranks, rank, bytes);
}

static void assemble(struct step *s)
{
    static const struct output_events output_events = {on_credit, on_reader_behind, wake};
    static const struct ranks_events ranks_events = {on_rank_started, on_rank_held, on_rank_ended,
                                                     hold_report};
    static const struct mpi_events mpi_events = {on_mpi_failure, on_mpi_trouble, on_mpi_rank_left};
    static void (*const handlers[ALARMS])(void *arg) = {
        [ALARM_TIMEOUT] = time_out,          [ALARM_HELD] = name_holders,
        [ALARM_PATIENCE] = lose_patience,    [ALARM_STALL] = drop_stalled_output,
        [ALARM_STARVED] = check_for_threads, [ALARM_LATE_NOTICE] = notice_late_ranks,
        [ALARM_LATE] = give_up_late_ranks,   [ALARM_ADVANCE] = advance,
        [ALARM_FILES] = name_slow_files,     [ALARM_TELL_WAIT] = tell_wait,
    };
    const struct step_spec *spec = s->spec;

    given_learn(spec->job);
    s->loop = loop_new();
    for (int i = 0; i < ALARMS; i++)
        s->alarms[i] = timer_new(s->loop, handlers[i], s);
    s->watch = client_watch_new(s->loop, spec->client, on_received, on_disconnect, s);
    s->clocks = rank_clocks_create(spec->layout->size, loop_now(s->loop));
    s->helpers = helpers_create(spec, PATH_STEP, QT_MPI_PMI);
    s->exited = xcalloc(spec->layout->size, sizeof *s->exited);
    s->outcome = outcome_create(spec->layout);
    s->account = step_account_create(spec, loop_now(s->loop));
    s->output = output_create(s->loop, spec->options, spec->layout, &output_events, s);
    s->reports = reports_create(s->loop, s->output);
    s->ranks = ranks_create(s->loop, spec, s->output, &ranks_events, s);
    s->mpi = mpi_create(spec, s->helpers, &mpi_events, s);
    if (stage_needed(spec->options))
        s->stage = stage_create(s->loop, spec, s->helpers, on_stage_trouble, wake, s);
}

/* The account is closed once no task is left to be called back while that waits. */
static void take_apart(struct step *s)
{
    stage_destroy(s->stage);
    output_files_destroy(s->files);
    mpi_destroy(s->mpi);
    helpers_destroy(s->helpers);
    rank_clocks_destroy(s->clocks);
    ranks_destroy(s->ranks);
    output_destroy(s->output);
    reports_destroy(s->reports);
    step_account_close(s->account, s->outcome, loop_now(s->loop));
    step_account_destroy(s->account);
    outcome_destroy(s->outcome);
    free(s->exited);
    free(s->holders);
    buf_free(&s->held);
    for (int i = 0; i < ALARMS; i++)
        timer_free(s->alarms[i]);
    loop_free(s->loop);
}

int step_run(const struct step_spec *spec)
{
    struct step s = {.spec = spec};

    assemble(&s);
    catch_signals(&s);
    check_for_threads(&s);
    if (spec->options->timeout_ms)
        timer_in(s.alarms[ALARM_TIMEOUT], spec->options->timeout_ms);
    timer_in(s.alarms[ALARM_TELL_WAIT], TELL_WAIT_MS);
    wake(&s);
    loop_run(s.loop);

    int status = outcome_status(s.outcome);
    take_apart(&s);
    return status;
}
