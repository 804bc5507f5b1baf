#include "guest/held_job.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/ticket.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/common/submission.h"

enum {
    TICKET_LEAST_MS = 20,
    TICKET_MOST_MS = 1000,
    FIRST_LOOK_MS = 2000,
    LOOK_MOST_MS = 30000
};

static int fail(const struct error *err, int status)
{
    error_print(err);
    return status;
}

static int write_script(char *path, struct error *err)
{
    struct buf script = {0};
    int fd = mkstemp(path);

    buf_printf(&script, "#!/bin/sh\nexec ");
    text_shell_quote(&script, PATH_ALLOC);
    buf_printf(&script, "\n");

    bool written = fd >= 0 && io_write_all(fd, script.data, script.len) == 0;
    if (!written)
        error_sys(err, errno, "write the job's script to %s", path);
    io_close(&fd);
    buf_free(&script);
    return written ? 0 : -1;
}

/* qsub would take a word of the user's for the script, and ours for its argument. */
static int review(const struct held_job *h, const struct strv *argv, const char *script)
{
    struct submission s = {.argv = argv->v};
    int status = 0;

    submission_check(&s, h->scheduler);
    if (s.script_name && strcmp(s.script_name, script) != 0) {
        fprintf(stderr, "qtether: '%s' is no option of qsub; put -- before the command\n",
                s.script_name);
        status = EXIT_USAGE;
    } else if (!submission_tell(&s)) {
        status = EXIT_QTETHER;
    }
    submission_free(&s);
    return status;
}

static int submit(struct held_job *h, char *const *args)
{
    char *script = xasprintf("%s/qtether-alloc-XXXXXX", io_temp_directory());
    struct strv argv = {0};
    struct error err;

    strv_add(&argv, "qsub");
    h->scheduler->add_arguments("qtether-alloc", args, &argv);

    int status = write_script(script, &err) < 0 ? fail(&err, EXIT_QTETHER) : 0;
    strv_add(&argv, script);
    if (!status)
        status = review(h, &argv, script);
    if (!status && h->scheduler->submit(argv.v + 1, &h->job, &err) < 0)
        status = fail(&err, EXIT_QTETHER);
    unlink(script);
    strv_free(&argv);
    free(script);
    return status;
}

static bool has_ticket(const struct held_job *h)
{
    struct strv ids = {0};

    ticket_list(h->job.id, &ids);

    bool found = ids.count;
    strv_free(&ids);
    return found;
}

struct job_wait {
    uint64_t running_since, give_up_after;
    char said[sizeof((struct batch_job *)0)->words];
};

static void say_once(const struct held_job *h, struct job_wait *w, const char *what,
                     const char *why)
{
    char news[sizeof w->said];

    snprintf(news, sizeof news, "%s%s%s", what, *why ? ": " : "", why);
    text_make_printable(news, strlen(news));
    if (strcmp(news, w->said) != 0)
        fprintf(stderr, "qtether: job %s %s\n", h->job.id, news);
    memcpy(w->said, news, sizeof news);
}

/* Returns whether there is still hope. */
static bool look(struct held_job *h, struct job_wait *w)
{
    struct batch_job *job = &h->job;
    struct error err;

    job->wants_reason = job->wants_end = true;
    if (h->scheduler->look(job, 1, &err) < 0) {
        say_once(h, w, "could not be looked up", err.text);
        return true;
    }
    w->running_since = job->state == BATCH_RUNNING ? MIN(w->running_since, clock_ms()) : NEVER;
    if (job->state == BATCH_RUNNING && clock_ms() - w->running_since >= w->give_up_after) {
        say_once(h, w, "has run for launch.timeout, and its ticket has not appeared",
                 "its host may not share this home directory");
        return false;
    }
    if (job->state != BATCH_RUNNING)
        say_once(h, w,
                 job->state == BATCH_WAITING ? "waits"
                 : job->state == BATCH_STUCK ? "cannot start"
                                             : "ended before it could be entered",
                 job->words);
    return job->state == BATCH_WAITING || job->state == BATCH_RUNNING;
}

static int await_ticket(struct held_job *h, const sigset_t *interrupts)
{
    struct job_wait w = {.running_since = NEVER};
    uint64_t began = clock_ms();
    uint64_t look_at = began + FIRST_LOOK_MS;
    struct settings settings;
    struct error ignored;

    settings_load(&settings, NULL, &ignored);
    w.give_up_after = settings.launch_timeout;
    for (uint64_t pause = 0;;) {
        struct timespec time = {(time_t)(pause / 1000), (long)(pause % 1000) * 1000000};
        int sig = sigtimedwait(interrupts, NULL, &time);
        uint64_t waited = clock_ms() - began;

        if (sig > 0)
            return EXIT_SIGNAL_BASE + sig;
        if (has_ticket(h))
            return 0;
        if (clock_ms() >= look_at) {
            if (!look(h, &w))
                return EXIT_QTETHER;
            look_at = clock_ms() + MIN(waited / 2, LOOK_MOST_MS);
        }
        pause = MIN(MAX(waited / 100, TICKET_LEAST_MS), TICKET_MOST_MS);
    }
}

void held_job_delete(const struct held_job *h)
{
    struct error err;

    if (*h->job.id && h->scheduler->remove((char *[]){(char *)h->job.id, NULL}, &err) < 0) {
        error_prefix(&err, "job %s was not deleted", h->job.id);
        error_print(&err);
    }
}

int held_job_obtain(struct held_job *h, char *const *args)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct error err;
    sigset_t interrupts;
    sigset_t before;

    *h = (struct held_job){.scheduler = scheduler_submit(scheduler_of_host())};
    if (!h->scheduler) {
        scheduler_explain_lack(&err);
        return fail(&err, EXIT_QTETHER);
    }
    sigemptyset(&interrupts);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;

        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&interrupts, signals[i]);
    }
    sigaddset(&interrupts, SIGPIPE);
    sigprocmask(SIG_BLOCK, &interrupts, &before);

    int status = submit(h, args) ?: await_ticket(h, &interrupts);
    if (status)
        held_job_delete(h);
    else
        sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
