#include "node/agent/rank_cores.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/job/device_list.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"

/* One run of qtether-topology. */
struct topology_question {
    struct rank_cores *all;
    bool asked;
    pid_t pid; /* 0 once it is answered */
    int fd;
    struct watch *watch;
    struct timer *deadline;
    struct buf answer; /* empty if it failed */
};

struct rank_cores {
    struct node *node;
    void (*learnt)(void *arg);
    void *arg;
    cpu_set_t granted;
    struct topology_question cores, gpus;
    struct core_map map;
    unsigned map_slots, core_count;
};

static void stop_asking(struct topology_question *q)
{
    watch_free(q->watch);
    timer_free(q->deadline);
    q->watch = NULL;
    q->deadline = NULL;
    if (q->pid)
        io_close(&q->fd);
    q->pid = 0;
}

static void on_output(void *arg, unsigned events)
{
    struct topology_question *q = arg;
    ssize_t n;

    (void)events;
    while ((n = io_read_some(q->fd, &q->answer, TOPOLOGY_ANSWER_MAX - q->answer.len)) > 0)
        continue;
    if (n == 0 || errno != EAGAIN)
        watch_set(q->watch, 0);
}

static void on_answered(void *arg, int status)
{
    struct topology_question *q = arg;

    on_output(q, WATCH_READ);
    if (status)
        buf_free(&q->answer);
    stop_asking(q);
    q->all->learnt(q->all->arg);
}

static void on_deadline(void *arg)
{
    struct topology_question *q = arg;

    kill(q->pid, SIGKILL);
    loop_forget_child(q->all->node->loop, q->pid);
    on_answered(q, SIGKILL);
}

/* Returns whether it has its answer. */
static bool ask_once(struct rank_cores *all, struct topology_question *q, char *what)
{
    struct loop *loop = all->node->loop;
    struct error ignored;
    int ends[2];

    if (q->asked || pipe2(ends, O_CLOEXEC) < 0)
        return !q->pid;

    struct spawn s = {
        .argv = (char *[]){PATH_TOPOLOGY, what, NULL}, .fds = {-1, ends[1], -1}, .fd_count = 3};
    pid_t pid = spawn(&s, NULL, &ignored);

    close(ends[1]);
    *q = (struct topology_question){.all = all, .asked = true, .pid = MAX(pid, 0), .fd = ends[0]};
    if (pid < 0) {
        close(q->fd);
        return true;
    }
    io_set_nonblocking(q->fd);
    q->watch = watch_new(loop, q->fd, on_output, q);
    watch_set(q->watch, WATCH_READ);
    q->deadline = timer_new(loop, on_deadline, q);
    timer_in(q->deadline, TOPOLOGY_ANSWER_MS);
    loop_on_exit(loop, pid, on_answered, q);
    return false;
}

static bool may_divide(const struct rank_cores *all, const qt_step *step)
{
    return (step->bind == QT_BIND_SLOTS || step->bind == QT_BIND_SLOTS_OR_SAY) &&
           binding_may_divide(&all->granted, step->host_slots);
}

bool rank_cores_ready(struct rank_cores *all, const qt_step *step)
{
    bool has_cores = !may_divide(all, step) || ask_once(all, &all->cores, "cores");

    return (!step->bind || !step->has_devices || ask_once(all, &all->gpus, "gpus")) && has_cores;
}

/* On PBS, steps with -c count CPUs where others count slots. Only one of the counts can be right.
 */
static bool divide(struct rank_cores *all, const qt_step *step)
{
    if (!may_divide(all, step))
        return false;
    if (!all->map.count && all->map_slots != step->host_slots) {
        free(all->map.units);
        all->map_slots = step->host_slots;
        all->core_count =
            binding_divide(&all->map, buf_str(&all->cores.answer), &all->granted, step->host_slots);
    }
    return all->map.count == step->host_slots;
}

static void say_why_not(struct rank_cores *all, const qt_step *step, const struct asker *owner)
{
    struct report r;

    if (may_divide(all, step) && !all->core_count)
        report_init(&r, CAUSE_LIMIT_REACHED, all->node->host,
                    "--bind slots binds nothing here: %s did not tell the host's cores",
                    PATH_TOPOLOGY);
    else
        report_init(&r, CAUSE_LIMIT_REACHED, all->node->host,
                    "--bind slots binds nothing here: the job has %u slots, and %d CPUs that are "
                    "not one core or thread for each",
                    step->host_slots, CPU_COUNT(&all->granted));
    node_answer_report(all->node, owner, QT_NOTICE, &r);
}

struct core_claim *rank_cores_claim(struct rank_cores *all, const qt_step *step,
                                    const struct core_claim *around, char *const *variables,
                                    const struct asker *owner)
{
    if (!step->bind)
        return NULL;

    const cpu_set_t *within = around ? &around->binding.cpus : &all->granted;
    const char *devices = step->has_devices ? strv_get(variables, DEVICE_LIST_VARIABLE) : NULL;
    bool insists = step->bind == QT_BIND_SLOTS_OR_SAY;
    struct core_claim *claim = xcalloc(1, sizeof *claim);
    cpu_set_t near;

    binding_find_near(buf_str(&all->gpus.answer), devices ? devices : "", &near);
    CPU_AND(&near, &near, within);
    claim->holds_units =
        (insists || !step->parent.step || (around && around->holds_units)) && divide(all, step);
    if (claim->holds_units)
        binding_take(&all->map, step->number, step->slots_each, within, &near, &claim->binding);
    else
        claim->binding.cpus = CPU_COUNT(&near) ? near : *within;
    if (insists && !claim->holds_units && owner)
        say_why_not(all, step, owner);
    if (claim->holds_units || !CPU_EQUAL(&claim->binding.cpus, &all->granted))
        return claim;
    free(claim);
    return NULL;
}

void rank_cores_release(struct rank_cores *all, struct core_claim *claim)
{
    if (claim && claim->holds_units)
        binding_give_back(&all->map, &claim->binding);
    free(claim);
}

struct rank_cores *rank_cores_new(struct node *n, void (*learnt)(void *arg), void *arg)
{
    struct rank_cores *all = xcalloc(1, sizeof *all);

    *all = (struct rank_cores){.node = n, .learnt = learnt, .arg = arg};
    sched_getaffinity(0, sizeof all->granted, &all->granted);
    return all;
}

void rank_cores_free(struct rank_cores *all)
{
    struct topology_question *questions[] = {&all->cores, &all->gpus};

    for (size_t i = 0; i < COUNT_OF(questions); i++) {
        if (questions[i]->pid)
            loop_forget_child(all->node->loop, questions[i]->pid);
        stop_asking(questions[i]);
        buf_free(&questions[i]->answer);
    }
    free(all->map.units);
    free(all);
}
