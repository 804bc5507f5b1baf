#include "lib/util/loop.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/hashmap.h"
#include "lib/util/io.h"
#include "lib/util/mem.h"
#include "lib/util/spawn.h"
#include "lib/util/thread.h"

enum {
    PULSE_MS = 1000, /* the clock is read at least this often ... */
    GAP_MS = 2500,   /* ... so a longer silence means that we were not running */
    THREAD_RETRY_MS = 50,
};

struct timer {
    struct loop *loop;
    struct event *event;
    uint64_t when;
    void (*fire)(void *arg);
    void *arg;
};

struct watch {
    struct event *readable, *writable;
    unsigned events;
    void (*ready)(void *arg, unsigned events);
    void *arg;
};

struct catcher {
    SLIST_ENTRY(catcher) entry;
    struct event *event;
    void (*caught)(void *arg, int sig);
    void *arg;
};

struct exit_watch {
    void (*ended)(void *arg, int status);
    void *arg;
};

struct work {
    LIST_ENTRY(work) in_started;
    STAILQ_ENTRY(work) entry;
    int done_fd;
    bool wanted;
    void (*run)(void *arg);
    void (*done)(void *arg, bool wanted);
    void *arg;
};

struct loop {
    struct event_base *base;
    uint64_t last_read, skipped;
    struct timer *pulse, *reaper;
    SLIST_HEAD(, catcher) catchers;
    struct hashmap children; /* struct exit_watch, by pid */
    int work_pipe[2];        /* carries the address of each finished work */
    struct watch *work_watch;
    struct spawn_end last_end;
    unsigned working;
    STAILQ_HEAD(, work) unstarted;
    struct timer *thread_retry;
};

uint64_t loop_now(struct loop *loop)
{
    uint64_t now = clock_ms();

    if (now - loop->last_read > GAP_MS)
        loop->skipped += now - loop->last_read - PULSE_MS;
    loop->last_read = now;
    return now - loop->skipped;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct timer *t = arg;

    (void)fd, (void)what;
    if (loop_now(t->loop) < t->when) {
        timer_at(t, t->when);
        return;
    }
    t->fire(t->arg);
}

struct timer *timer_new(struct loop *loop, void (*fire)(void *arg), void *arg)
{
    struct timer *t = xcalloc(1, sizeof *t);

    *t = (struct timer){.loop = loop, .fire = fire, .arg = arg};
    t->event = xcheck(evtimer_new(loop->base, on_timer, t));
    return t;
}

void timer_free(struct timer *t)
{
    if (t)
        event_free(t->event);
    free(t);
}

void timer_at(struct timer *t, uint64_t when_ms)
{
    event_del(t->event);
    t->when = when_ms;
    if (when_ms == NEVER)
        return;

    uint64_t now = loop_now(t->loop);
    uint64_t delay = when_ms > now ? when_ms - now : 0;
    event_add(t->event, &(struct timeval){(time_t)(delay / 1000), (long)(delay % 1000) * 1000});
}

void timer_in(struct timer *t, uint64_t delay_ms)
{
    timer_at(t, loop_now(t->loop) + delay_ms);
}

void timer_soon(struct timer *t)
{
    t->when = 0;
    event_active(t->event, EV_TIMEOUT, 1);
}

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    struct watch *w = arg;

    (void)fd;
    w->ready(w->arg, what & EV_READ ? WATCH_READ : WATCH_WRITE);
}

struct watch *watch_new(struct loop *loop, int fd, void (*ready)(void *arg, unsigned events),
                        void *arg)
{
    struct watch *w = xcalloc(1, sizeof *w);

    w->readable = xcheck(event_new(loop->base, fd, EV_READ | EV_PERSIST, on_ready, w));
    w->writable = xcheck(event_new(loop->base, fd, EV_WRITE | EV_PERSIST, on_ready, w));
    w->ready = ready;
    w->arg = arg;
    return w;
}

static void enable(struct event *event, bool on)
{
    if (on)
        event_add(event, NULL);
    else
        event_del(event);
}

void watch_set(struct watch *w, unsigned events)
{
    unsigned changed = w->events ^ events;

    w->events = events;
    if (changed & WATCH_READ)
        enable(w->readable, events & WATCH_READ);
    if (changed & WATCH_WRITE)
        enable(w->writable, events & WATCH_WRITE);
}

void watch_free(struct watch *w)
{
    if (!w)
        return;
    event_free(w->readable);
    event_free(w->writable);
    free(w);
}

static void on_signal(evutil_socket_t sig, short what, void *arg)
{
    struct catcher *c = arg;

    (void)what;
    c->caught(c->arg, sig);
}

void loop_on_signal(struct loop *loop, int sig, void (*caught)(void *arg, int sig), void *arg)
{
    struct catcher *c = xcalloc(1, sizeof *c);
    sigset_t set;

    c->event = xcheck(evsignal_new(loop->base, sig, on_signal, c));
    c->caught = caught;
    c->arg = arg;
    event_add(c->event, NULL);
    SLIST_INSERT_HEAD(&loop->catchers, c, entry);
    sigemptyset(&set);
    sigaddset(&set, sig);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void loop_on_hangup(struct loop *loop, void (*caught)(void *arg, int sig), void *arg)
{
    struct sigaction present;

    if (sigaction(SIGHUP, NULL, &present) == 0 && present.sa_handler != SIG_IGN)
        loop_on_signal(loop, SIGHUP, caught, arg);
}

static void reap(void *arg)
{
    struct loop *loop = arg;
    pid_t pid;

    while ((pid = spawn_reap(-1, WNOHANG, &loop->last_end)) > 0) {
        struct exit_watch *w = hashmap_remove(&loop->children, HASH_KEY(pid));

        if (w)
            w->ended(w->arg, loop->last_end.status);
        free(w);
    }
}

static void on_sigchld(void *arg, int sig)
{
    (void)sig;
    reap(arg);
}

void loop_reap(struct loop *loop)
{
    if (loop->reaper)
        return;
    loop_on_signal(loop, SIGCHLD, on_sigchld, loop);
    loop->reaper = timer_new(loop, reap, loop);
    timer_soon(loop->reaper); /* a child may have ended before the handler was there */
}

void loop_on_exit(struct loop *loop, pid_t pid, void (*ended)(void *arg, int status), void *arg)
{
    struct exit_watch *w = xcalloc(1, sizeof *w);

    *w = (struct exit_watch){ended, arg};
    free(hashmap_put(&loop->children, HASH_KEY(pid), w));
    loop_reap(loop);
}

const struct spawn_end *loop_last_end(const struct loop *loop)
{
    return &loop->last_end;
}

void loop_forget_child(struct loop *loop, pid_t pid)
{
    free(hashmap_remove(&loop->children, HASH_KEY(pid)));
}

/* Work that ends after the loop is known only to the pipe, where a leak check does not look. */
static LIST_HEAD(, work) started_work;

static void *run_work(void *arg)
{
    struct work *work = arg;

    work->run(work->arg);
    io_write_all(work->done_fd, &arg, sizeof arg);
    return NULL;
}

static void start_unstarted(void *arg)
{
    struct loop *loop = arg;

    while (!STAILQ_EMPTY(&loop->unstarted) &&
           thread_start(NULL, run_work, STAILQ_FIRST(&loop->unstarted)) == 0) {
        LIST_INSERT_HEAD(&started_work, STAILQ_FIRST(&loop->unstarted), in_started);
        STAILQ_REMOVE_HEAD(&loop->unstarted, entry);
        loop->working++;
    }
    if (!STAILQ_EMPTY(&loop->unstarted))
        timer_in(loop->thread_retry, THREAD_RETRY_MS);
}

static void finish_work(void *arg, unsigned events)
{
    struct loop *loop = arg;
    void *finished;

    (void)events;
    while (read(loop->work_pipe[0], &finished, sizeof finished) == sizeof finished) {
        struct work *work = finished;

        LIST_REMOVE(work, in_started);
        loop->working--;
        start_unstarted(loop);
        work->done(work->arg, work->wanted);
        free(work);
    }
}

struct work *loop_offload(struct loop *loop, void (*run)(void *arg),
                          void (*done)(void *arg, bool wanted), void *arg)
{
    struct work *work = xcalloc(1, sizeof *work);

    *work = (struct work){
        .done_fd = loop->work_pipe[1], .wanted = true, .run = run, .done = done, .arg = arg};
    STAILQ_INSERT_TAIL(&loop->unstarted, work, entry);
    start_unstarted(loop);
    return work;
}

void work_abandon(struct work *work)
{
    if (work)
        work->wanted = false;
}

static void pulse(void *arg)
{
    struct loop *loop = arg;

    timer_in(loop->pulse, PULSE_MS);
}

struct loop *loop_new(void)
{
    struct loop *loop = xcalloc(1, sizeof *loop);
    struct event_config *config = xcheck(event_config_new());

    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK);
    loop->base = xcheck(event_base_new_with_config(config));
    event_config_free(config);
    if (pipe2(loop->work_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        xcheck(NULL);
    loop->work_watch = watch_new(loop, loop->work_pipe[0], finish_work, loop);
    watch_set(loop->work_watch, WATCH_READ);
    STAILQ_INIT(&loop->unstarted);
    loop->thread_retry = timer_new(loop, start_unstarted, loop);
    loop->last_read = clock_ms();
    loop->pulse = timer_new(loop, pulse, loop);
    pulse(loop);
    signal(SIGPIPE, SIG_IGN);
    return loop;
}

void loop_free(struct loop *loop)
{
    struct exit_watch *w;

    if (!loop)
        return;
    for (struct catcher *c = SLIST_FIRST(&loop->catchers), *next; c; c = next) {
        next = SLIST_NEXT(c, entry);
        event_free(c->event);
        free(c);
    }
    HASHMAP_FOREACH (w, &loop->children)
        free(w);
    hashmap_free(&loop->children);
    timer_free(loop->thread_retry);
    timer_free(loop->pulse);
    timer_free(loop->reaper);
    watch_free(loop->work_watch);
    if (!loop->working) { /* a thread that still hangs will write to it */
        close(loop->work_pipe[0]);
        close(loop->work_pipe[1]);
    }
    event_base_free(loop->base);
    free(loop);
}

void loop_run(struct loop *loop)
{
    event_base_dispatch(loop->base);
}

void loop_stop(struct loop *loop)
{
    event_base_loopexit(loop->base, NULL);
}
