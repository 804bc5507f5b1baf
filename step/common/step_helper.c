#include "step/common/step_helper.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/text.h"

struct step_helper {
    unsigned node;
    const char *host;
    struct loop *loop;
    struct watch *input, *handover;
    struct timer *advancer;

    const struct step_service *const *services;
    void **running; /* for each service, its state or NULL */
    size_t count;

    struct buf pending; /* of the input */
    struct buf fds;     /* struct handed_fd, for services that do not run yet */
    bool input_ended, fds_ended;
    int status;
    atomic_bool failed;
    pthread_mutex_t stdout_lock;
};

struct loop *step_helper_loop(const struct step_helper *h)
{
    return h->loop;
}

unsigned step_helper_node(const struct step_helper *h)
{
    return h->node;
}

const char *step_helper_host(const struct step_helper *h)
{
    return h->host;
}

void step_helper_wake(struct step_helper *h)
{
    timer_soon(h->advancer);
}

void step_helper_quit(struct step_helper *h, const char *why)
{
    fprintf(stderr, "%s\n", why);
    h->status = EXIT_QTETHER;
    step_helper_wake(h);
}

void step_helper_pass_up(struct step_helper *h, const struct buf *step_msgs)
{
    pthread_mutex_lock(&h->stdout_lock);
    io_write_all(STDOUT_FILENO, step_msgs->data, step_msgs->len);
    pthread_mutex_unlock(&h->stdout_lock);
}

bool step_helper_send(struct step_helper *h, qt_step_content content)
{
    struct buf out = {0};
    bool fits = wire_put_step_msg(&out, &(qt_step_msg){h->node, content});

    step_helper_pass_up(h, &out);
    buf_free(&out);
    return fits;
}

void step_helper_fail(struct step_helper *h, const struct report *r)
{
    if (!atomic_exchange(&h->failed, true))
        step_helper_send(h, (qt_step_content){QT_TROUBLE, {.report = wire_from_report(r)}});
}

bool step_helper_has_failed(const struct step_helper *h)
{
    return h->failed;
}

bool step_msgs_read(struct buf *pending, void (*take)(void *arg, qt_step_msg *step_msg), void *arg)
{
    ssize_t len = io_read_some(STDIN_FILENO, pending, QT_DATA_MAX);
    enum wire_result result;
    qt_step_msg step_msg;

    if (len <= 0)
        return len < 0 && (errno == EINTR || errno == EAGAIN);
    while ((result = wire_take_step_msg(pending, &step_msg)) == WIRE_OK) {
        take(arg, &step_msg);
        wire_free_step_msg(&step_msg);
    }
    return result != WIRE_BAD;
}

static void deliver_fd(struct step_helper *h, const struct handed_fd *handed)
{
    for (size_t i = 0; i < h->count; i++) {
        if (h->running[i] && handed->kind <= HANDED_STDERR &&
            h->services[i]->fd_kinds >> handed->kind & 1) {
            h->services[i]->take_fd(h->running[i], handed);
            return;
        }
    }
    buf_add(&h->fds, handed, sizeof *handed);
}

static void deliver_held_fds(struct step_helper *h)
{
    struct buf held = h->fds;

    h->fds = (struct buf){0};
    for (size_t at = 0; at < held.len; at += sizeof(struct handed_fd))
        deliver_fd(h, (void *)(held.data + at));
    buf_free(&held);
}

/* The ranks whose descriptors are still in the socket would wait for them to be closed. */
static void end_handover(struct step_helper *h)
{
    h->fds_ended = true;
    watch_free(h->handover);
    h->handover = NULL;
    close(HANDOVER_FD);
    for (size_t i = 0; i < h->count; i++)
        if (h->running[i] && h->services[i]->fds_ended)
            h->services[i]->fds_ended(h->running[i]);
}

static void on_handover(void *arg, unsigned events)
{
    struct step_helper *h = arg;
    struct handed_fd fds[HANDOVER_BATCH];
    struct report r;
    ssize_t count;

    (void)events;
    if (h->fds_ended)
        return;
    while ((count = handover_receive(HANDOVER_FD, fds)) > 0)
        for (ssize_t i = 0; i < count; i++)
            deliver_fd(h, &fds[i]);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count < 0) {
        report_sys(&r, cause_of_errno(errno), h->host, errno, "take over the ranks' descriptors");
        r.task = TASK_STARTED;
        shortage_explain(r.errnum, &r);
        step_helper_fail(h, &r);
    }
    end_handover(h);
}

static void deliver(void *arg, qt_step_msg *step_msg)
{
    struct step_helper *h = arg;
    qt_step_msg_type type = step_msg->content.type;
    bool is_ours = step_msg->node == h->node || step_msg->node == QT_EVERY_NODE;

    if (is_ours && type == QT_UNKNOWN_STEP_MSG)
        step_helper_send(h, step_msg->content);
    for (size_t i = 0; i < h->count && !h->status; i++) {
        const struct step_service *service = h->services[i];
        bool starts = is_ours && !h->running[i] && type == service->started_by;

        if (starts)
            h->running[i] = service->create(h);
        if (h->running[i] && (is_ours || service->forwards))
            service->take(h->running[i], step_msg);
        if (starts)
            deliver_held_fds(h);
    }
}

static void end_input(void *arg, int sig)
{
    struct step_helper *h = arg;

    (void)sig;
    for (size_t i = 0; i < h->count && !h->input_ended; i++)
        if (h->running[i] && h->services[i]->input_ended)
            h->services[i]->input_ended(h->running[i]);
    h->input_ended = true;
    watch_set(h->input, 0);
    step_helper_wake(h);
}

/* A message about a rank may need what the agent has handed over for it. */
static void on_input(void *arg, unsigned events)
{
    struct step_helper *h = arg;

    on_handover(h, events);
    if (!step_msgs_read(&h->pending, deliver, h))
        end_input(h, 0);
    step_helper_wake(h);
}

static void advance(void *arg)
{
    struct step_helper *h = arg;
    bool full = false;
    bool busy = false;

    for (size_t i = 0; i < h->count; i++) {
        const struct step_service *service = h->services[i];

        full |= h->running[i] && service->is_full && service->is_full(h->running[i]);
        busy |= h->running[i] && service->is_busy && service->is_busy(h->running[i]);
    }
    watch_set(h->input, full || h->input_ended ? 0 : WATCH_READ);
    if (h->status || (h->input_ended && !busy))
        loop_stop(h->loop);
}

static void serve(struct step_helper *h)
{
    h->loop = loop_new();
    h->input = watch_new(h->loop, STDIN_FILENO, on_input, h);
    h->handover = watch_new(h->loop, HANDOVER_FD, on_handover, h);
    h->advancer = timer_new(h->loop, advance, h);
    watch_set(h->input, WATCH_READ);
    watch_set(h->handover, WATCH_READ);
    loop_on_signal(h->loop, SIGTERM, end_input, h);
    loop_on_signal(h->loop, SIGHUP, end_input, h);
    loop_run(h->loop);
    for (size_t i = h->count; i-- > 0;)
        if (h->running[i])
            h->services[i]->destroy(h->running[i]);
    timer_free(h->advancer);
    watch_free(h->handover);
    watch_free(h->input);
    loop_free(h->loop);
}

int step_helper_main(int argc, char **argv, const struct step_service *const *services)
{
    struct step_helper h = {.services = services, .stdout_lock = PTHREAD_MUTEX_INITIALIZER};
    uint64_t node;

    if (argc != 3 || !text_uint(argv[1], QT_NODES_MAX, &node)) {
        fprintf(stderr, "%s: only qtether starts this program\n", program_invocation_name);
        return EXIT_USAGE;
    }
    h.node = (unsigned)node;
    h.host = argv[2];
    while (services[h.count])
        h.count++;
    h.running = xcalloc(h.count + 1, sizeof *h.running);
    fdlimit_raise();
    signal(SIGXFSZ, SIG_IGN);
    serve(&h);
    free(h.running);
    buf_free(&h.fds);
    buf_free(&h.pending);
    return h.status;
}
