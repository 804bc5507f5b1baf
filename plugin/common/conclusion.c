#include "plugin/common/conclusion.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/verdict.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/thread.h"
#include "plugin/scheduler.h"

enum {
    ASK_MS = 2000,
    FILE_MS = 1000
};

/* Shared with a thread that may never return, and so there is one for the whole process. */
static struct {
    const struct end_reader *reader;
    struct end_question question;
    struct job_end end;
    struct buf last_words;
    struct eventlog *resumed;
} shared;

static void *read_end(void *unused)
{
    shared.reader->read(&shared.question, &shared.end);
    return unused;
}

static void *write_last_words(void *unused)
{
    char *path = shared.reader->find_stderr(&shared.question.job);
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    struct stat st;

    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
        io_write_all(fd, shared.last_words.data, shared.last_words.len);
    io_close(&fd);
    buf_free(&shared.last_words);
    free(path);
    return unused;
}

void conclusion_draw(struct eventlog *log, const struct end_reader *reader, struct end_question q)
{
    const struct job_digest *d = eventlog_digest(log);

    if (d->concluded)
        return;
    shared.reader = reader;
    shared.question = q;
    shared.question.deadline = clock_ms() + ASK_MS;
    shared.question.began_ms = d->began_ms;
    REPORT_SET(shared.question.lost_host, "%s", d->lost_host);

    bool known = reader && thread_run_within(ASK_MS + FILE_MS, read_end, NULL);
    eventlog_conclude(log, known ? &shared.end : &(struct job_end){0});

    /* A script that has ended by itself has had its say. */
    if (d->end.kind < END_DELETED && !*d->end.words)
        return;
    buf_printf(&shared.last_words, "qtether: job %s ", d->job);
    verdict_describe(d, &shared.last_words);
    buf_add(&shared.last_words, "\n", 1);
    thread_run_within(FILE_MS, write_last_words, NULL);
}

static void *resume(void *unused)
{
    const struct job *job = &shared.question.job;
    struct settings settings;
    struct error ignored;

    settings_load(&settings, scheduler_pe(), &ignored);
    shared.resumed = eventlog_resume(scheduler_name(job->scheduler), job->id, &settings);
    return unused;
}

void conclusion_draw_for_leader(const struct job *job, const struct end_reader *reader)
{
    shared.question.job = *job;
    if (!thread_run_within(FILE_MS, resume, NULL) || !shared.resumed)
        return;
    conclusion_draw(shared.resumed, reader, (struct end_question){*job, .script_is_over = true});
    eventlog_close(shared.resumed);
}
