#include "step/controller/input.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/reader.h"
#include "lib/util/terminal.h"
#include "lib/wire/wire.h"

struct taker {
    size_t credit;
    size_t sent; /* of the pending bytes */
    bool started, done;
};

struct input {
    struct loop *loop;
    struct reader *reader; /* NULL if no rank takes input */
    void (*send)(void *arg, unsigned rank, const char *data, size_t len);
    void *arg;

    struct taker *takers; /* of the ranks from FIRST on */
    unsigned first, count;
    unsigned open, behind; /* takers not done, and those of them that lack pending bytes */

    struct buf pending;
    bool at_end;
    int errnum;

    bool terminal;
};

static void read_more(struct input *in)
{
    if (in->at_end || in->behind || !in->open)
        return;
    in->pending.len = 0;
    for (unsigned i = 0; i < in->count; i++)
        in->takers[i].sent = 0;
    reader_ask(in->reader, QT_DATA_MAX);
}

static void feed(struct input *in, unsigned index)
{
    struct taker *r = &in->takers[index];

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
        in->behind += !in->takers[i].done && in->takers[i].sent < in->pending.len;
    for (unsigned i = 0; i < in->count; i++)
        feed(in, i);
    read_more(in);
}

static void on_read(void *arg, const char *data, size_t len, int errnum)
{
    struct input *in = arg;
    qt_step_msg keys = {.content.type = QT_KEYS};

    if (!len) {
        in->at_end = true;
        in->errnum = errnum;
    } else if (in->terminal) {
        CONTENT(&keys).data = (qt_data){(u_int)len, (char *)data};
        wire_put_step_msg(&in->pending, &keys);
    } else {
        buf_add(&in->pending, data, len);
    }
    feed_all(in);
}

static void send_window(void *arg, int sig)
{
    struct input *in = arg;
    struct winsize size = terminal_size();
    qt_step_msg window = {.content.type = QT_WINDOW};

    (void)sig;
    if (in->pending.len > 2 * (size_t)QT_DATA_MAX)
        return;
    CONTENT(&window).window = (qt_window){size.ws_row, size.ws_col};
    wire_put_step_msg(&in->pending, &window);
    feed_all(in);
}

struct input *input_create(struct loop *loop, const struct run_options *o,
                           const struct layout *layout,
                           void (*send)(void *arg, unsigned rank, const char *data, size_t len),
                           void *arg)
{
    struct input *in = xcalloc(1, sizeof *in);

    *in = (struct input){.loop = loop, .send = send, .arg = arg, .terminal = o->pty};
    if (o->stdin_to == STDIN_NONE || (io_stdin_is_null() && !o->pty))
        return in;
    in->reader = reader_create(loop, STDIN_FILENO, on_read, in);
    io_thread_reserve(reader_thread(in->reader));
    in->first = o->stdin_to == STDIN_ALL ? 0 : (unsigned)o->stdin_to;
    in->open = in->count = o->stdin_to == STDIN_ALL ? layout->size : 1;
    in->takers = xcalloc(in->count, sizeof *in->takers);
    return in;
}

void input_destroy(struct input *in)
{
    terminal_restore();
    reader_destroy(in->reader);
    buf_free(&in->pending);
    free(in->takers);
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

    struct taker *r = &in->takers[rank - in->first];
    bool first_credit = !r->started;
    r->started = true;
    r->credit += bytes;
    if (first_credit && in->terminal) {
        terminal_pass_keys(true);
        loop_on_signal(in->loop, SIGWINCH, send_window, in);
        send_window(in, SIGWINCH);
    }
    feed(in, rank - in->first);
    read_more(in);
}

void input_rank_ended(struct input *in, unsigned rank)
{
    terminal_restore();
    if (!input_goes_to(in, rank))
        return;

    struct taker *r = &in->takers[rank - in->first];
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
