#include "farm/worker/task_cores.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"

/* Returns whether its end was reached. */
static bool read_answer(int fd, struct buf *answer)
{
    uint64_t deadline = clock_ms() + TOPOLOGY_ANSWER_MS;
    ssize_t n = 1;

    for (uint64_t now; n > 0 && (now = clock_ms()) < deadline;)
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(deadline - now)) > 0)
            n = io_read_some(fd, answer, TOPOLOGY_ANSWER_MAX - answer->len);
    return n == 0;
}

/* ANSWER stays empty if it fails. */
static void ask_for_cores(struct buf *answer)
{
    struct spawn_failure failure;
    struct spawn_end end;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;

    struct spawn s = {
        .argv = (char *[]){PATH_TOPOLOGY, "cores", NULL}, .fds = {-1, ends[1], -1}, .fd_count = 3};
    pid_t pid = spawn_blocking(&s, &failure);

    close(ends[1]);
    if (pid > 0 && !read_answer(ends[0], answer))
        kill(pid, SIGKILL);
    close(ends[0]);
    if (pid > 0 && (spawn_reap(pid, 0, &end) < 0 || end.status))
        buf_free(answer);
}

static void divide(struct task_cores *c)
{
    struct buf cores = {0};
    cpu_set_t granted;

    c->divided = true;
    if (sched_getaffinity(0, sizeof granted, &granted) < 0 ||
        !binding_may_divide(&granted, c->slots))
        return;
    ask_for_cores(&cores);
    binding_divide(&c->map, buf_str(&cores), &granted, c->slots);
    buf_free(&cores);
}

bool task_cores_find(struct task_cores *c, const qt_placement *placement, cpu_set_t *cpus)
{
    if (!c->slots || !placement || placement->is_step || !placement->slots.slots_len)
        return false;
    pthread_mutex_lock(&c->lock);
    if (!c->divided)
        divide(c);
    pthread_mutex_unlock(&c->lock);
    CPU_ZERO(cpus);
    for (unsigned i = 0; i < placement->slots.slots_len; i++) {
        unsigned slot = placement->slots.slots_val[i];

        if (slot >= c->map.count)
            return false;
        CPU_OR(cpus, cpus, &c->map.units[slot].cpus);
    }
    return true;
}
