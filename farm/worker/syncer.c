#include "farm/worker/syncer.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/fdlimit.h"
#include "lib/util/thread.h"

enum {
    HELD_MAX = 256,
    DESCRIPTOR_SHARE = 16
};

STAILQ_HEAD(sync_group, unsynced);

struct syncer {
    void (*synced)(void *arg, struct unsynced *u, const struct error *err);
    void *arg;
    pthread_t thread;
    _Atomic pid_t thread_id;
    _Atomic uint64_t task;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    struct sync_group waiting;
    unsigned long held, held_max;
    bool closing;
};

static unsigned sync_all(struct syncer *s, struct sync_group *group)
{
    struct strv directories = {0};
    unsigned count = 0;
    struct error err;

    for (const struct unsynced *u = STAILQ_FIRST(group); u; u = STAILQ_NEXT(u, entry)) {
        s->task = u->result.id;
        for (size_t i = 0; i < COUNT_OF(u->files); i++)
            outfile_start_sync(&u->files[i]);
    }
    for (struct unsynced *u = STAILQ_FIRST(group), *next; u; u = next, count++) {
        bool failed = false;

        next = STAILQ_NEXT(u, entry);
        s->task = u->result.id;
        for (size_t i = 0; i < COUNT_OF(u->files); i++)
            failed |= outfile_close(&u->files[i], &directories, &err) < 0;
        s->synced(s->arg, u, failed ? &err : NULL);
    }
    s->task = 0;
    strv_free(&directories);
    return count;
}

static void *serve(void *arg)
{
    struct syncer *s = arg;

    s->thread_id = (pid_t)syscall(SYS_gettid);
    pthread_mutex_lock(&s->lock);
    while (!s->closing || s->held) {
        struct sync_group group = STAILQ_HEAD_INITIALIZER(group);

        if (!s->held) {
            pthread_cond_wait(&s->changed, &s->lock);
            continue;
        }
        STAILQ_CONCAT(&group, &s->waiting);
        pthread_mutex_unlock(&s->lock);

        unsigned count = sync_all(s, &group);
        pthread_mutex_lock(&s->lock);
        s->held -= count;
        pthread_cond_broadcast(&s->changed);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

void syncer_add(struct syncer *s, struct unsynced *u)
{
    pthread_mutex_lock(&s->lock);
    STAILQ_INSERT_TAIL(&s->waiting, u, entry);
    s->held++;
    pthread_cond_broadcast(&s->changed);
    while (s->held > s->held_max)
        pthread_cond_wait(&s->changed, &s->lock);
    pthread_mutex_unlock(&s->lock);
}

uint64_t syncer_task(const struct syncer *s, pid_t *thread)
{
    *thread = s->thread_id;
    return s->task;
}

struct syncer *syncer_new(void (*synced)(void *arg, struct unsynced *u, const struct error *err),
                          void *arg)
{
    struct syncer *s = xcalloc(1, sizeof *s);

    *s = (struct syncer){.synced = synced,
                         .arg = arg,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .held_max = MIN(fdlimit_now() / DESCRIPTOR_SHARE, HELD_MAX)};
    STAILQ_INIT(&s->waiting);

    int errnum = thread_start(&s->thread, serve, s);
    if (!errnum)
        return s;
    free(s);
    errno = errnum;
    return NULL;
}

void syncer_free(struct syncer *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->closing = true;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    free(s);
}
