#include "cmd/run/input.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/link/wire.h"

enum {
    BACKGROUND_RETRY_MS = 500
};

struct reader {
    size_t credit;
    size_t sent; /* of the pending bytes */
    bool started, done;
};

/* The reading thread's own, since it may outlive the input. */
struct chunk {
    struct input *input;
    ssize_t len;
    int errnum;
    char data[QT_DATA_MAX];
};

struct input {
    struct loop *loop;
    void (*send)(void *arg, unsigned rank, const char *data, size_t len);
    void *arg;

    struct reader *readers; /* of the ranks from FIRST on */
    unsigned first, count;
    unsigned open, behind; /* readers not done, and those of them that lack pending bytes */

    struct buf pending;
    struct work *work;
    struct timer *retry;
    bool at_end;
    int errnum;

    bool terminal, raw;
    struct termios saved;
};

static void read_more(void *arg);

static void feed(struct input *in, unsigned index)
{
    struct reader *r = &in->readers[index];

    while (!r->done && r->credit && r->sent < in->pending.len) {
        size_t len = MIN(MIN(in->pending.len - r->sent, r->credit), QT_DATA_MAX);

        in->send(in->arg, in->first + index, in->pending.data + r->sent, len);
        r->sent += len;
        r->credit -= len;
        in->behind -= r->sent == in->pending.len;
    }
    if (!r->done && r->started && in->at_end && r->sent == in->pending.len) {
        in->send(in->arg, in->first + index, NULL, 0);
        r->done = true;
        in->open--;
    }
}

/* After bytes were added to PENDING, or the input has ended. */
static void feed_all(struct input *in)
{
    in->behind = 0;
    for (unsigned i = 0; i < in->count; i++)
        in->behind += !in->readers[i].done && in->readers[i].sent < in->pending.len;
    for (unsigned i = 0; i < in->count; i++)
        feed(in, i);
    read_more(in);
}

static void read_chunk(void *arg)
{
    struct chunk *c = arg;

    while ((c->len = read(STDIN_FILENO, c->data, sizeof c->data)) < 0 &&
           (errno == EINTR || errno == EAGAIN))
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    c->errnum = c->len < 0 ? errno : 0;
}

static void take_chunk(struct input *in, struct chunk *c)
{
    qt_parcel keys = {.content.type = QT_KEYS};

    /* Reading a terminal from the background fails, since the thread blocks SIGTTIN. */
    if (c->errnum == EIO && isatty(STDIN_FILENO)) {
        timer_in(in->retry, BACKGROUND_RETRY_MS);
        return;
    }
    if (c->len <= 0) {
        in->at_end = true;
        in->errnum = c->errnum == EBADF ? 0 : c->errnum; /* nohup leaves it write-only */
    } else if (in->terminal) {
        CONTENT(&keys).data = (qt_data){(u_int)c->len, c->data};
        wire_put_parcel(&in->pending, &keys);
    } else {
        buf_add(&in->pending, c->data, (size_t)c->len);
    }
    feed_all(in);
}

static void chunk_read(void *arg, bool wanted)
{
    struct chunk *c = arg;

    if (wanted) {
        c->input->work = NULL;
        take_chunk(c->input, c);
    }
    free(c);
}

static void read_more(void *arg)
{
    struct input *in = arg;

    if (in->work || in->at_end || in->behind || !in->open)
        return;
    in->pending.len = 0;
    for (unsigned i = 0; i < in->count; i++)
        in->readers[i].sent = 0;

    struct chunk *c = xcheck(malloc(sizeof *c));
    c->input = in;
    in->work = loop_offload(in->loop, read_chunk, chunk_read, c);
}

static void send_window(void *arg, int sig)
{
    struct input *in = arg;
    struct winsize size = {0};
    qt_parcel window = {.content.type = QT_WINDOW};

    (void)sig;
    if (in->pending.len > 2 * (size_t)QT_DATA_MAX)
        return;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    CONTENT(&window).window = (qt_window){size.ws_row, size.ws_col};
    wire_put_parcel(&in->pending, &window);
    feed_all(in);
}

static void make_raw(struct input *in)
{
    if (tcgetattr(STDIN_FILENO, &in->saved) < 0)
        return;

    struct termios raw = in->saved;
    cfmakeraw(&raw);
    in->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void restore_terminal(struct input *in)
{
    if (in->raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &in->saved);
    in->raw = false;
}

struct input *input_create(struct loop *loop, const struct run_options *o,
                           const struct layout *layout,
                           void (*send)(void *arg, unsigned rank, const char *data, size_t len),
                           void *arg)
{
    struct input *in = xcalloc(1, sizeof *in);

    *in = (struct input){.loop = loop, .send = send, .arg = arg, .terminal = o->pty};
    in->retry = timer_new(loop, read_more, in);
    if (o->stdin_to == STDIN_NONE || (io_stdin_is_null() && !o->pty))
        return in;
    in->first = o->stdin_to == STDIN_ALL ? 0 : (unsigned)o->stdin_to;
    in->open = in->count = o->stdin_to == STDIN_ALL ? layout->size : 1;
    in->readers = xcalloc(in->count, sizeof *in->readers);
    return in;
}

void input_destroy(struct input *in)
{
    restore_terminal(in);
    work_abandon(in->work);
    timer_free(in->retry);
    buf_free(&in->pending);
    free(in->readers);
    free(in);
}

bool input_goes_to(const struct input *in, unsigned rank)
{
    return rank >= in->first && rank - in->first < in->count;
}

void input_credit(struct input *in, unsigned rank, unsigned bytes)
{
    if (!input_goes_to(in, rank))
        return;

    struct reader *r = &in->readers[rank - in->first];
    bool first_credit = !r->started;
    r->started = true;
    r->credit += bytes;
    if (first_credit && in->terminal) {
        make_raw(in);
        loop_on_signal(in->loop, SIGWINCH, send_window, in);
        send_window(in, SIGWINCH);
    }
    feed(in, rank - in->first);
    read_more(in);
}

void input_rank_ended(struct input *in, unsigned rank)
{
    restore_terminal(in);
    if (!input_goes_to(in, rank))
        return;

    struct reader *r = &in->readers[rank - in->first];
    if (r->done)
        return;
    r->done = true;
    in->open--;
    in->behind -= r->sent < in->pending.len;
    read_more(in);
}

int input_failure(const struct input *in)
{
    return in->errnum;
}
