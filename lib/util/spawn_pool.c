#include "lib/util/spawn_pool.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/strv.h"
#include "lib/util/thread.h"

enum {
    THREADS = 2,
    WORDS_MOST = 4096 /* for a script without "#!", they are copied to the thread's stack */
};

/* The child reads its order until it has run its program, and so the order is a copy. */
struct spawn_thread {
    bool runs;
    _Atomic bool busy;
    sem_t ordered, news;
    struct spawn s;
    struct spawn_ids ids;
    struct strv argv, env;
    char *program, *cwd, *fallback_cwd;
    struct buf arg;
    int outcome;
};

static struct spawn_thread threads[THREADS];

_Noreturn static void *serve(void *arg)
{
    struct spawn_thread *t = arg;

    for (;;) {
        if (sem_wait(&t->ordered) < 0)
            continue;
        spawn_sharing(&t->s, t->outcome, &t->news);
        t->busy = false;
        sem_post(&t->news);
    }
}

static struct spawn_thread *free_thread(void)
{
    for (struct spawn_thread *t = threads; t < threads + THREADS; t++) {
        if (!t->runs) {
            sem_init(&t->ordered, 0, 0);
            sem_init(&t->news, 0, 0);
            t->runs = thread_start(NULL, serve, t) == 0;
        }
        if (!t->busy)
            return t->runs ? t : NULL;
    }
    return NULL;
}

static const char *keep_text(char **kept, const char *text)
{
    free(*kept);
    return *kept = text ? xstrdup(text) : NULL;
}

static char *const *keep_words(struct strv *kept, char *const *words)
{
    static char *const none[] = {NULL};

    strv_free(kept);
    strv_add_all(kept, words);
    return kept->count ? kept->v : none;
}

static void copy_order(struct spawn_thread *t, const struct spawn *s, size_t arg_size)
{
    t->s = *s;
    t->s.program = keep_text(&t->program, s->program);
    t->s.cwd = keep_text(&t->cwd, s->cwd);
    t->s.fallback_cwd = keep_text(&t->fallback_cwd, s->fallback_cwd);
    t->s.argv = keep_words(&t->argv, s->argv);
    t->s.env = keep_words(&t->env, s->env);
    t->arg.len = 0;
    if (s->arg) {
        buf_add(&t->arg, s->arg, arg_size);
        t->s.arg = t->arg.data;
    }
    t->s.ids = &t->ids;
    t->ids.pid = 0;
}

/* Returns the child's pid, or 0 if the thread could make none. */
static pid_t give_order(struct spawn_thread *t, int outcome)
{
    t->outcome = outcome;
    t->busy = true;
    sem_post(&t->ordered);
    while (t->busy && !t->ids.pid)
        sem_wait(&t->news);
    return t->ids.pid;
}

pid_t spawn_pooled(const struct spawn *s, size_t arg_size, int *outcome, struct error *err)
{
    struct spawn_thread *t = free_thread();
    size_t words = 0;
    int ends[2];

    while (s->argv[words])
        words++;
    /* An unled group cannot be signalled until its founder is reaped, which a thread does late. */
    if (!t || words > WORDS_MOST || s->group == SPAWN_UNLED_GROUP ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return spawn(s, outcome, err);
    copy_order(t, s, arg_size);

    pid_t pid = give_order(t, ends[1]);
    close(ends[1]);
    if (!pid) {
        close(ends[0]);
        return spawn(s, outcome, err);
    }
    *outcome = ends[0];
    s->ids->group = t->ids.group;
    s->ids->pid = pid;
    return pid;
}
