#include "lib/client/feed.h"

#include <unistd.h>

enum {
    COMPLAINT_MAX = 600
};

void feed_take(struct feed *f, const qt_msg *msg)
{
    if (msg->body.type == QT_OUTPUT) {
        const qt_output *output = &BODY(msg).output;
        struct buf *to = output->stream == STDERR_FILENO ? &f->complaint : &f->up;

        buf_add(to, output->data.qt_data_val, output->data.qt_data_len);
        buf_drop(&f->complaint, f->complaint.len - MIN(f->complaint.len, COMPLAINT_MAX));
        return;
    }
    f->started = true;
    f->credit += msg->body.type == QT_STARTED ? BODY(msg).started.credit : BODY(msg).credit;
}

void feed_send(struct feed *f, struct client *c, unsigned node, unsigned tag, bool last)
{
    qt_msg msg = {.node = node, .tag = tag, .body.type = QT_INPUT};
    struct error ignored;

    if (!f->started || f->input_ended)
        return;
    while (f->down.len && f->credit) {
        size_t len = MIN(MIN(f->down.len, f->credit), QT_DATA_MAX);

        BODY(&msg).input = (qt_data){(u_int)len, f->down.data};
        client_send(c, &msg, &ignored);
        buf_drop(&f->down, len);
        f->credit -= len;
    }
    f->input_ended = last && !f->down.len;
    if (f->input_ended) {
        BODY(&msg).input = (qt_data){0};
        client_send(c, &msg, &ignored);
    }
}

void feed_free(struct feed *f)
{
    buf_free(&f->down);
    buf_free(&f->up);
    buf_free(&f->complaint);
    *f = (struct feed){0};
}
