#include "farm/blocks/scheduler_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    LOG_MAX = 1 << 20
};

static int submit(struct errand *e)
{
    char *path = xasprintf("%s/qtether-block.XXXXXX", io_temp_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    int result;

    strv_add(&e->args, path);
    if (fd < 0 || io_write_all(fd, e->script, strlen(e->script)) < 0)
        result = error_sys(&e->err, errno, "write the block's script %s", path);
    else
        result = e->system->submit(e->args.v, e->jobs, &e->err);
    if (fd >= 0)
        unlink(path);
    io_close(&fd);
    free(path);
    return result;
}

/* A report's first line says the most; otherwise the last line does. */
static void take_last_words(struct batch_job *job, const char *log)
{
    struct buf text = {0};
    struct error ignored;

    io_read_file(log, LOG_MAX, &text, &ignored);
    buf_add(&text, "\n", 1);
    for (const char *line = text_take_line(&text); line; line = text_take_line(&text))
        if (*line && *line != ' ' && !job->over_limit)
            snprintf(job->words, sizeof job->words, "%s", line);
    buf_free(&text);
    unlink(log);
}

static int look(struct errand *e)
{
    if (e->system->look(e->jobs, e->count, &e->err) < 0)
        return -1;
    for (size_t i = 0; i < e->count; i++)
        if (e->jobs[i].state == BATCH_GONE)
            take_last_words(&e->jobs[i], e->logs.v[i]);
    return 0;
}

static int remove_jobs(struct errand *e)
{
    struct strv ids = {0};

    for (size_t i = 0; i < e->count; i++)
        strv_add(&ids, e->jobs[i].id);

    int result = e->system->remove(ids.v, &e->err);
    for (size_t i = 0; i < e->count; i++)
        unlink(e->logs.v[i]);
    strv_free(&ids);
    return result;
}

static void run(void *arg)
{
    struct errand *e = arg;

    e->failed = (e->kind == ERRAND_SUBMIT ? submit(e)
                 : e->kind == ERRAND_LOOK ? look(e)
                                          : remove_jobs(e)) < 0;
}

static void finish(void *arg, bool wanted)
{
    struct errand *e = arg;

    if (wanted)
        e->done(e->arg, e);
    strv_free(&e->args);
    strv_free(&e->logs);
    free(e->script);
    free(e->jobs);
    free(e->blocks);
    free(e);
}

struct errand *errand_new(enum errand_kind kind, const struct scheduler_submit *system, size_t room)
{
    struct errand *e = xcalloc(1, sizeof *e);

    *e = (struct errand){.kind = kind, .system = system};
    e->jobs = xcalloc(room, sizeof *e->jobs);
    e->blocks = xcalloc(room, sizeof *e->blocks);
    return e;
}

struct work *errand_start(struct errand *e, struct loop *loop,
                          void (*done)(void *arg, const struct errand *e), void *arg)
{
    e->done = done;
    e->arg = arg;
    return loop_offload(loop, run, finish, e);
}
