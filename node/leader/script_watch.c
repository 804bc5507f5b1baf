#include "node/leader/script_watch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/proc.h"

enum {
    SEARCH_MS = 2000,
    LOOK_MS = 500,
    LOOK_WITHOUT_PIDFD_MS = 100
};

struct search {
    struct script *script;
    pid_t (*find)(void);
    pid_t found;
    bool hinted; /* when it began */
};

struct script {
    struct loop *loop;
    const struct scheduler_start *scheduler;
    const struct script_ops *ops;
    void *arg;
    pid_t pid, session;
    bool stopped;
    struct timer *timer;
    struct work *search;
    int pidfd;
    struct watch *watch;
};

static void end(void *arg, unsigned events)
{
    struct script *s = arg;

    (void)events;
    if (s->watch)
        watch_set(s->watch, 0);
    timer_at(s->timer, NEVER);
    s->ops->ended(s->arg);
}

static void look(struct script *s)
{
    struct proc_state state;

    timer_in(s->timer, s->watch ? LOOK_MS : LOOK_WITHOUT_PIDFD_MS);
    if (!proc_state(s->pid, &state)) {
        if (kill(s->pid, 0) < 0 && errno == ESRCH) /* and not just a lack of descriptors */
            end(s, 0);
    } else if (state.code == 'Z' && state.threads <= 1) {
        end(s, 0);
    } else if (s->stopped != (state.code == 'T')) {
        s->stopped = !s->stopped;
        s->ops->stopped(s->arg, s->stopped);
    }
}

static void follow(struct script *s, pid_t pid)
{
    s->pid = pid;
    s->ops->found(s->arg, pid);
#ifdef SYS_pidfd_open
    s->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
#endif
    if (s->pidfd >= 0) {
        s->watch = watch_new(s->loop, s->pidfd, end, s);
        watch_set(s->watch, WATCH_READ);
    }
    timer_soon(s->timer);
}

static void run_search(void *arg)
{
    struct search *search = arg;

    search->found = search->find();
}

static void search_done(void *arg, bool wanted)
{
    struct search result = *(struct search *)arg;
    struct script *s = result.script;

    free(arg);
    if (!wanted)
        return;
    s->search = NULL;
    if (result.found < 0)
        end(s, 0);
    else if (result.found > 0 || result.hinted)
        follow(s, result.found ? result.found : s->session);
    else
        timer_in(s->timer, s->session ? 0 : SEARCH_MS);
}

static void on_timer(void *arg)
{
    struct script *s = arg;

    if (s->pid) {
        look(s);
    } else if (!s->search) {
        struct search *search = xcalloc(1, sizeof *search);

        *search = (struct search){s, s->scheduler->find_script, 0, s->session > 0};
        s->search = loop_offload(s->loop, run_search, search_done, search);
    }
}

void script_hint(struct script *s, pid_t pid)
{
    if (s->pid || s->session)
        return;

    pid_t session = getsid(pid);
    s->session = MAX(session, 0);
    timer_soon(s->timer);
}

struct script *script_watch(struct loop *loop, const struct scheduler_start *scheduler, pid_t pid,
                            const struct script_ops *ops, void *arg)
{
    struct script *s = xcalloc(1, sizeof *s);

    *s = (struct script){.loop = loop, .scheduler = scheduler, .ops = ops, .arg = arg, .pidfd = -1};
    s->timer = timer_new(loop, on_timer, s);
    if (pid)
        follow(s, pid);
    else
        timer_in(s->timer, SEARCH_MS);
    return s;
}

void script_free(struct script *s)
{
    if (!s)
        return;
    work_abandon(s->search);
    watch_free(s->watch);
    io_close(&s->pidfd);
    timer_free(s->timer);
    free(s);
}
