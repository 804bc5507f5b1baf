#include "plugin/common/held_command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"

struct held_command {
    const struct start_request *request;
    const struct start_events *events;
    void *arg;
    pid_t pid; /* 0 once reaped */
    int status;
    int fd;
    struct watch *watch;
    struct timer *finish;
    struct error err; /* if PID is -1 */
};

static void finish(void *arg)
{
    struct held_command *h = arg;
    struct report r;

    if (h->pid == 0) {
        h->events->ended(h->arg, h->status);
        return;
    }
    report_init(&r, cause_of_errno(h->err.errnum), h->request->host, "%s could not %s",
                h->request->from, h->err.text);
    h->events->failed(h->arg, &r, true);
}

static void on_output(void *arg, unsigned events)
{
    struct held_command *h = arg;
    char data[4096];
    ssize_t n = read(h->fd, data, sizeof data);

    (void)events;
    if (n > 0) {
        h->events->output(h->arg, data, (size_t)n);
    } else if (n == 0) {
        watch_free(h->watch);
        h->watch = NULL;
        if (h->pid == 0)
            finish(h);
    }
}

static void on_holder_exit(void *arg, int status)
{
    struct held_command *h = arg;

    h->pid = 0;
    h->status = spawn_shell_status(status);
    if (!h->watch)
        finish(h);
}

static pid_t run_holder(struct held_command *h, char *const *prefix)
{
    struct strv argv = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(&h->err, errno, "make a pipe");
    strv_add_all(&argv, (char *[]){PATH_KEEPER, "hold", NULL});
    strv_add_all(&argv, prefix);
    strv_add_all(&argv, h->request->argv);

    struct spawn s = {
        .argv = argv.v,
        .fds = {-1, ends[1], ends[1]},
        .fd_count = 3,
        .group = SPAWN_OWN_GROUP,
    };
    pid_t pid = spawn(&s, NULL, &h->err);
    strv_free(&argv);
    close(ends[1]);
    h->fd = ends[0];
    return pid;
}

void *held_command_start(const struct start_request *request, char *const *prefix,
                         const struct start_events *events, void *arg)
{
    struct held_command *h = xcalloc(1, sizeof *h);

    *h = (struct held_command){.request = request, .events = events, .arg = arg, .fd = -1};
    h->pid = run_holder(h, prefix);
    if (h->pid < 0) {
        h->finish = timer_new(request->loop, finish, h);
        timer_soon(h->finish);
        return h;
    }
    io_set_nonblocking(h->fd);
    h->watch = watch_new(request->loop, h->fd, on_output, h);
    watch_set(h->watch, WATCH_READ);
    loop_on_exit(request->loop, h->pid, on_holder_exit, h);
    return h;
}

void held_command_free(void *attempt)
{
    struct held_command *h = attempt;

    if (h->pid > 0)
        loop_forget_child(h->request->loop, h->pid);
    watch_free(h->watch);
    timer_free(h->finish);
    io_close(&h->fd);
    free(h);
}
