/* qtether doctor --job: a real job, from submission to its end. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnose/examination.h"
#include "lib/job/eventlog_history.h"
#include "lib/job/report_json.h"
#include "lib/job/statedir.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/table.h"

enum {
    FILE_MAX = 16 << 20,
    POLL_MIN_MS = 500,
    POLL_MAX_MS = 5000
};

static volatile sig_atomic_t interrupted;

static void interrupt(int sig)
{
    (void)sig;
    interrupted = 1;
}

static void catch_interrupts(void (*handler)(int))
{
    signal(SIGINT, handler);
    signal(SIGTERM, handler);
}

static void look(const struct scheduler_submit *scheduler, struct batch_job *job)
{
    struct error err;

    if (scheduler->look(job, 1, &err) < 0) {
        job->state = BATCH_WAITING;
        snprintf(job->words, sizeof job->words, "%.*s", (int)sizeof job->words - 1, err.text);
    } else if (job->copies_output) {
        job->state = BATCH_RUNNING;
    }
}

static bool goes_on(const struct batch_job *job)
{
    return job->state == BATCH_WAITING || job->state == BATCH_RUNNING;
}

static void await_end(const struct exam *exam, const struct scheduler_submit *scheduler,
                      struct batch_job *job)
{
    uint64_t began = clock_ms();

    while (goes_on(job) && !job->wants_reason) {
        uint64_t pause = MIN(POLL_MIN_MS + (clock_ms() - began) / 20, POLL_MAX_MS);

        usleep((useconds_t)pause * 1000);
        job->wants_reason = interrupted || clock_ms() - began >= exam->wait_ms;
        look(scheduler, job);
    }
}

/* Reads one of the job's files, and removes it. */
static void take_file(const struct trial *trial, const char *name, struct buf *text)
{
    char *path = xasprintf("%s/%s", trial->directory, name);
    struct error ignored;

    io_read_file(path, FILE_MAX, text, &ignored);
    unlink(path);
    free(path);
}

/* In a run where the start hook gave up, the job's command never ran, and only the log has the
 * cause. If the last run has REPORTED for itself, it is left out. */
static void add_logged_failures(struct exam *exam, const struct trial *trial, bool reported)
{
    char *directory = statedir_logs(&exam->settings);
    char *path = xasprintf("%s/%s" LOG_SUFFIX, directory, trial->job.id);
    struct eventlog_history history = {0};
    struct log_notes notes;
    struct buf text = {0};
    struct error ignored;
    struct report r;

    io_read_file(path, FILE_MAX, &text, &ignored);
    eventlog_history_add(&history, path, text.data, text.len, &notes);
    for (size_t i = 0, run = 0; history.count && i < history.jobs->count; i++) {
        const struct event *e = &history.jobs->events[i];

        run += e->kind == EVENT_JOB_START;
        if (event_is_failure(e) && (!reported || run < history.jobs->runs)) {
            json_get_report(e->line, &r);
            findings_report(exam->findings, "job", &r);
        }
    }
    eventlog_history_free(&history);
    buf_free(&text);
    free(path);
    free(directory);
}

static void judge(struct exam *exam, const struct trial *trial, uint64_t elapsed_ms)
{
    const struct batch_job *job = &trial->job;
    struct findings *f = exam->findings;
    struct amount elapsed = amount_of_us(elapsed_ms * 1000);
    struct buf out = {0};
    struct buf err = {0};

    take_file(trial, trial->out, &out);
    take_file(trial, trial->err, &err);
    /* A site's prolog may have printed before us. */
    const char *json = strstr(buf_str(&out), "{\n  \"version\":");
    bool reported = json && findings_merge(f, json, NULL);

    add_logged_failures(exam, trial, reported);
    if (job->state == BATCH_STUCK)
        findings_add(f, LEVEL_FAILURE, "job", NULL, "job %s went into error, and was deleted: %s",
                     job->id, job->words);
    else if (goes_on(job))
        findings_add(f, LEVEL_FAILURE, "job", NULL,
                     "job %s had not ended after %s, and was deleted%s%s", job->id, elapsed.s,
                     *job->words ? ": " : "", job->words);
    else if (reported)
        findings_add(f, LEVEL_OK, "job", NULL, "job %s ran and ended, %s after it was submitted",
                     job->id, elapsed.s);
    else
        findings_add(f, LEVEL_FAILURE, "job", NULL, "job %s ended and left no findings in %s: %s",
                     job->id, trial->directory,
                     err.len ? buf_str(&err) : "is that directory shared with its hosts?");
    buf_free(&out);
    buf_free(&err);
}

static int submit(const struct exam *exam, enum scheduler_kind kind, struct trial *trial,
                  struct error *err)
{
    struct strv args = {0};

    if (exam->hosts_named && !exam->hosts.count)
        return error_set(err, "none of the hosts is an execution host");
    int result = scheduler_admin(kind)->trial_arguments(exam, trial, &args, err);
    if (result == 0)
        result = scheduler_submit(kind)->submit(args.v, &trial->job, err);
    strv_free(&args);
    return result;
}

static void submit_and_judge(struct exam *exam, enum scheduler_kind kind, struct trial *trial)
{
    uint64_t began = clock_ms();
    struct error err;

    if (statedir_make(trial->directory, &err) < 0 || submit(exam, kind, trial, &err) < 0) {
        json_t *finding = findings_add(exam->findings, LEVEL_FAILURE, "job", NULL,
                                       "no job was submitted: %s", err.text);
        if (geteuid() == 0)
            json_put_text(finding, "fix", "run this as a user; most sites take no jobs from root");
        return;
    }
    fprintf(stderr, "qtether: waiting for job %s\n", trial->job.id);
    await_end(exam, scheduler_submit(kind), &trial->job);
    if (trial->job.state != BATCH_GONE &&
        scheduler_submit(kind)->remove((char *[]){trial->job.id, NULL}, &err) < 0)
        error_print(&err);
    judge(exam, trial, clock_ms() - began);
}

void doctor_run_trial(struct exam *exam, enum scheduler_kind kind)
{
    char *directory = statedir_path();
    char *out = xasprintf("doctor-%d-%jd.out", (int)getpid(), (intmax_t)time(NULL));
    char *err = xasprintf("%.*s.err", (int)strcspn(out, "."), out);
    struct trial trial = {.argv = (char *[]){PATH_QTETHER, "doctor", "--json", NULL},
                          .directory = directory,
                          .out = out,
                          .err = err};

    catch_interrupts(interrupt); /* so that the job is not left in the queue */
    submit_and_judge(exam, kind, &trial);
    catch_interrupts(SIG_DFL);
    free(err);
    free(out);
    free(directory);
}
