#include "farm/gateway/reservations.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "farm/gateway/task_step.h"
#include "lib/util/hashmap.h"
#include "lib/util/shell.h"
#include "step/controller/rank_resources.h"

struct reservation {
    LIST_ENTRY(reservation) on_host;
    TAILQ_ENTRY(reservation) in_waiting;
    struct reservations *all;
    unsigned node, life, tag;
    uint64_t id;

    /* Until the leader has granted it. */
    bool waits;
    struct remote_request *request;
    qt_farm_msg run;
    uint64_t deadline;

    struct task_step *step; /* from then on, if it is one */
    bool is_lost;           /* with its worker; it is kept until its ranks have ended */
};

LIST_HEAD(host_reservations, reservation);

struct reservations {
    struct loop *loop;
    struct remote *remote;
    const struct job *job;
    const struct strv *devices;
    const struct reservations_ops *ops;
    void *arg;
    qt_parent parent; /* the rank that the farm runs in */
    unsigned hosts, slots_each;
    char *shell;

    struct hashmap by_task; /* but for the lost */
    struct host_reservations *by_host;
    TAILQ_HEAD(, reservation) waiting; /* oldest first */
    struct timer *expiry;
};

static struct hash_key key_of(unsigned node, uint64_t id)
{
    return (struct hash_key){id, node};
}

static void stop_waiting(struct reservation *r)
{
    TAILQ_REMOVE(&r->all->waiting, r, in_waiting);
    r->waits = false;
}

static void discard(struct reservation *r)
{
    remote_cancel(r->request);
    if (r->waits)
        stop_waiting(r);
    if (!r->is_lost)
        hashmap_remove(&r->all->by_task, key_of(r->node, r->id));
    LIST_REMOVE(r, on_host);
    wire_free_farm_msg(&r->run);
    task_step_free(r->step);
    free(r);
}

static void give_back(struct reservation *r)
{
    remote_tell(r->all->remote, QT_LEADER, r->tag, (qt_body){.type = QT_GIVE_SLOTS});
    discard(r);
}

static void answer(struct reservation *r, qt_farm_content content)
{
    struct reservations *all = r->all;
    qt_farm_msg farm_msg = {r->node, r->life, content};

    give_back(r);
    all->ops->to_farm(all->arg, &farm_msg);
}

static void return_task(struct reservation *r, bool is_taken)
{
    answer(r, (qt_farm_content){QT_RETURNED, {.returned = {r->id, .is_taken = is_taken}}});
}

static void expire(void *arg)
{
    struct reservations *all = arg;
    struct reservation *r;

    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it is taken off the list before it is freed
    while ((r = TAILQ_FIRST(&all->waiting)) && r->deadline <= loop_now(all->loop))
        return_task(r, true);
    timer_at(all->expiry, r ? r->deadline : NEVER);
}

/* Those of a step's first host, among the numbers of all its hosts. */
static void name_slots(qt_placement *p, unsigned node, unsigned each, const qt_slots *slots)
{
    size_t before = 0;

    for (unsigned host = 0; host < node - QT_MASTER; host++)
        before += (size_t)slots->ranks.ranks_val[host] * each;

    size_t count = (size_t)slots->ranks.ranks_val[node - QT_MASTER] * each;
    if (before + count > slots->numbers.numbers_len)
        return;
    p->slots.slots_len = (u_int)count;
    p->slots.slots_val = slots->numbers.numbers_val + before;
}

static void add_own_variables(const struct reservation *r, const qt_placement *p,
                              const qt_slots *slots, struct buf *out)
{
    const struct enclosing_rank rank = {
        {.step = slots->step, .node = r->node}, p->slots.slots_len, p->devices_each};

    if (p->devices_each)
        rank_resources_pack_devices(r->all->devices->v[r->node - QT_MASTER],
                                    slots->devices.devices_val, 0, p->devices_each, out);
    rank_resources_pack_parent(r->all->job, &rank, out);
}

static void on_step_over(void *arg, const qt_result *result)
{
    if (result)
        answer(arg, (qt_farm_content){QT_RESULT, {.result = *result}});
    else
        give_back(arg);
}

static void pass_on(struct reservation *r, const qt_slots *slots)
{
    struct reservations *all = r->all;
    qt_farm_msg granted = r->run;
    qt_run *run = &FARM_MSG(&granted).run;
    qt_placement placement = *run->placement;
    struct buf variables = {0};
    struct buf argv = {0};

    run->placement = &placement;
    name_slots(&placement, r->node, run->cpus, slots);
    buf_add(&variables, run->variables.qt_words_val, run->variables.qt_words_len);
    if (placement.is_step) {
        r->step = task_step_new(all->remote, run, slots->step, &variables, on_step_over, r);
        task_step_pack_command(run, all->shell, &argv);
        run->argv = wire_words(&argv);
        run->memory = 0; /* it is the ranks' */
    } else {
        add_own_variables(r, &placement, slots, &variables);
    }
    run->variables = wire_words(&variables);
    all->ops->to_worker(all->arg, &granted);
    buf_free(&variables);
    buf_free(&argv);
    wire_free_farm_msg(&r->run);
    r->run = (qt_farm_msg){.content.type = QT_RECALL};
}

/* One that is refused waits out its time too, since the farm may at once ask for the same. */
static void on_answer(void *arg, const qt_msg *msg)
{
    struct reservation *r = arg;

    r->request = NULL;
    if (msg->body.type != QT_SLOTS)
        return;
    stop_waiting(r);
    pass_on(r, &BODY(msg).slots);
}

static struct remote_request *ask_leader(struct reservation *r)
{
    const struct reservations *all = r->all;
    const qt_run *run = &FARM_MSG(&r->run).run;
    const qt_placement *p = run->placement;
    unsigned *limits = xcalloc(all->hosts, sizeof *limits);
    char command[128];
    qt_take_slots take = {
        .slots_each = run->cpus,
        .limits = {all->hosts, limits},
        .devices_each = p->devices_each,
        .overlaps = p->shares_slots && !p->devices_each,
        .command = command,
        .shares_slots = p->shares_slots,
        .parent = all->parent,
        .for_farm = true,
    };

    snprintf(command, sizeof command, "(farm task %" PRIu64 ") %.90s", r->id,
             *run->name ? run->name : run->command);
    for (unsigned i = 0; i < p->hosts.hosts_len; i++) {
        limits[p->hosts.hosts_val[i].node - QT_MASTER] += p->hosts.hosts_val[i].count;
        take.ranks += p->hosts.hosts_val[i].count;
    }

    struct remote_request *request =
        remote_ask(all->remote, QT_LEADER, (qt_body){QT_TAKE_SLOTS, {.take = take}}, on_answer, r);
    free(limits);
    return request;
}

static void reserve(struct reservations *all, const qt_farm_msg *farm_msg)
{
    struct reservation *r = xcalloc(1, sizeof *r);

    *r = (struct reservation){.all = all,
                              .node = farm_msg->node,
                              .life = farm_msg->life,
                              .id = FARM_MSG(farm_msg).run.id,
                              .waits = true,
                              .deadline = loop_now(all->loop) + QT_GRANT_WAIT_MS};
    wire_copy_farm_msg(farm_msg, &r->run);
    if (!FARM_MSG(&r->run).run.cpus)
        FARM_MSG(&r->run).run.cpus = all->slots_each;
    r->request = ask_leader(r);
    r->tag = remote_request_tag(r->request);
    hashmap_put(&all->by_task, key_of(r->node, r->id), r);
    LIST_INSERT_HEAD(&all->by_host[r->node - QT_MASTER], r, on_host);
    if (TAILQ_EMPTY(&all->waiting))
        timer_at(all->expiry, r->deadline);
    TAILQ_INSERT_TAIL(&all->waiting, r, in_waiting);
}

static bool is_possible(const struct reservations *all, unsigned node, const qt_placement *p)
{
    const qt_placed_ranks *hosts = p->hosts.hosts_val;

    for (unsigned i = 0; i < p->hosts.hosts_len; i++)
        if (hosts[i].node - QT_MASTER >= all->hosts || !hosts[i].count)
            return false;
    return p->hosts.hosts_len && hosts->node == node &&
           (p->is_step || (p->hosts.hosts_len == 1 && hosts->count == 1)) &&
           (!p->devices_each || all->devices->count == all->hosts);
}

static void refuse(struct reservations *all, const qt_farm_msg *farm_msg)
{
    struct report r;

    report_init(&r, CAUSE_VERSION_MISMATCH, "the farm's gateway",
                "a task was placed on hosts or GPUs that job %s does not have", all->job->id);

    qt_report fault = wire_from_report(&r);
    qt_returned returned = {FARM_MSG(farm_msg).run.id, .fault = &fault};
    all->ops->to_farm(
        all->arg,
        &(qt_farm_msg){farm_msg->node, farm_msg->life, {QT_RETURNED, {.returned = returned}}});
}

static void take_run(struct reservations *all, const qt_farm_msg *farm_msg)
{
    const qt_placement *p = FARM_MSG(farm_msg).run.placement;

    if (!p || (p->shares_slots && !p->devices_each && !p->is_step))
        all->ops->to_worker(all->arg, farm_msg);
    else if (is_possible(all, farm_msg->node, p))
        reserve(all, farm_msg);
    else
        refuse(all, farm_msg);
}

static void recall(struct reservations *all, unsigned node)
{
    for (struct reservation *r = LIST_FIRST(&all->by_host[node - QT_MASTER]), *next; r; r = next) {
        next = LIST_NEXT(r, on_host);
        if (r->waits)
            return_task(r, false);
    }
}

void reservations_recall_all(struct reservations *all)
{
    for (unsigned host = 0; host < all->hosts; host++)
        recall(all, host + QT_MASTER);
}

void reservations_from_farm(struct reservations *all, const qt_farm_msg *farm_msg)
{
    qt_farm_msg_type type = farm_msg->content.type;
    struct reservation *cancelled =
        type == QT_CANCEL
            ? hashmap_get(&all->by_task, key_of(farm_msg->node, FARM_MSG(farm_msg).id))
            : NULL;

    if (type == QT_RECALL || type == QT_STOP)
        recall(all, farm_msg->node);
    if (type == QT_RUN)
        take_run(all, farm_msg);
    else if (cancelled && cancelled->waits)
        return_task(cancelled, false);
    else
        all->ops->to_worker(all->arg, farm_msg);
}

void reservations_from_worker(struct reservations *all, const qt_farm_msg *farm_msg)
{
    qt_farm_msg_type type = farm_msg->content.type;
    struct reservation *r = NULL;

    if (type == QT_RESULT)
        r = hashmap_get(&all->by_task, key_of(farm_msg->node, FARM_MSG(farm_msg).result.id));
    else if (type == QT_RETURNED)
        r = hashmap_get(&all->by_task, key_of(farm_msg->node, FARM_MSG(farm_msg).returned.id));

    if (!r)
        all->ops->to_farm(all->arg, farm_msg);
    else if (r->step && type == QT_RESULT)
        task_step_conclude(r->step, farm_msg);
    else
        answer(r, farm_msg->content);
}

void reservations_lose_worker(struct reservations *all, unsigned node)
{
    for (struct reservation *r = LIST_FIRST(&all->by_host[node - QT_MASTER]), *next; r; r = next) {
        next = LIST_NEXT(r, on_host);
        if (!r->step) {
            give_back(r);
        } else if (!r->is_lost) {
            hashmap_remove(&all->by_task, key_of(r->node, r->id));
            r->is_lost = true;
            task_step_abandon(r->step);
        }
    }
}

void reservations_brief(struct reservations *all, const qt_brief *brief)
{
    all->slots_each = MAX(brief->slots_each, 1);
    if (!*brief->shell)
        return;
    free(all->shell);
    all->shell = xstrdup(brief->shell);
}

struct reservations *reservations_new(struct loop *loop, struct remote *r, const struct job *job,
                                      unsigned hosts, const struct strv *devices,
                                      const struct reservations_ops *ops, void *arg)
{
    struct reservations *all = xcalloc(1, sizeof *all);

    *all = (struct reservations){.loop = loop,
                                 .remote = r,
                                 .job = job,
                                 .devices = devices,
                                 .ops = ops,
                                 .arg = arg,
                                 .parent = rank_resources_enclosing(job).place,
                                 .hosts = hosts,
                                 .shell = xstrdup(shell_bash_or_sh())};
    all->by_host = xcalloc(hosts, sizeof *all->by_host);
    all->expiry = timer_new(loop, expire, all);
    TAILQ_INIT(&all->waiting);
    return all;
}

void reservations_free(struct reservations *all)
{
    for (unsigned host = 0; host < all->hosts; host++) {
        for (struct reservation *r = LIST_FIRST(&all->by_host[host]), *next; r; r = next) {
            next = LIST_NEXT(r, on_host);
            discard(r);
        }
    }
    hashmap_free(&all->by_task);
    timer_free(all->expiry);
    free(all->by_host);
    free(all->shell);
    free(all);
}
