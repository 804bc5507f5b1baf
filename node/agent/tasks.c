#include "node/agent/tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/fdlimit.h"
#include "lib/util/hashmap.h"
#include "node/agent/agent_steps.h"
#include "node/agent/rank_cores.h"
#include "node/agent/task_env.h"
#include "node/common/memory_watch.h"
#include "node/keeper/keeper.h"

enum {
    FDS_A_TASK = 4,
    FDS_KEPT = 32,     /* for the agent's own needs, beside two for each child */
    FORKS_A_TURN = 64, /* so that a large launch does not hold up heartbeats */
};

struct task_entry {
    LIST_ENTRY(task_entry) in_all;
    struct tasks *all;
    struct asker owner;
    struct agent_task *task;
    unsigned step, rank;
    struct core_claim *cores; /* NULL unless it is bound */
};

/* A launch whose tasks are not all started yet. */
struct pending_launch {
    TAILQ_ENTRY(pending_launch) entry;
    struct asker owner;
    qt_launch launch;
    const char *program;
    struct strv argv, env;
    unsigned next;
};

struct tasks {
    struct node *node;
    const struct task_context *context;
    struct hashmap by_owner;
    LIST_HEAD(, task_entry) entries;
    unsigned count;
    TAILQ_HEAD(, pending_launch) pending;
    struct timer *more;
    struct steps *steps;
    struct taps *taps;
    struct rank_cores *cores;
    struct rank_memory *memory;
    struct spawners *spawners;    /* may be NULL */
    struct proc_table *processes; /* NULL, or of this turn of the loop */
    struct timer *turn_over;
    struct oom_watch oom;
    struct timer *sampler;
    struct memory_watch *memory_watch;
};

static struct hash_key key_of(struct asker owner)
{
    return (struct hash_key){(uint64_t)owner.client << 32 | owner.tag, owner.node};
}

static struct agent_task *find_task(const struct tasks *all, struct asker owner)
{
    const struct task_entry *e = hashmap_get(&all->by_owner, key_of(owner));

    return e ? e->task : NULL;
}

static void sample_oom_kills(struct tasks *all)
{
    oom_watch_sample(&all->oom, loop_now(all->node->loop));
    timer_at(all->sampler, all->oom.sampled_at + OOM_WATCH_MS);
}

static void on_sampler(void *arg)
{
    if (((struct tasks *)arg)->count)
        sample_oom_kills(arg);
}

static const struct oom_watch *oom_watch(void *arg)
{
    return &((struct task_entry *)arg)->all->oom;
}

static void forget_processes(void *arg)
{
    struct tasks *all = arg;

    proc_table_free(all->processes);
    all->processes = NULL;
}

static struct proc_table *processes(void *arg)
{
    struct tasks *all = ((struct task_entry *)arg)->all;

    if (!all->processes) {
        all->processes = proc_table_take();
        timer_soon(all->turn_over);
    }
    return all->processes;
}

static void remove_entry(void *arg)
{
    struct task_entry *e = arg;

    hashmap_remove(&e->all->by_owner, key_of(e->owner));
    LIST_REMOVE(e, in_all);
    if (!--e->all->count)
        memory_watch_follow(e->all->memory_watch, 0);
    task_free(e->task);
    rank_cores_release(e->all->cores, e->cores);
    free(e);
}

static bool has_room(struct tasks *all, const struct asker *owner)
{
    struct node *n = all->node;
    unsigned long limit = fdlimit_now();
    unsigned long kept = FDS_KEPT + 2UL * MIN(n->settings.link_fanout, n->hosts);
    struct report r;

    if (all->count >= QT_TASKS_MAX) {
        report_init(&r, CAUSE_LIMIT_REACHED, n->host, "this host already runs %d tasks of the job",
                    QT_TASKS_MAX);
    } else if ((all->count + 1UL) * FDS_A_TASK + kept > limit) {
        report_init(&r, CAUSE_LIMIT_REACHED, n->host,
                    "the agent may open %lu files, which allows the %u tasks that it runs", limit,
                    all->count);
        shortage_explain(EMFILE, &r);
    } else {
        return true;
    }
    task_refuse(n, owner, &r);
    return false;
}

/* A launch's tasks differ in a few variables, which go before the shared ones that they hide. */
static char **task_environment(const struct strv *own, const struct strv *shared)
{
    char **env = xcalloc(own->count + shared->count + 1, sizeof *env);
    size_t count = own->count;

    memcpy(env, own->v, count * sizeof *env);
    for (size_t i = 0; i < shared->count; i++) {
        size_t len = strcspn(shared->v[i], "=") + 1;
        size_t j = 0;

        while (j < own->count &&
               (*own->v[j] != *shared->v[i] || strncmp(own->v[j], shared->v[i], len) != 0))
            j++;
        if (j == own->count)
            env[count++] = shared->v[i];
    }
    return env;
}

/* Takes CORES, which may be NULL. */
static void add_task(struct tasks *all, const struct task_spec *spec, struct core_claim *cores)
{
    static const struct task_ops ops = {oom_watch, processes, remove_entry};
    struct task_entry *e = xcalloc(1, sizeof *e);

    if (!all->count)
        sample_oom_kills(all);
    *e = (struct task_entry){
        .all = all, .owner = spec->owner, .step = spec->step, .rank = spec->rank, .cores = cores};
    e->task = task_start(all->node, spec, &ops, e);
    if (!e->task) {
        rank_cores_release(all->cores, cores);
        free(e);
        return;
    }
    hashmap_put(&all->by_owner, key_of(e->owner), e);
    LIST_INSERT_HEAD(&all->entries, e, in_all);
    if (!all->count++)
        memory_watch_follow(all->memory_watch, getpid());
}

static struct softlimits limits_of(const qt_caller *caller)
{
    struct softlimits limits = {.given = caller->limits_given};

    memcpy(limits.value, caller->limits, sizeof limits.value);
    for (int resource = 0; resource < SOFTLIMITS_COUNT; resource++) {
        struct rlimit64 own;

        if (caller->limits_unsure >> resource & 1 && getrlimit64(resource, &own) == 0 &&
            own.rlim_max == RLIM64_INFINITY)
            limits.given |= 1U << resource;
    }
    return limits;
}

/* The user's own commands do, and our helpers do not. */
static bool takes_spawner(const qt_launch *launch)
{
    return launch->caller || launch->flags & (QT_LAUNCH_AS_TASK | QT_LAUNCH_AS_LOGIN);
}

/* Those of the rank inside which STEP lies, or NULL. */
static const struct core_claim *cores_around(const struct tasks *all, const qt_step *step)
{
    const struct task_entry *e = step->parent.step ? LIST_FIRST(&all->entries) : NULL;

    while (e && (e->step != step->parent.step || e->rank != step->parent.rank))
        e = LIST_NEXT(e, in_all);
    return e ? e->cores : NULL;
}

static void start_next(struct tasks *all, struct pending_launch *b)
{
    const qt_task *wanted = &b->launch.tasks.tasks_val[b->next];
    const char *home = all->context->home;
    bool is_rank = b->launch.step && b->next < b->launch.step->ranks.ranks_len;
    bool anywhere = !*b->launch.cwd || (b->launch.flags & QT_LAUNCH_CWD_MAYBE);
    struct task_spec spec = {
        .owner = {b->owner.node, b->owner.client, b->owner.tag + b->next},
        .program = b->program,
        .argv = b->argv.v,
        .cwd = *b->launch.cwd ? b->launch.cwd : home,
        .fallback_cwd = anywhere ? home : NULL,
        .umask = b->launch.umask,
        .window = b->launch.window,
        .flags = b->launch.flags,
        .wants_input = wanted->wants_input,
        .of_step = b->launch.step,
        .step = is_rank ? b->launch.step->number : 0,
        .spawned_by = is_rank ? b->launch.step->spawned_by : 0,
        .rank = is_rank ? b->launch.step->ranks.ranks_val[b->next] : 0,
        .taps = all->taps,
        .memory = all->memory,
        .memory_limit = is_rank ? b->launch.step->memory_each : 0,
    };
    struct strv own = {0};
    unsigned index = b->next++;

    if (!has_room(all, &spec.owner))
        return;
    if (b->launch.caller)
        spec.limits = limits_of(b->launch.caller);
    if (takes_spawner(&b->launch))
        spec.spawner = spawners_find(all->spawners, &b->owner);
    if (spec.flags & QT_LAUNCH_AS_LOGIN) /* sshd leaves no core files */
        softlimits_set(&spec.limits, RLIMIT_CORE, 0);
    strv_unpack(&own, wanted->variables.variables_val, wanted->variables.variables_len);
    if (!b->launch.step ||
        steps_prepare(all->steps, b->launch.step, index, b->env.v, &spec, &own)) {
        char **env = task_environment(&own, &b->env);
        const qt_step *step = b->launch.step;
        struct core_claim *cores = is_rank
                                       ? rank_cores_claim(all->cores, step, cores_around(all, step),
                                                          own.v, index ? NULL : &spec.owner)
                                       : NULL;

        spec.env = env;
        spec.binding = cores ? &cores->binding : NULL;
        add_task(all, &spec, cores);
        free(env);
    }
    if (spec.extra_fd)
        close(spec.extra_fd);
    strv_free(&own);
}

static void pending_free(struct tasks *all, struct pending_launch *b)
{
    TAILQ_REMOVE(&all->pending, b, entry);
    wire_free_msg(&(qt_msg){.body = {QT_LAUNCH, {.launch = b->launch}}});
    strv_free(&b->argv);
    strv_free(&b->env);
    free(b);
}

static void start_pending(void *arg)
{
    struct tasks *all = arg;
    unsigned forks = 0;

    if (all->node->suspended || all->node->ending)
        return;
    for (struct pending_launch *b = TAILQ_FIRST(&all->pending), *next; b; b = next) {
        next = TAILQ_NEXT(b, entry);

        const struct spawner *spawner = spawners_find(all->spawners, &b->owner);
        bool ready = !b->launch.step || rank_cores_ready(all->cores, b->launch.step);

        while (ready && b->next < b->launch.tasks.tasks_len && !spawner_busy(spawner)) {
            if (forks++ == FORKS_A_TURN) {
                timer_in(all->more, 1);
                return;
            }
            start_next(all, b);
        }
        if (b->next == b->launch.tasks.tasks_len)
            pending_free(all, b);
    }
}

/* Takes the launch out of MSG. */
static void take_launch(struct tasks *all, qt_msg *msg)
{
    struct pending_launch *b = xcalloc(1, sizeof *b);

    b->owner = asker_of(msg);
    b->launch = BODY(msg).launch;
    BODY(msg).launch = (qt_launch){0};
    task_env_make(all->context, all->node, &b->owner, &b->launch, &b->env);
    b->program = task_context_command(all->context, &b->launch, &b->env, &b->argv);
    if (!b->argv.count)
        strv_add(&b->argv, "");
    if (takes_spawner(&b->launch))
        spawners_ask(all->spawners, &b->owner);
    TAILQ_INSERT_TAIL(&all->pending, b, entry);
    timer_soon(all->more);
}

/* CLIENT 0 stands for all of that node's. */
static void abandon(struct tasks *all, unsigned node, unsigned client)
{
    for (struct pending_launch *b = TAILQ_FIRST(&all->pending), *next; b; b = next) {
        next = TAILQ_NEXT(b, entry);
        if (asker_is_among(&b->owner, node, client))
            pending_free(all, b);
    }
    for (struct task_entry *e = LIST_FIRST(&all->entries), *next; e; e = next) {
        next = LIST_NEXT(e, in_all);
        if (asker_is_among(&e->owner, node, client))
            task_abandon(e->task);
    }
    spawners_forget(all->spawners, &(struct asker){node, client, 0});
    steps_abandon(all->steps, node, client);
    taps_forget(all->taps, node, client);
}

static void signal_step(struct tasks *all, const qt_msg *msg)
{
    struct asker asker = asker_of(msg);
    const struct task_entry *e;
    uint64_t count = 0;

    LIST_FOREACH (e, &all->entries, in_all)
        count += task_signal_as_rank(e->task, BODY(msg).on_step.step, (int)BODY(msg).on_step.value);
    node_answer(all->node, &asker, (qt_body){QT_COUNT, {.count = count}});
}

void tasks_take(struct tasks *all, qt_msg *msg)
{
    bool from_leader = msg->node == QT_LEADER && !msg->client;
    struct agent_task *t;

    if (msg->body.type == QT_LAUNCH) {
        take_launch(all, msg);
    } else if (msg->body.type == QT_END_MARKED) {
        add_task(all,
                 &(struct task_spec){
                     .owner = asker_of(msg), .flags = QT_LAUNCH_MARKED, .mark = BODY(msg).mark},
                 NULL);
    } else if (msg->body.type == QT_SIGNAL_STEP) {
        signal_step(all, msg);
    } else if (msg->body.type == QT_TAP || msg->body.type == QT_TAP_CREDIT ||
               msg->body.type == QT_UNTAP) {
        taps_take(all->taps, msg);
    } else if (msg->body.type == QT_CLIENT_GONE) {
        abandon(all, msg->node, msg->client);
    } else if (msg->body.type == QT_HOST_NEWS && from_leader) {
        if (BODY(msg).news.state == QT_HOST_GONE)
            abandon(all, BODY(msg).news.about, 0);
    } else if ((t = find_task(all, asker_of(msg)))) {
        task_take(t, msg);
    }
}

void tasks_follow_suspension(struct tasks *all)
{
    descendants_sweep(all->node->suspended ? SIGSTOP : SIGCONT,
                      all->node->suspended ? HOLDER_NAME : NULL);
    spawners_signal(all->spawners, all->node->suspended ? SIGSTOP : SIGCONT);
    timer_soon(all->more);
}

void tasks_each(const struct tasks *all, void (*visit)(void *arg, const struct agent_task *t),
                void *arg)
{
    const struct task_entry *e;

    LIST_FOREACH (e, &all->entries, in_all)
        visit(arg, e->task);
}

static void start_soon(void *arg)
{
    timer_soon(((struct tasks *)arg)->more);
}

struct tasks *tasks_new(struct node *n, const struct task_context *context, int spawner_listener)
{
    struct tasks *all = xcalloc(1, sizeof *all);

    all->node = n;
    all->context = context;
    TAILQ_INIT(&all->pending);
    all->steps = steps_new(n);
    all->taps = taps_new(n);
    all->cores = rank_cores_new(n, start_soon, all);
    all->memory = rank_memory_new(n->loop);
    all->more = timer_new(n->loop, start_pending, all);
    if (spawner_listener >= 0)
        all->spawners = spawners_new(n, spawner_listener, start_soon, all);
    all->turn_over = timer_new(n->loop, forget_processes, all);
    all->sampler = timer_new(n->loop, on_sampler, all);
    all->memory_watch = memory_watch_new(n);
    return all;
}

void tasks_free(struct tasks *all)
{
    if (!all)
        return;
    for (struct pending_launch *b = TAILQ_FIRST(&all->pending), *next; b; b = next) {
        next = TAILQ_NEXT(b, entry);
        pending_free(all, b);
    }
    for (struct task_entry *e = LIST_FIRST(&all->entries), *next; e; e = next) {
        next = LIST_NEXT(e, in_all);
        remove_entry(e);
    }
    hashmap_free(&all->by_owner);
    spawners_free(all->spawners);
    steps_free(all->steps);
    taps_free(all->taps);
    rank_cores_free(all->cores);
    rank_memory_free(all->memory);
    forget_processes(all);
    timer_free(all->turn_over);
    timer_free(all->more);
    timer_free(all->sampler);
    memory_watch_free(all->memory_watch);
    free(all);
}
