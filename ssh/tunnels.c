#include "ssh/tunnels.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/net/net.h"
#include "lib/util/io.h"

enum {
    IDS = 2 * FORWARD_TUNNELS_MAX,
    PIECE = 65536,
    RECORD_MAX = QT_DATA_MAX + 64,
    CREDIT_STEP = FORWARD_WINDOW / 4
};

/* The resolving thread's own, since it may outlive its tunnel. */
struct target {
    struct tunnel *tunnel;
    char host[256];
    unsigned port;
    struct endpoints found;
    struct error err;
};

struct tunnel {
    struct tunnels *all;
    unsigned id;
    int fd;
    struct watch *watch;

    bool connecting;
    struct work *lookup;
    struct target target;
    unsigned tried;

    size_t credit;
    struct buf out; /* with OWED, at most FORWARD_WINDOW ... */
    size_t ours;    /* ... after so many bytes that did not come from the other end */
    size_t owed;
    bool read_over, write_over;
    bool end_came, close_came, close_sent;
};

struct tunnels {
    struct loop *loop;
    bool far;
    const struct tunnels_ops *ops;
    void *arg;
    unsigned count, adopted;
    struct tunnel *by_id[IDS];
};

static bool is_adopted(const struct tunnels *all, unsigned id)
{
    return id % 2 == all->far;
}

static void tell(struct tunnel *t, forward_msg msg)
{
    msg.id = t->id;
    if (!t->close_sent)
        t->all->ops->send(t->all->arg, &msg);
    t->close_sent |= msg.type == FORWARD_CLOSE;
}

static void drop_socket(struct tunnel *t)
{
    watch_free(t->watch);
    t->watch = NULL;
    io_close(&t->fd);
}

static void destroy(struct tunnel *t)
{
    t->all->by_id[t->id] = NULL;
    t->all->count--;
    t->all->adopted -= is_adopted(t->all, t->id);
    work_abandon(t->lookup);
    drop_socket(t);
    buf_free(&t->out);
    free(t);
}

static void pass_data_on(struct tunnel *t)
{
    ssize_t n = t->write_over ? 0 : write(t->fd, t->out.data, t->out.len);

    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;

    /* As ssh does, drop what is for a peer that has left, and still read what it had sent. */
    t->write_over |= n < 0;

    size_t gone = t->write_over ? t->out.len : (size_t)n;
    buf_drop(&t->out, gone);
    buf_trim(&t->out);
    t->owed += gone - MIN(gone, t->ours);
    t->ours -= MIN(gone, t->ours);
    if (t->owed >= CREDIT_STEP) {
        tell(t, (forward_msg){.type = FORWARD_CREDIT, .number = (unsigned)t->owed});
        t->owed = 0;
    }
}

/* After the other end's CLOSE, what is read is dropped: a peer may take the rest of our data only
 * once its own writes have gone through. */
static size_t room_to_read(const struct tunnel *t)
{
    return t->read_over ? 0 : t->close_came ? PIECE : MIN(t->credit, PIECE);
}

/* Call it last: it may free T. */
static void update(struct tunnel *t)
{
    struct tunnels *all = t->all;

    if (t->connecting)
        return;
    if (t->out.len)
        pass_data_on(t);
    if (t->end_came && !t->out.len && !t->write_over) {
        shutdown(t->fd, SHUT_WR);
        t->write_over = true;
    }
    if (!t->write_over || !(t->read_over || t->close_came)) {
        watch_set(t->watch, (room_to_read(t) ? WATCH_READ : 0) | (t->out.len ? WATCH_WRITE : 0));
        return;
    }
    drop_socket(t);
    tell(t, (forward_msg){.type = FORWARD_CLOSE});
    if (t->close_came) {
        destroy(t);
        all->ops->closed(all->arg);
    }
}

static void read_some(struct tunnel *t)
{
    char piece[PIECE];
    ssize_t n = read(t->fd, piece, room_to_read(t));

    if (n > 0 && t->close_came)
        return;
    if (n > 0) {
        t->credit -= (size_t)n;
        tell(t, (forward_msg){.type = FORWARD_DATA, .data = {(u_int)n, piece}});
    } else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
        t->read_over = true;
        tell(t, (forward_msg){.type = FORWARD_END});
    }
}

static void on_ready(void *arg, unsigned events);

static void try_next_address(struct tunnel *t)
{
    struct target *to = &t->target;

    drop_socket(t);
    while (t->fd < 0 && t->tried < to->found.count)
        t->fd = net_connect(&to->found.at[t->tried++], &to->err);
    if (t->fd >= 0) {
        t->watch = watch_new(t->all->loop, t->fd, on_ready, t);
        watch_set(t->watch, WATCH_WRITE);
        return;
    }
    if (to->port)
        error_prefix(&to->err, "forward to %s port %u", to->host, to->port);
    else
        error_prefix(&to->err, "forward to %s", to->host);

    qt_data why = {(u_int)strlen(to->err.text), to->err.text};
    t->all->ops->unreached(t->all->arg, why.qt_data_val, why.qt_data_len);
    tell(t, (forward_msg){.type = FORWARD_CLOSE, .data = why});
    t->connecting = false;
    t->read_over = t->write_over = true;
    update(t);
}

static void on_ready(void *arg, unsigned events)
{
    struct tunnel *t = arg;
    int errnum = t->connecting ? net_connect_error(t->fd) : 0;

    if (errnum) {
        error_sys(&t->target.err, errnum, "connect");
        try_next_address(t);
        return;
    }
    t->connecting = false;
    if (events & WATCH_READ && room_to_read(t))
        read_some(t);
    update(t);
}

static void resolve(void *arg)
{
    struct target *to = arg;

    if (net_resolve(&to->found, to->host, to->port, &to->err) == 0)
        error_set(&to->err, "it has no address");
}

static void on_resolved(void *arg, bool wanted)
{
    struct target *to = arg;

    if (wanted) {
        to->tunnel->lookup = NULL;
        to->tunnel->target = *to;
        try_next_address(to->tunnel);
    }
    free(to);
}

static struct tunnel *create(struct tunnels *all, unsigned id, int fd)
{
    struct tunnel *t = all->by_id[id] = xcalloc(1, sizeof *t);

    *t = (struct tunnel){.all = all, .id = id, .fd = fd, .credit = FORWARD_WINDOW};
    all->count++;
    all->adopted += is_adopted(all, id);
    return t;
}

void tunnels_adopt(struct tunnels *all, int fd, unsigned forward)
{
    unsigned id = all->far;

    while (all->by_id[id])
        id += 2;

    struct tunnel *t = create(all, id, fd);
    t->watch = watch_new(all->loop, fd, on_ready, t);
    tell(t, (forward_msg){.type = FORWARD_OPEN, .number = forward});
    update(t);
}

static bool may_be_opened(const struct tunnels *all, unsigned id)
{
    return id < IDS && !all->by_id[id] && !is_adopted(all, id);
}

bool tunnels_attach(struct tunnels *all, unsigned id, int fd, const struct buf *first,
                    const char *target, const struct error *failure)
{
    if (!may_be_opened(all, id)) {
        io_close(&fd);
        return false;
    }

    struct tunnel *t = create(all, id, fd);
    snprintf(t->target.host, sizeof t->target.host, "%s", target);
    t->target.err = *failure;
    t->connecting = true;
    t->ours = first->len;
    buf_add(&t->out, first->data, first->len);
    if (fd < 0) {
        try_next_address(t);
    } else {
        t->watch = watch_new(all->loop, fd, on_ready, t);
        watch_set(t->watch, WATCH_WRITE);
    }
    return true;
}

void tunnels_put_msg(struct buf *out, const forward_msg *msg)
{
    wire_put(out, WIRE_CODEC(xdr_forward_msg), msg, RECORD_MAX);
}

enum wire_result tunnels_take_msg(struct buf *in, forward_msg *msg)
{
    return wire_take(in, WIRE_CODEC(xdr_forward_msg), msg, sizeof *msg, RECORD_MAX);
}

bool tunnels_connect(struct tunnels *all, unsigned id, const char *host, unsigned port)
{
    if (!may_be_opened(all, id))
        return false;

    struct tunnel *t = create(all, id, -1);
    struct target *to = xcalloc(1, sizeof *to);

    to->tunnel = t;
    to->port = port;
    snprintf(to->host, sizeof to->host, "%s", host);
    t->connecting = true;
    t->lookup = loop_offload(all->loop, resolve, on_resolved, to);
    return true;
}

bool tunnels_take(struct tunnels *all, const forward_msg *msg)
{
    struct tunnel *t = msg->id < IDS ? all->by_id[msg->id] : NULL;
    const qt_data *data = &msg->data;

    if (!t || t->close_came)
        return false;
    if (msg->type == FORWARD_DATA && !t->end_came &&
        t->out.len - t->ours + t->owed + data->qt_data_len <= FORWARD_WINDOW) {
        buf_add(&t->out, data->qt_data_val, data->qt_data_len);
    } else if (msg->type == FORWARD_CREDIT && msg->number <= FORWARD_WINDOW - t->credit) {
        t->credit += msg->number;
    } else if (msg->type == FORWARD_END) {
        t->end_came = true;
    } else if (msg->type == FORWARD_CLOSE) {
        t->close_came = t->end_came = true;
        if (data->qt_data_len)
            all->ops->unreached(all->arg, data->qt_data_val, data->qt_data_len);
    } else {
        return false;
    }
    update(t);
    return true;
}

struct tunnels *tunnels_create(struct loop *loop, bool far, const struct tunnels_ops *ops,
                               void *arg)
{
    struct tunnels *all = xcalloc(1, sizeof *all);

    *all = (struct tunnels){.loop = loop, .far = far, .ops = ops, .arg = arg};
    return all;
}

void tunnels_destroy(struct tunnels *all)
{
    for (unsigned id = 0; id < IDS; id++)
        if (all->by_id[id])
            destroy(all->by_id[id]);
    free(all);
}

unsigned tunnels_count(const struct tunnels *all)
{
    return all->count;
}

bool tunnels_have_room(const struct tunnels *all)
{
    return all->adopted < FORWARD_TUNNELS_MAX;
}
