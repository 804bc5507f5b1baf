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

static int submit(struct scheduler_call *call)
{
    char *path = xasprintf("%s/qtether-block.XXXXXX", io_temp_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    int result;

    strv_add(&call->args, path);
    if (fd < 0 || io_write_all(fd, call->script, strlen(call->script)) < 0)
        result = error_sys(&call->err, errno, "write the block's script %s", path);
    else
        result = call->system->submit(call->args.v, call->jobs, &call->err);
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

static int look(struct scheduler_call *call)
{
    if (call->system->look(call->jobs, call->count, &call->err) < 0)
        return -1;
    for (size_t i = 0; i < call->count; i++)
        if (call->jobs[i].state == BATCH_GONE)
            take_last_words(&call->jobs[i], call->logs.v[i]);
    return 0;
}

static int remove_jobs(struct scheduler_call *call)
{
    struct strv ids = {0};

    for (size_t i = 0; i < call->count; i++)
        strv_add(&ids, call->jobs[i].id);

    int result = call->system->remove(ids.v, &call->err);
    for (size_t i = 0; i < call->count; i++)
        unlink(call->logs.v[i]);
    strv_free(&ids);
    return result;
}

static void run(void *arg)
{
    struct scheduler_call *call = arg;

    if (call->kind == CALL_SHAPE)
        call->answer =
            block_request_shape(&call->request, &call->wish, &call->need, call->tasks, &call->err);
    else
        call->failed = (call->kind == CALL_SUBMIT ? submit(call)
                        : call->kind == CALL_LOOK ? look(call)
                                                  : remove_jobs(call)) < 0;
}

static void finish(void *arg, bool wanted)
{
    struct scheduler_call *call = arg;

    if (wanted)
        call->done(call->arg, call);
    block_request_free(&call->request);
    strv_free(&call->args);
    strv_free(&call->logs);
    free(call->script);
    free(call->jobs);
    free(call->blocks);
    free(call);
}

struct scheduler_call *scheduler_call_new(enum scheduler_call_kind kind,
                                          const struct scheduler_submit *system, size_t room)
{
    struct scheduler_call *call = xcalloc(1, sizeof *call);

    *call = (struct scheduler_call){.kind = kind, .system = system};
    call->jobs = xcalloc(room, sizeof *call->jobs);
    call->blocks = xcalloc(room, sizeof *call->blocks);
    return call;
}

struct work *scheduler_call_start(struct scheduler_call *call, struct loop *loop,
                                  void (*done)(void *arg, const struct scheduler_call *call),
                                  void *arg)
{
    call->done = done;
    call->arg = arg;
    return loop_offload(loop, run, finish, call);
}
