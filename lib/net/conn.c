#include "lib/net/conn.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    HANDSHAKE_BYTES_MAX = 8192,
    RECORD = 16384,         /* TLS's largest */
    READ_FIRST = 4096,      /* a stream that fills its reads gets larger ones */
    READ_MAX = 256 * 1024,  /* in one turn, so that other streams get theirs */
    SEAL_AHEAD = 512 * 1024 /* encrypted and waiting for the socket */
};

/* TLS reads from RAW_IN and writes to RAW_OUT, and not to the socket, so that one system call
 * moves many records. */
struct conn {
    int fd;
    struct watch *watch;
    struct timer *turn, *deadline;
    const struct conn_ops *ops;
    void *arg;
    void (*done)(void *arg);
    struct buf in, out, raw_in, raw_out;
    SSL *session;
    struct fingerprint peer;
    size_t handshake_bytes, read_size;
    bool handshaking, reading, closing;
    bool fresh; /* the owner has not seen all that is in IN or RAW_IN */
    int ended;  /* -1 while open, then 0 or an errno */
};

static int bio_read(BIO *bio, char *data, int len)
{
    struct conn *c = BIO_get_data(bio);
    size_t n = MIN((size_t)len, c->raw_in.len);

    BIO_clear_retry_flags(bio);
    if (!n) {
        BIO_set_retry_read(bio);
        return -1;
    }
    memcpy(data, c->raw_in.data, n);
    buf_drop(&c->raw_in, n);
    return (int)n;
}

static int bio_write(BIO *bio, const char *data, int len)
{
    struct conn *c = BIO_get_data(bio);

    buf_add(&c->raw_out, data, (size_t)len);
    return len;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_new(struct conn *c)
{
    static BIO_METHOD *method;

    if (!method) {
        method = xcheck(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "conn"));
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = xcheck(BIO_new(method));
    BIO_set_data(bio, c);
    BIO_set_init(bio, 1);
    return bio;
}

static void end(struct conn *c, int errnum)
{
    if (c->ended < 0)
        c->ended = errnum;
}

static void check_tls(struct conn *c, int result)
{
    int problem = SSL_get_error(c->session, result);

    if (problem != SSL_ERROR_WANT_READ)
        end(c, problem == SSL_ERROR_ZERO_RETURN ? 0 : EPROTO);
    ERR_clear_error();
}

static void receive(struct conn *c)
{
    size_t max = c->handshaking ? HANDSHAKE_BYTES_MAX - c->handshake_bytes : c->read_size;
    ssize_t n = io_read_some(c->fd, c->session ? &c->raw_in : &c->in, max);

    if (n > 0) {
        c->fresh = true;
        if ((size_t)n == c->read_size)
            c->read_size = MIN(4 * c->read_size, READ_MAX);
        c->handshake_bytes += c->handshaking ? (size_t)n : 0;
    } else if (n == 0) {
        end(c, 0);
    } else if (errno != EAGAIN && errno != EINTR) {
        end(c, errno);
    }
}

static void unseal(struct conn *c)
{
    while (c->raw_in.len || SSL_pending(c->session)) {
        int n = SSL_read(c->session, buf_reserve(&c->in, RECORD), RECORD);

        if (n <= 0) {
            check_tls(c, n);
            return;
        }
        c->in.len += (size_t)n;
    }
}

/* Makes one record from the front of PLAIN. */
static bool seal_record(struct conn *c, struct buf *plain)
{
    int n = SSL_write(c->session, plain->data, (int)MIN(plain->len, RECORD));

    if (n > 0)
        buf_drop(plain, (size_t)n);
    else
        check_tls(c, n);
    return n > 0;
}

static bool may_seal(const struct conn *c)
{
    return !c->handshaking && c->raw_out.len < SEAL_AHEAD;
}

static void seal(struct conn *c)
{
    while (c->out.len && may_seal(c) && seal_record(c, &c->out))
        continue;
}

/* Takes whole records from DATA, of which the first begins with what waits in OUT. */
static void seal_in_passing(struct conn *c, struct buf *data)
{
    size_t fill = RECORD - c->out.len;

    buf_add(&c->out, data->data, fill);
    buf_drop(data, fill);
    seal(c);
    while (!c->out.len && data->len >= RECORD && may_seal(c) && seal_record(c, data))
        continue;
}

/* Takes from OUT and then DATA what the socket has room for. transmit() meets any error again. */
static void send_in_passing(struct conn *c, struct buf *data)
{
    struct iovec parts[] = {{c->out.data, c->out.len}, {data->data, data->len}};
    ssize_t n = sendmsg(c->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    size_t sent = (size_t)MAX(n, 0);
    size_t ours = MIN(sent, c->out.len);

    buf_drop(&c->out, ours);
    buf_drop(data, sent - ours);
}

/* Returns whether the socket is full. */
static bool transmit(struct conn *c)
{
    struct buf *raw = c->session ? &c->raw_out : &c->out;

    for (;;) {
        if (c->session)
            seal(c);
        if (!raw->len)
            return false;

        ssize_t n = send(c->fd, raw->data, raw->len, MSG_NOSIGNAL);
        if (n >= 0) {
            buf_drop(raw, (size_t)n);
        } else if (errno == EAGAIN || errno == EINTR) {
            return true;
        } else {
            int errnum = errno;

            c->read_size = READ_MAX;
            receive(c); /* the peer's last words may say why it left */
            c->ended = errnum;
            return false;
        }
    }
}

/* Returns whether the handshake has just ended well. */
static bool shake_hands(struct conn *c)
{
    int result = SSL_do_handshake(c->session);

    if (result <= 0) {
        check_tls(c, result);
        if (c->handshake_bytes == HANDSHAKE_BYTES_MAX)
            end(c, EPROTO);
        return false;
    }
    if (!key_of_peer(c->session, &c->peer)) {
        end(c, EPROTO);
        return false;
    }
    c->handshaking = false;
    return true;
}

static void finish_closing(void *arg)
{
    struct conn *c = arg;
    void (*done)(void *) = c->done;
    void *done_arg = c->arg;

    conn_free(c);
    if (done)
        done(done_arg);
}

/* Input is read and dropped meanwhile: closing with some unread would reset the connection, and
 * the peer could lose our last words. */
static void continue_closing(struct conn *c)
{
    buf_drop(&c->in, c->in.len);
    buf_drop(&c->raw_in, c->raw_in.len);
    if (c->ended >= 0)
        finish_closing(c);
    else if (!conn_queued(c))
        shutdown(c->fd, SHUT_WR);
}

/* Makes at most one callback, as its last act, since that may free C. */
static void take_turn(void *arg)
{
    struct conn *c = arg;
    bool secured = c->handshaking && shake_hands(c);
    bool had_output = !c->handshaking && c->out.len + c->raw_out.len > 0;
    bool full = transmit(c);
    bool has_input = c->reading && c->fresh;
    bool drained = had_output && !full && c->ops->drained;
    bool listening = c->reading || c->handshaking;

    watch_set(c->watch,
              c->ended >= 0 ? 0 : (listening ? WATCH_READ : 0) | (full ? WATCH_WRITE : 0));
    if (c->closing) {
        continue_closing(c);
        return;
    }
    if (!secured && drained && c->ended < 0) {
        if (has_input)
            timer_soon(c->turn);
        c->ops->drained(c->arg, c);
        return;
    }
    if (has_input && c->session)
        unseal(c);
    if ((secured || has_input) && c->ended >= 0)
        timer_soon(c->turn);
    if (secured) {
        c->ops->secured(c->arg, c);
    } else if (has_input) {
        c->fresh = false;
        c->ops->input(c->arg, c);
    } else if (c->ended >= 0) {
        c->ops->closed(c->arg, c, c->ended);
    }
}

static void on_ready(void *arg, unsigned events)
{
    if (events & WATCH_READ)
        receive(arg);
    take_turn(arg);
}

static struct conn *conn_new(struct loop *loop, int fd, const struct conn_ops *ops, void *arg)
{
    struct conn *c = xcalloc(1, sizeof *c);

    *c = (struct conn){.fd = fd, .ops = ops, .arg = arg, .read_size = READ_FIRST, .ended = -1};
    c->watch = watch_new(loop, fd, on_ready, c);
    c->turn = timer_new(loop, take_turn, c);
    c->deadline = timer_new(loop, finish_closing, c);
    watch_set(c->watch, WATCH_READ);
    return c;
}

struct conn *conn_plain(struct loop *loop, int fd, const struct conn_ops *ops, void *arg)
{
    struct conn *c = conn_new(loop, fd, ops, arg);

    c->reading = true;
    return c;
}

struct conn *conn_tls(struct loop *loop, int fd, struct key *key, bool server,
                      const struct conn_ops *ops, void *arg)
{
    struct conn *c = conn_new(loop, fd, ops, arg);
    BIO *bio = bio_new(c);

    c->session = key_session(key, server);
    c->handshaking = true;
    SSL_set_bio(c->session, bio, bio);
    if (!server)
        timer_soon(c->turn);
    return c;
}

void conn_free(struct conn *c)
{
    if (!c)
        return;
    watch_free(c->watch);
    timer_free(c->turn);
    timer_free(c->deadline);
    SSL_free(c->session);
    close(c->fd);
    buf_free(&c->in);
    buf_free(&c->out);
    buf_free(&c->raw_in);
    buf_free(&c->raw_out);
    free(c);
}

void conn_close(struct conn *c, uint64_t timeout_ms, void (*done)(void *arg), void *arg)
{
    c->closing = c->reading = true;
    c->done = done;
    c->arg = arg;
    timer_in(c->deadline, timeout_ms);
    timer_soon(c->turn);
}

void conn_hand_over(struct conn *c, const struct conn_ops *ops, void *arg)
{
    c->ops = ops;
    c->arg = arg;
    c->fresh |= c->in.len > 0;
    timer_soon(c->turn);
}

void conn_read(struct conn *c, bool on)
{
    if (c->reading == on)
        return;
    c->reading = on;
    c->fresh |= c->in.len > 0;
    timer_soon(c->turn);
}

struct buf *conn_in(struct conn *c)
{
    return &c->in;
}

struct buf *conn_out(struct conn *c)
{
    timer_soon(c->turn);
    return &c->out;
}

void conn_write(struct conn *c, const char *data, size_t len)
{
    struct buf rest = buf_borrow((char *)data, len);

    if (len >= RECORD && c->out.len < RECORD) {
        if (c->session)
            seal_in_passing(c, &rest);
        else
            send_in_passing(c, &rest);
    }
    buf_add(conn_out(c), rest.data, rest.len);
}

size_t conn_queued(const struct conn *c)
{
    return c->out.len + c->raw_out.len;
}

void conn_flush(struct conn *c)
{
    transmit(c);
}

void conn_trim(struct conn *c)
{
    c->read_size = READ_FIRST;
    buf_trim(&c->in);
    buf_trim(&c->out);
    buf_trim(&c->raw_in);
    buf_trim(&c->raw_out);
}

int conn_fd(const struct conn *c)
{
    return c->fd;
}

SSL *conn_session(const struct conn *c)
{
    return c->session;
}

const struct fingerprint *conn_peer(const struct conn *c)
{
    return &c->peer;
}
