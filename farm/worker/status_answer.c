#include "farm/worker/status_answer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/worker/task_thread.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/json.h"

enum {
    COMMAND_LISTED = 128
};

static const char *awaited_by(const struct task_attempt *a)
{
    enum task_wait what = task_life_wait(&a->life);

    if (a->life.held_since != NEVER)
        return "the reader of its output";
    if (a->process.on_file)
        return "its directory, or a file of its output";
    if (what == TASK_WAITS_FOR_WRITER)
        return "a process that holds its output open";
    return what == TASK_WAITS_FOR_WORK ? "what it has left running" : "";
}

static json_t *describe(const struct task_attempt *a, uint64_t now)
{
    json_t *task = xcheck(json_object());
    char command[COMMAND_LISTED];

    snprintf(command, sizeof command, "%.*s", COMMAND_LISTED - 1, a->task->run.command);
    json_put_count(task, "pid", a->life.reaped ? 0 : (uint64_t)a->process.ids.pid);
    json_put_text(task, "command", command);
    json_put_count(task, "farm_task", a->task->run.id);
    json_put_text(task, "name", a->task->run.name);
    json_put_text(task, "state", a->life.reaped ? "exited" : "unknown");
    json_put_count(task, "age_ms", now - a->began);
    json_put_text(task, "waits_for", awaited_by(a));
    return task;
}

static int by_id(const void *a, const void *b)
{
    uint64_t x = (*(const struct task_attempt *const *)a)->task->run.id;
    uint64_t y = (*(const struct task_attempt *const *)b)->task->run.id;

    return (x > y) - (x < y);
}

static void list_tasks(struct task_pool *pool, json_t *list)
{
    const struct task_attempt **running = xcalloc(pool->thread_count + 1, sizeof(void *));
    const struct task_thread *thread;
    size_t count = 0;

    pthread_mutex_lock(&pool->lock);
    LIST_FOREACH (thread, &pool->threads, entry)
        if (thread->attempt.task)
            running[count++] = &thread->attempt;
    qsort(running, count, sizeof(void *), by_id);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, describe(running[i], task_pool_now(pool)));
    pthread_mutex_unlock(&pool->lock);
    free(running);
}

static void answer(struct status_answer *l, struct task_pool *pool)
{
    json_t *list = xcheck(json_array());

    if (pool)
        list_tasks(pool, list);

    char *text = xcheck(json_dumps(list, JSON_COMPACT));
    buf_printf(&l->unsent, "%s\n", text);
    free(text);
    json_decref(list);
}

void status_answer_serve(struct status_answer *l, struct task_pool *pool)
{
    bool writes = l->unsent.len;
    char question;
    ssize_t n = writes ? write(l->fd, l->unsent.data, l->unsent.len) : read(l->fd, &question, 1);

    if (n > 0 && writes)
        buf_drop(&l->unsent, (size_t)n);
    else if (n > 0)
        answer(l, pool);
    else if (!n || errno != EAGAIN)
        status_answer_close(l);
}

struct pollfd status_answer_wait(const struct status_answer *l)
{
    return (struct pollfd){.fd = l->fd, .events = l->unsent.len ? POLLOUT : POLLIN};
}

void status_answer_open(struct status_answer *l)
{
    struct stat st;
    bool is_given = fstat(QT_LISTING_FD, &st) == 0 && S_ISSOCK(st.st_mode);

    *l = (struct status_answer){.fd = is_given ? QT_LISTING_FD : -1};
}

void status_answer_close(struct status_answer *l)
{
    io_close(&l->fd);
    buf_free(&l->unsent);
}
