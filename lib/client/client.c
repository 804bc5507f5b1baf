#include "lib/client/client.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/client/bootstrap.h"
#include "lib/client/rendezvous.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"

enum {
    READ_MAX = 256 * 1024,
    DIVERT_LEAST = 8192,
    DIVERTS_AT_ONCE = 4,
    ATTACH_S = 60,
    END_S = 60,
    LOG_MS = 1000,
    LONG_WAIT_MS = 1000,
    TAG_UNHURRIED = 1, /* of client_ask_leader() */
    OPEN_TRIES = 50
};

struct client {
    int fd;
    int last_words; /* -1 unless it is a guest */
    struct job job;
    struct buf in, out;
    bool over;
    struct remote *remote; /* once attached */
    char host[256];
    struct summoned spawner;

    void (*queued)(void *arg);
    void *queued_arg;

    ssize_t (*divert)(void *arg, int fd, size_t len);
    void *divert_arg;
    size_t to_divert, padding; /* what is left of a diverted record */
};

void client_disown(struct client *c)
{
    io_close(&c->fd);
    io_close(&c->last_words);
}

bool client_is_guest(const struct client *c)
{
    return c->last_words >= 0;
}

void client_close(struct client *c)
{
    if (!c)
        return;
    bootstrap_dismiss(&c->spawner);
    remote_destroy(c->remote);
    client_disown(c);
    buf_free(&c->in);
    buf_free(&c->out);
    free(c);
}

const struct job *client_job(const struct client *c)
{
    return &c->job;
}

const char *client_host(const struct client *c)
{
    return c->host;
}

struct remote *client_remote(const struct client *c)
{
    return c->remote;
}

int client_fd(const struct client *c)
{
    return c->fd;
}

short client_events(const struct client *c)
{
    return c->out.len ? POLLIN | POLLOUT : POLLIN;
}

void client_on_queue(struct client *c, void (*queued)(void *arg), void *arg)
{
    c->queued = queued;
    c->queued_arg = arg;
}

static struct buf *queue_of(void *arg)
{
    struct client *c = arg;

    if (c->queued)
        c->queued(c->queued_arg);
    return &c->out;
}

int client_send(struct client *c, const qt_msg *msg, struct error *err)
{
    if (!wire_put_msg(queue_of(c), msg))
        return error_set(err, "the request is over a limit of the protocol (%d MiB in all)",
                         QT_MSG_MAX >> 20);
    return 0;
}

void client_flush(struct client *c)
{
    if (!c->out.len)
        return;

    ssize_t n = send(c->fd, c->out.data, c->out.len, MSG_NOSIGNAL);
    if (n >= 0)
        buf_drop(&c->out, (size_t)n);
    else if (errno != EAGAIN && errno != EINTR)
        buf_drop(&c->out, c->out.len); /* the read that follows finds the end */
}

void client_divert_stdout(struct client *c, ssize_t (*take)(void *arg, int fd, size_t len),
                          void *arg)
{
    c->divert = take;
    c->divert_arg = arg;
}

static bool has_data_to_divert(struct client *c)
{
    if (!c->to_divert && (c->to_divert = wire_take_stdout_head(&c->in, DIVERT_LEAST)))
        c->padding = RNDUP(c->to_divert) - c->to_divert;
    return c->to_divert;
}

/* Never reads past a record's head, so that the data behind it can stay on the socket. */
static ssize_t read_to_next_head(struct client *c)
{
    while (has_data_to_divert(c)) {
        ssize_t taken = c->divert(c->divert_arg, c->fd, c->to_divert);

        if (taken <= 0)
            return taken;
        c->to_divert -= (size_t)taken;
    }

    size_t wanted = c->padding + wire_until_next_head(&c->in);
    ssize_t n = io_read_some(c->fd, &c->in, MIN(wanted, READ_MAX));
    size_t skipped = MIN(c->padding, c->in.len);

    buf_drop(&c->in, skipped);
    c->padding -= skipped;
    return n;
}

static ssize_t read_diverting(struct client *c)
{
    ssize_t n = read_to_next_head(c);

    for (int records = 0; records < DIVERTS_AT_ONCE && n > 0 && has_data_to_divert(c); records++)
        n = read_to_next_head(c);
    return n;
}

void client_pump(struct client *c)
{
    client_flush(c);

    ssize_t n = c->divert ? read_diverting(c) : io_read_some(c->fd, &c->in, READ_MAX);
    c->over |= n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR);
}

int client_next(struct client *c, qt_msg *msg)
{
    enum wire_result result;

    while ((result = wire_take_msg(&c->in, msg)) == WIRE_OK) {
        if (msg->body.type == QT_START_AGENT)
            bootstrap_agent(&c->job, &BODY(msg).command);
        else if (msg->body.type == QT_START_SPAWNER)
            c->over |= !bootstrap_spawner(&c->job, BODY(msg).client, &c->spawner);
        else
            break;
        wire_free_msg(msg);
    }
    if (result == WIRE_OK) {
        if (c->remote)
            remote_take(c->remote, msg);
        return 1;
    }
    return result == WIRE_BAD || c->over ? -1 : 0;
}

int client_wait(struct client *c, qt_msg *msg, int timeout_ms)
{
    uint64_t start = clock_ms();
    int got;

    client_flush(c);
    while (!(got = client_next(c, msg))) {
        uint64_t spent = clock_ms() - start;
        int left = timeout_ms < 0 ? -1 : timeout_ms - (int)MIN(spent, (uint64_t)timeout_ms);

        if (poll(&(struct pollfd){.fd = c->fd, .events = client_events(c)}, 1, left) <= 0)
            return 0;
        client_pump(c);
    }
    return got;
}

/* In steps, so that time for which the job was suspended counts as one of them. */
static int wait_seconds(struct client *c, qt_msg *msg, int seconds)
{
    int got = 0;

    while (seconds-- > 0 && !(got = client_wait(c, msg, 1000)))
        continue;
    return got;
}

void client_loss(const struct client *c, struct report *r)
{
    if (client_is_guest(c)) {
        char here[256] = "";

        if (read(c->last_words, r, sizeof *r) == sizeof *r)
            return;
        gethostname(here, sizeof here - 1);
        report_init(r, CAUSE_LINK_LOST, here,
                    "the process on this host that holds the connection to job %s was killed",
                    c->job.id);
        r->task = TASK_UNKNOWN;
        return;
    }
    report_init(r, CAUSE_AGENT_DIED, c->host, "the job's %s on this host closed its socket",
                remote_self(c->remote) == QT_MASTER ? "leader" : "agent");
    r->task = TASK_UNKNOWN;
    REPORT_SET(r->likely, "it was killed, or the job is ending");
    REPORT_SET(r->check, "qtether why %s", c->job.id);
}

static void note_answer(void *answered, const qt_msg *answer)
{
    (void)answer;
    *(bool *)answered = true;
}

/* REQUEST was made with note_answer() and ANSWERED. */
static int await(struct client *c, struct remote_request *request, const bool *answered,
                 qt_msg_type expected, qt_msg *answer, struct report *r)
{
    int got;

    while ((got = client_wait(c, answer, -1)) >= 0) {
        if (!got)
            continue;

        qt_msg_type type = answer->body.type;
        if (*answered && type == expected)
            return 0;
        if (type == QT_NOTICE || type == QT_FAILED)
            wire_to_report(&BODY(answer).report, r);
        else if (*answered)
            report_init(r, CAUSE_VERSION_MISMATCH, c->host, "a request got an answer of type %u",
                        (unsigned)type);
        wire_free_msg(answer);
        if (type == QT_NOTICE)
            report_print_line(r);
        if (*answered)
            return -1;
    }
    remote_cancel(request);
    client_loss(c, r);
    r->task = TASK_NOT_STARTED;
    return -1;
}

int client_ask(struct client *c, const qt_msg *request, qt_msg_type expected, qt_msg *answer,
               struct report *r)
{
    bool answered = false;
    struct remote_request *asked =
        remote_ask(c->remote, request->node, request->body, note_answer, &answered);

    if (asked)
        return await(c, asked, &answered, expected, answer, r);
    report_init(r, CAUSE_LIMIT_REACHED, c->host, "the request is over a limit of the protocol");
    return -1;
}

int client_ask_leader(struct client *c, qt_body body, qt_msg_type expected, const char *waiting,
                      qt_msg *answer, struct report *r)
{
    uint64_t notice_at = clock_ms() + LONG_WAIT_MS;
    struct error err;
    int got;

    if (client_send(c, &(qt_msg){.node = QT_LEADER, .tag = TAG_UNHURRIED, .body = body}, &err) <
        0) {
        report_init(r, CAUSE_LIMIT_REACHED, c->host, "%s", err.text);
        return -1;
    }
    while ((got = client_wait(c, answer, waiting ? LONG_WAIT_MS : -1)) >= 0) {
        bool failed = got && answer->tag == TAG_UNHURRIED && answer->body.type == QT_FAILED;

        if (got && answer->tag == TAG_UNHURRIED && answer->body.type == expected)
            return 0;
        if (failed)
            wire_to_report(&BODY(answer).report, r);
        if (got)
            wire_free_msg(answer);
        if (failed)
            return -1;
        if (waiting && clock_ms() >= notice_at) {
            fprintf(stderr, "qtether: %s\n", waiting);
            waiting = NULL;
        }
    }
    client_loss(c, r);
    r->task = TASK_NOT_STARTED;
    return -1;
}

void client_log(struct client *c, const char *event)
{
    qt_msg msg = {.node = QT_LEADER, .body = {QT_EVENT, {.json = (char *)event}}};
    struct error ignored;

    client_send(c, &msg, &ignored);
}

void client_await_log(struct client *c, bool on_disk)
{
    uint64_t give_up = clock_ms() + LOG_MS;
    bool answered = false;
    struct remote_request *asked =
        remote_ask(c->remote, QT_LEADER, (qt_body){QT_AWAIT_LOG, {.on_disk = on_disk}}, note_answer,
                   &answered);
    qt_msg msg;

    while (!answered && clock_ms() < give_up && client_wait(c, &msg, LOG_MS) > 0)
        wire_free_msg(&msg);
    if (!answered)
        remote_cancel(asked);
}

void client_warn_of_limits(const qt_hosts *hosts)
{
    if (hosts->one_slot)
        fputs("qtether: in this PE, all tasks on a host may share one slot's memory limit;\n"
              "  see --host-limits in qtether-install(1)\n",
              stderr);
}

int client_hosts(struct client *c, qt_msg *answer, struct report *r)
{
    bool answered = false;
    struct remote_request *asked = remote_ask_hosts(c->remote, note_answer, &answered);

    return await(c, asked, &answered, QT_HOSTS, answer, r);
}

int client_resolve(struct client *c, const char *name, struct resolved_host *found,
                   struct report *r)
{
    qt_msg request = {.node = QT_LEADER, .body = {QT_RESOLVE, {.name = (char *)name}}};
    qt_msg answer;

    if (strlen(name) >= sizeof found->host) {
        report_init(r, CAUSE_HOST_NOT_GRANTED, name, "no host has a name of this length");
        return -1;
    }
    if (client_ask(c, &request, QT_RESOLVED, &answer, r) < 0)
        return -1;

    const qt_resolved *resolved = &BODY(&answer).resolved;
    *found = (struct resolved_host){.node = resolved->host_node, .service = resolved->service};
    snprintf(found->host, sizeof found->host, "%s", resolved->host);
    snprintf(found->own_address, sizeof found->own_address, "%s", resolved->own_address);
    wire_free_msg(&answer);
    return 0;
}

/* Fails with ECONNRESET if the other end went away before it answered. */
static int attach(struct client *c, unsigned flags, struct error *err)
{
    qt_role role = flags & CLIENT_OUTSIDE ? QT_ROLE_OUTSIDE : QT_ROLE_IN_JOB;
    qt_msg msg = {.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, role}}}};
    int rc = 0;

    client_send(c, &msg, err);

    int got = wait_seconds(c, &msg, ATTACH_S);
    gethostname(c->host, sizeof c->host - 1);
    if (got < 0)
        return error_sys(err, ECONNRESET, "%s: agent-died: attach to job %s", c->host, c->job.id);
    if (!got)
        return error_set(err, "%s: agent-stalled: job %s's socket gave no answer in %d s", c->host,
                         c->job.id, ATTACH_S);
    if (msg.body.type != QT_ATTACHED || BODY(&msg).attached.protocol != QT_PROTOCOL) {
        rc = error_set(err, "%s: version-mismatch: job %s was started by another release", c->host,
                       c->job.id);
    } else {
        c->remote = remote_create(BODY(&msg).attached.host_node, queue_of, c);
        snprintf(c->host, sizeof c->host, "%s", BODY(&msg).attached.host);
    }
    wire_free_msg(&msg);
    return rc;
}

static struct client *open_over(struct client fresh, unsigned flags, struct error *err)
{
    struct client *c = xcalloc(1, sizeof *c);

    *c = fresh;
    if (attach(c, flags, err) == 0)
        return c;
    client_close(c);
    return NULL;
}

static struct client *open_once(const struct job *job, unsigned flags, struct error *err)
{
    int fd = rendezvous_connect(job, err);

    return fd < 0 ? NULL
                  : open_over((struct client){.fd = fd, .last_words = -1, .job = *job}, flags, err);
}

struct client *client_open_as_guest(const struct job *job, int socket, int last_words,
                                    struct error *err)
{
    io_set_nonblocking(socket);
    io_set_nonblocking(last_words);
    return open_over((struct client){.fd = socket, .last_words = last_words, .job = *job},
                     CLIENT_OUTSIDE, err);
}

/* When the leader that another client starts fails, we start one too, and so learn why. */
struct client *client_open(const struct job *job, unsigned flags, struct error *err)
{
    bool may_start = (flags & CLIENT_START) && job->may_lead;

    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        struct client *c = open_once(job, flags, err);

        if (c || !may_start || (err->errnum != ENOENT && err->errnum != ECONNRESET))
            return c;
        if (bootstrap_leader(job, NULL, err) < 0)
            return NULL;
    }
    error_set(err, "the leader of job %s went away %d times in a row", job->id, OPEN_TRIES);
    return NULL;
}

struct client *client_open_local(const char *spec, struct job *job, struct error *err)
{
    *job = (struct job){.scheduler = SCHEDULER_LOCAL};
    snprintf(job->id, sizeof job->id, "local-%d-%llx", (int)getpid(),
             (unsigned long long)clock_ms());

    char *value = job_local_value(job);
    setenv(JOB_LOCAL_VARIABLE, value, 1);
    free(value);
    return bootstrap_leader(job, spec, err) < 0 ? NULL : open_once(job, 0, err);
}

int client_end_job(struct client *c, struct error *err)
{
    qt_msg msg = {.node = QT_LEADER, .body.type = QT_END_JOB};
    int got;

    client_send(c, &msg, err);
    while ((got = wait_seconds(c, &msg, END_S)) > 0)
        wire_free_msg(&msg);
    client_close(c);
    return got ? 0 : error_set(err, "the job's leader did not end in %d s", END_S);
}
