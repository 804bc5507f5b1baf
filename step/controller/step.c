#include "step/controller/step.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/client_watch.h"
#include "lib/util/io.h"
#include "plugin/common/given.h"
#include "step/controller/rank_environment.h"
#include "step/controller/shell_script.h"
#include "step/controller/worlds.h"

enum {
    STALL_MS = 3000, /* a reader of our output may rest so long once we are told to end */
    THREAD_WAIT_MS = 10000,
    LOOK_MS = 100,
    TELL_WAIT_MS = 1000,
};

enum step_alarm {
    ALARM_TIMEOUT,
    ALARM_STALL,
    ALARM_STARVED,
    ALARM_TELL_WAIT,
    ALARM_ADVANCE,
    ALARMS
};

struct step {
    const struct step_spec *spec;
    struct loop *loop;
    struct client_watch *watch; /* NULL once we are draining */
    struct timer *alarms[ALARMS];

    struct world_setting setting;
    struct worlds *worlds;
    struct world *first; /* its status is the step's */
    struct output *output;

    int interrupt; /* a signal, or the timeout */
    bool draining; /* only our output is left */
    bool output_failed, line_split;
};

static void wake(struct step *s)
{
    timer_soon(s->alarms[ALARM_ADVANCE]);
}

static void tell_wait(void *arg)
{
    struct step *s = arg;
    struct buf words = {0};

    if (s->draining)
        buf_printf(&words, "the reader of its output");
    else if (world_is_over(s->first))
        buf_printf(&words, "the ranks that it has spawned to end");
    else
        world_describe_wait(s->first, &words);
    world_tell_wait(s->first, &words);
    client_flush(s->spec->client);
    timer_in(s->alarms[ALARM_TELL_WAIT], TELL_WAIT_MS);
    buf_free(&words);
}

static void drop_stalled_output(void *arg)
{
    struct step *s = arg;

    output_drop_stalled(s->output, STALL_MS);
    timer_in(s->alarms[ALARM_STALL], STALL_MS / 4);
}

static void interrupt(struct step *s, int sig)
{
    if (!s->interrupt)
        s->interrupt = sig;
    WORLDS_FOREACH (w, s->worlds)
        world_interrupt(w, sig);
}

static void time_out(void *arg)
{
    struct step *s = arg;
    uint64_t timeout = s->spec->options->timeout_ms;
    uint64_t left = NEVER;

    if (s->draining)
        return;
    WORLDS_FOREACH (w, s->worlds)
        left = MIN(left, world_time_left(w));
    if (left) { /* where no world has a clock, one may yet be spawned */
        timer_in(s->alarms[ALARM_TIMEOUT], left == NEVER ? LOOK_MS : MAX(left, LOOK_MS));
        return;
    }

    char *words = xasprintf("the step has reached its --timeout of %g s", (double)timeout / 1000);
    world_fail(s->first, EXIT_SIGNAL_BASE + SIGTERM, words);
    free(words);
    interrupt(s, SIGTERM);
    WORLDS_FOREACH (w, s->worlds)
        world_time_out(w);
}

/* Otherwise the ranks decide what it means. */
static bool ends_the_ranks(const struct step *s, int sig)
{
    const struct run_options *o = s->spec->options;

    return (sig == SIGINT && s->interrupt == SIGINT) || (sig == SIGHUP && o->claim) ||
           (sig == SIGTERM && o->reserved.number);
}

static void on_signal(void *arg, int sig)
{
    struct step *s = arg;

    if (ends_the_ranks(s, sig)) {
        world_fail(s->first, EXIT_SIGNAL_BASE + sig, NULL);
        worlds_end(s->worlds, SIGTERM);
    }
    if (sig == SIGINT || sig == SIGTERM || sig == SIGHUP || sig == SIGQUIT) {
        interrupt(s, sig);
        drop_stalled_output(s);
    }
    if (sig != SIGTERM || !ends_the_ranks(s, sig)) /* which has sent them that */
        WORLDS_FOREACH (w, s->worlds)
            world_signal(w, sig == SIGTSTP ? SIGSTOP : sig);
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
        WORLDS_FOREACH (w, s->worlds)
            world_abandon(w, w == s->first ? &r : NULL);
    }
    if (s->draining)
        output_write_starved(s->output);
}

static void check_output(struct step *s)
{
    int errnum = output_failure(s->output);

    if (output_split_line(s->output) && !s->line_split) {
        s->line_split = true;
        output_sayf(s->output, "a long line was split, since it could not be held in %s: %s",
                    io_temp_directory(), strerror(output_split_line(s->output)));
        world_fail(s->first, EXIT_QTETHER, NULL);
    }
    if (!errnum || s->output_failed)
        return;
    s->output_failed = true;
    if (errnum == ETIMEDOUT && s->interrupt) {
        world_fail(s->first, EXIT_SIGNAL_BASE + s->interrupt, NULL);
    } else if (errnum == EPIPE) {
        world_fail(s->first, EXIT_SIGNAL_BASE + SIGPIPE, NULL);
        worlds_end(s->worlds, SIGPIPE);
    } else {
        struct error err;

        error_sys(&err, errnum, "write the ranks' output");
        world_fail(s->first, EXIT_QTETHER, err.text);
        worlds_end(s->worlds, SIGTERM);
    }
}

static void say_last_words(struct step *s)
{
    struct buf summary = {0};

    s->draining = true;
    client_flush(s->spec->client);
    client_watch_free(s->watch);
    s->watch = NULL;
    timer_in(s->alarms[ALARM_STARVED], LOOK_MS);
    output_finish(s->output);
    reports_print(s->setting.reports);
    worlds_conclude(s->worlds, &summary);
    if (!s->spec->options->pty && output_failure(s->output) != EPIPE)
        output_say(s->output, &summary);
    buf_free(&summary);
}

static void advance(void *arg)
{
    struct step *s = arg;

    check_output(s);
    worlds_advance(s->worlds);
    if (!s->draining && worlds_are_over(s->worlds))
        say_last_words(s);
    if (s->draining && output_drained(s->output))
        loop_stop(s->loop);
}

static void on_received(void *arg, const qt_msg *msg)
{
    struct step *s = arg;
    struct report r;

    if (msg->body.type == QT_NOTICE) {
        wire_to_report(&BODY(msg).report, &r);
        reports_notice(s->setting.reports, &r);
    }
    worlds_handle(s->worlds, msg);
    wake(s);
}

static void on_disconnect(void *arg, const struct report *r)
{
    struct step *s = arg;

    WORLDS_FOREACH (w, s->worlds)
        world_disconnect(w, r);
    wake(s);
}

static void assemble(struct step *s)
{
    static void (*const handlers[ALARMS])(void *arg) = {
        [ALARM_TIMEOUT] = time_out,          [ALARM_STALL] = drop_stalled_output,
        [ALARM_STARVED] = check_for_threads, [ALARM_ADVANCE] = advance,
        [ALARM_TELL_WAIT] = tell_wait,
    };
    const struct step_spec *spec = s->spec;

    s->loop = loop_new();
    for (int i = 0; i < ALARMS; i++)
        s->alarms[i] = timer_new(s->loop, handlers[i], s);
    s->watch = client_watch_new(s->loop, spec->client, on_received, on_disconnect, s);
    s->setting = (struct world_setting){.loop = s->loop, .advancer = s->alarms[ALARM_ADVANCE]};
    s->worlds = worlds_create(spec, &s->setting);
    s->first = worlds_next(s->worlds, NULL);
    s->output = world_output(s->first);
}

static bool has_scripts(const struct step_spec *spec)
{
    const struct run_options *o = spec->options;

    for (unsigned i = 0; o->mpi & QT_MPI_PMI && i < o->program_count; i++)
        if (shell_script_is(&o->programs[i].argv, spec->cwd))
            return true;
    return false;
}

int step_run(const struct step_spec *given)
{
    struct step_spec spec = *given;
    struct step s = {.spec = &spec};

    given_learn(spec.job);
    spec.has_scripts = has_scripts(given);
    spec.sets_threads = rank_environment_sets_threads(given);
    assemble(&s);
    catch_signals(&s);
    check_for_threads(&s);
    if (spec.options->timeout_ms)
        timer_in(s.alarms[ALARM_TIMEOUT], spec.options->timeout_ms);
    timer_in(s.alarms[ALARM_TELL_WAIT], TELL_WAIT_MS);
    loop_run(s.loop);

    int status = world_status(s.first);
    worlds_destroy(s.worlds);
    for (int i = 0; i < ALARMS; i++)
        timer_free(s.alarms[i]);
    loop_free(s.loop);
    return status;
}
