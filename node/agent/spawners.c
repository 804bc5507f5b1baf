#include "node/agent/spawners.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "node/agent/spawner_msg.h"

enum {
    REQUESTS_AT_ONCE = 8,
    NO_FDS_PAUSE_MS = 100
};

struct spawned {
    TAILQ_ENTRY(spawned) entry;
    pid_t pid;                           /* 0 until it has started */
    const struct spawned_events *events; /* NULL once forgotten */
    void *arg;
};

/* A request to a client, a connection that has yet to name its client, or both. */
struct spawner {
    LIST_ENTRY(spawner) entry;
    struct spawners *all;
    unsigned client;
    int fd;
    struct watch *watch;
    pid_t pid; /* 0 until it is ready */
    TAILQ_HEAD(, spawned) children;
    unsigned unanswered;
};

struct spawners {
    struct node *node;
    int listener;
    struct watch *watch;
    struct timer *pause;
    LIST_HEAD(, spawner) list;
    void (*progress)(void *arg);
    void *arg;
};

static struct spawner *add_spawner(struct spawners *all, unsigned client, int fd)
{
    struct spawner *s = xcalloc(1, sizeof *s);

    *s = (struct spawner){.all = all, .client = client, .fd = fd};
    TAILQ_INIT(&s->children);
    LIST_INSERT_HEAD(&all->list, s, entry);
    return s;
}

static struct spawned take_child(struct spawner *s, struct spawned *child)
{
    struct spawned taken = *child;

    TAILQ_REMOVE(&s->children, child, entry);
    free(child);
    return taken;
}

static void remove_spawner(struct spawner *s)
{
    for (struct spawned *c = TAILQ_FIRST(&s->children), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);

        struct spawned child = take_child(s, c);
        if (child.events && child.pid)
            child.events->orphaned(child.arg);
        else if (child.events)
            child.events->not_started(child.arg, EPIPE);
    }
    LIST_REMOVE(s, entry);
    watch_free(s->watch);
    io_close(&s->fd);
    free(s);
}

static struct spawner *find(const struct spawners *all, unsigned client)
{
    struct spawner *s;

    LIST_FOREACH (s, &all->list, entry)
        if (s->client == client)
            return s;
    return NULL;
}

static struct spawned *find_child(const struct spawner *s, pid_t pid)
{
    struct spawned *child;

    TAILQ_FOREACH (child, &s->children, entry)
        if (child->pid == pid)
            return child;
    return NULL;
}

static void take_start(struct spawner *s, const struct spawner_msg *msg, int *outcome)
{
    struct spawned *waiting = find_child(s, 0);

    if (!waiting)
        return;
    s->unanswered--;
    waiting->pid = msg->pid;

    struct spawned child = msg->pid > 0 ? *waiting : take_child(s, waiting);
    if (child.events && msg->pid < 0) {
        child.events->not_started(child.arg, msg->errnum);
    } else if (child.events) {
        child.events->started(child.arg, msg->pid, msg->group, *outcome);
        *outcome = -1;
    }
}

static void take_end(struct spawner *s, const struct spawner_msg *msg)
{
    struct spawned *found = find_child(s, msg->pid);
    struct spawned child = found ? take_child(s, found) : (struct spawned){0};

    if (child.events)
        child.events->ended(child.arg, &msg->end);
}

/* The client writes its number before it hands the socket on. Returns as read() does. */
static ssize_t learn_client(struct spawner *s)
{
    unsigned client = 0;
    ssize_t n = read(s->fd, &client, sizeof client);
    struct spawner *request = client ? find(s->all, client) : NULL;

    if (n <= 0)
        return n;
    if (!request || request->fd >= 0)
        return 0;
    remove_spawner(request);
    s->client = client;
    return n;
}

static ssize_t take_message(struct spawner *s)
{
    struct spawner_msg msg;
    int fds[SPAWNER_FDS_MAX];
    ssize_t n = spawner_msg_receive(s->fd, &msg, fds);

    if (n != sizeof msg)
        return MIN(n, 0);
    if (msg.kind == SPAWNER_READY)
        s->pid = msg.pid;
    else if (msg.kind == SPAWNER_STARTED)
        take_start(s, &msg, &fds[0]);
    else
        take_end(s, &msg);
    io_close(&fds[0]);
    return n;
}

static void on_readable(void *arg, unsigned events)
{
    struct spawner *s = arg;
    struct spawners *all = s->all;
    ssize_t n = s->client ? take_message(s) : learn_client(s);

    (void)events;
    if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
        remove_spawner(s);
    all->progress(all->arg);
}

static void on_caller(void *arg, unsigned events)
{
    struct spawners *all = arg;
    int fd = rendezvous_accept(all->listener, &(pid_t){0}, NULL);

    (void)events;
    if (fd >= 0) {
        struct spawner *s = add_spawner(all, 0, fd);

        s->watch = watch_new(all->node->loop, fd, on_readable, s);
        watch_set(s->watch, WATCH_READ);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
        watch_set(all->watch, 0);
        timer_in(all->pause, NO_FDS_PAUSE_MS);
    }
}

static void resume(void *arg)
{
    watch_set(((struct spawners *)arg)->watch, WATCH_READ);
}

struct spawners *spawners_new(struct node *n, int listener, void (*progress)(void *arg), void *arg)
{
    struct spawners *all = xcalloc(1, sizeof *all);

    *all = (struct spawners){.node = n, .listener = listener, .progress = progress, .arg = arg};
    all->watch = watch_new(n->loop, listener, on_caller, all);
    all->pause = timer_new(n->loop, resume, all);
    resume(all);
    return all;
}

void spawners_free(struct spawners *all)
{
    if (!all)
        return;
    for (struct spawner *s = LIST_FIRST(&all->list), *next; s; s = next) {
        next = LIST_NEXT(s, entry);
        remove_spawner(s);
    }
    watch_free(all->watch);
    timer_free(all->pause);
    free(all);
}

static bool is_served(const struct spawners *all, const struct asker *client)
{
    return all && client->node == QT_LEADER && client->client;
}

struct spawner *spawners_find(const struct spawners *all, const struct asker *client)
{
    return is_served(all, client) ? find(all, client->client) : NULL;
}

void spawners_ask(struct spawners *all, const struct asker *client)
{
    if (!is_served(all, client) || client->client & QT_GUEST || find(all, client->client))
        return;
    add_spawner(all, client->client, -1);
    node_answer(all->node, client, (qt_body){QT_START_SPAWNER, {.client = client->client}});
}

void spawners_forget(struct spawners *all, const struct asker *client)
{
    struct spawner *s = spawners_find(all, client);

    if (s && s->fd < 0)
        remove_spawner(s);
}

void spawners_signal(const struct spawners *all, int sig)
{
    const struct spawner *s;

    if (!all || LIST_EMPTY(&all->list))
        return;
    for (int pass = 0; pass < 2; pass++) { /* the second is for a fork that beat the first */
        struct proc_table *table = proc_table_take();

        LIST_FOREACH (s, &all->list, entry)
            descendants_signal(table, &(struct lineage){.pid = s->pid}, sig);
        proc_table_free(table);
    }
}

bool spawner_busy(const struct spawner *s)
{
    return s && (!s->pid || s->unanswered >= REQUESTS_AT_ONCE);
}

pid_t spawner_pid(const struct spawner *s)
{
    return s ? s->pid : 0;
}

struct spawned *spawner_spawn(struct spawner *s, const struct spawn *spawn,
                              const struct binding *binding, const struct spawned_events *events,
                              void *arg)
{
    int errnum = spawner_msg_place(s->fd, spawn, binding);

    if (errnum) {
        errno = errnum;
        return NULL;
    }

    struct spawned *child = xcalloc(1, sizeof *child);
    *child = (struct spawned){.events = events, .arg = arg};
    TAILQ_INSERT_TAIL(&s->children, child, entry);
    s->unanswered++;
    return child;
}

void spawned_forget(struct spawned *child)
{
    if (child)
        child->events = NULL;
}
