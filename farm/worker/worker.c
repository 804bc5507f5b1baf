/* qtether-worker HOST COUNT [SLOTS-TO-BIND HAS-CHOSEN-THREADS]: runs a farm's tasks on one host,
 * as in struct worker_host. It is a task of the host's agent, and speaks farm.x on its stdin and
 * stdout. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "farm/worker/status_answer.h"
#include "farm/worker/task_pool.h"
#include "lib/util/cgroup_memory.h"
#include "lib/util/clock.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/proc.h"
#include "lib/util/proc_usage.h"
#include "lib/util/text.h"

enum {
    MEMORY_LOOK_MS = 250,
    FREE_SHARE = 20, /* by default, a twentieth of the memory must be available ... */
    FREE_ENOUGH_MIB = 2048,
    PRESSURE_PERCENT = 20, /* ... and processes may wait for it this much of the time */
    SHUTDOWN_MS = 5000,
};

struct worker {
    struct worker_host host;
    struct buf in;
    qt_farm_msg brief;
    struct task_pool *pool;
    struct status_answer listing;
    uint64_t memory_seen_at;
    bool announced, resting, stopped;
};

struct memory_check {
    const struct worker *worker;
    const char *where;
    struct report *report;
    bool is_short;
};

static void check_memory(void *arg, const struct group_memory *m)
{
    struct memory_check *c = arg;
    int64_t wanted = FARM_MSG(&c->worker->brief).brief.min_free;

    if (wanted < 0 || (*c->where && (uint64_t)wanted >= m->limit))
        wanted = (int64_t)MIN(m->limit / FREE_SHARE, (uint64_t)FREE_ENOUGH_MIB << 20);
    if (c->is_short || !m->limit || m->available >= (uint64_t)wanted)
        return;
    c->is_short = true;
    report_init(c->report, CAUSE_OUT_OF_MEMORY, c->worker->host.name,
                "%u of %u MiB are available%s, and %u are wanted", (unsigned)(m->available >> 20),
                (unsigned)(m->limit >> 20), c->where, (unsigned)(wanted >> 20));
}

static bool is_short_of_memory(const struct worker *w, struct report *r)
{
    struct memory_check check = {w, "", r, false};
    struct proc_usage host = {0};
    struct buf groups = {0};

    if (!FARM_MSG(&w->brief).brief.min_free)
        return false;
    proc_usage_take(&host);
    check_memory(&check, &(struct group_memory){host.memory_total, host.memory_available});
    check.where = " in the job's cgroup";
    /* With no task of ours to end, nothing would ever give the cgroup's memory back. */
    if (task_pool_tend(w->pool).busy)
        proc_read(0, "self/cgroup", &groups);
    cgroup_memory_visit(buf_str(&groups), CGROUP_MOUNT, check_memory, &check);
    buf_free(&groups);
    if (check.is_short || host.memory_pressure < PRESSURE_PERCENT)
        return check.is_short;
    report_init(r, CAUSE_OUT_OF_MEMORY, w->host.name,
                "processes waited for memory for %.0f%% of the last 10 s", host.memory_pressure);
    return true;
}

static void look_at_memory(struct worker *w)
{
    struct report r;

    if (w->announced && clock_ms() - w->memory_seen_at < MEMORY_LOOK_MS)
        return;
    w->memory_seen_at = clock_ms();

    bool resting = is_short_of_memory(w, &r);
    if (w->announced && resting == w->resting)
        return;
    w->announced = true;
    w->resting = resting;
    if (resting) {
        task_pool_send(w->pool, (qt_farm_content){QT_RESTING, {.report = wire_from_report(&r)}});
        task_pool_recall(w->pool);
    } else {
        task_pool_send(w->pool, (qt_farm_content){QT_READY, {.ready = {cgroup_memory_in_all()}}});
    }
}

static void take_brief(struct worker *w, qt_farm_msg *farm_msg)
{
    w->brief = *farm_msg;
    *farm_msg = (qt_farm_msg){.content.type = QT_READY};
    w->pool = task_pool_new(&w->host, &FARM_MSG(&w->brief).brief, clock_ms);
    look_at_memory(w);
}

static void take_run(struct worker *w, qt_run *run)
{
    look_at_memory(w);
    if (w->resting || w->stopped)
        task_pool_send(w->pool, (qt_farm_content){QT_RETURNED, {.returned = {.id = run->id}}});
    else
        task_pool_add(w->pool, run);
}

static void answer_unknown(struct worker *w, qt_farm_msg *farm_msg)
{
    struct buf out = {0};

    if (w->pool) {
        task_pool_send(w->pool, farm_msg->content);
        return;
    }
    wire_put_farm_msg(&out, farm_msg);
    io_write_all(STDOUT_FILENO, out.data, out.len);
    buf_free(&out);
}

static void take(struct worker *w, qt_farm_msg *farm_msg)
{
    qt_farm_msg_type type = farm_msg->content.type;

    if (type == QT_UNKNOWN_FARM_MSG) {
        answer_unknown(w, farm_msg);
    } else if (!w->pool) {
        if (type == QT_BRIEF)
            take_brief(w, farm_msg);
    } else if (type == QT_RUN) {
        take_run(w, &FARM_MSG(farm_msg).run);
    } else if (type == QT_RECALL) {
        task_pool_recall(w->pool);
    } else if (type == QT_STOP) {
        w->stopped = true;
        task_pool_stop(w->pool, false);
    } else if (type == QT_CANCEL) {
        task_pool_cancel(w->pool, FARM_MSG(farm_msg).id);
    } else if (type == QT_INQUIRE) {
        task_pool_describe(w->pool);
    }
}

/* Returns false at the end of the input, or if it is not farm messages. */
static bool read_farm_msgs(struct worker *w)
{
    enum wire_result result;
    qt_farm_msg farm_msg;

    if (io_read_some(STDIN_FILENO, &w->in, QT_DATA_MAX) <= 0)
        return false;
    while ((result = wire_take_farm_msg(&w->in, &farm_msg)) == WIRE_OK) {
        take(w, &farm_msg);
        wire_free_farm_msg(&farm_msg);
    }
    return result == WIRE_MORE;
}

static void serve(struct worker *w, int signals)
{
    for (;;) {
        struct task_pool_needs needs = {.wake_fd = -1};

        if (w->pool && w->resting)
            look_at_memory(w);
        if (w->pool)
            needs = task_pool_tend(w->pool);

        struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = signals, .events = POLLIN},
                               {.fd = needs.wake_fd, .events = POLLIN},
                               {.fd = needs.backlog ? STDOUT_FILENO : -1, .events = POLLOUT},
                               status_answer_wait(&w->listing)};
        poll(fds, COUNT_OF(fds), needs.busy || w->resting ? TASK_POOL_TICK_MS : -1);
        if (fds[1].revents || (fds[0].revents && !read_farm_msgs(w)))
            return;
        if (fds[4].revents)
            status_answer_serve(&w->listing, w->pool);
    }
}

/* A task that cannot be killed is left to the agent, which ends what a failed worker has left. */
static void shut_down(struct task_pool *pool)
{
    uint64_t deadline = clock_ms() + SHUTDOWN_MS;

    task_pool_stop(pool, true);
    while (task_pool_tend(pool).busy) {
        if (clock_ms() > deadline)
            _exit(EXIT_FAILURE);
        poll(NULL, 0, 10);
    }
    task_pool_free(pool);
}

static bool read_arguments(int argc, char **argv, struct worker_host *host)
{
    uint64_t numbers[3] = {0};

    for (int i = 2; i < argc && i - 2 < (int)COUNT_OF(numbers); i++)
        if (!text_uint(argv[i], QT_SLOTS_MAX, &numbers[i - 2]))
            return false;
    *host = (struct worker_host){argv[1], (unsigned)numbers[0], (unsigned)numbers[1], numbers[2]};
    return host->count && host->count <= QT_TASKS_MAX;
}

int main(int argc, char **argv)
{
    struct worker w = {0};
    sigset_t set;

    if (!read_arguments(argc, argv, &w.host)) {
        fprintf(stderr, "%s: only qtether farm starts this program\n", program_invocation_name);
        return EXIT_USAGE;
    }
    status_answer_open(&w.listing);
    fdlimit_raise();
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    serve(&w, signalfd(-1, &set, SFD_CLOEXEC));
    status_answer_close(&w.listing);
    if (w.pool) {
        shut_down(w.pool);
        wire_free_farm_msg(&w.brief);
    }
    buf_free(&w.in);
    return 0;
}
