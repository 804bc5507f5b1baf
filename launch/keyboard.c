#include "launch/keyboard.h"

#include <unistd.h>

#include "lib/util/terminal.h"
#include "lib/wire/wire.h"

enum {
    KEYS_MAX = 16384
};

bool keyboard_type(struct keyboard *k, const char *keys, size_t len)
{
    qt_step_msg step_msg = {.content.type = QT_KEYS};
    struct buf plain = {0};
    size_t i = 0;

    for (; i < len && !(k->escaped && keys[i] == '.'); i++) {
        if (k->escaped && keys[i] != k->escape)
            buf_add(&plain, &k->escape, 1);
        k->escaped = !k->escaped && !k->mid_line && k->escape && keys[i] == k->escape;
        if (!k->escaped)
            buf_add(&plain, &keys[i], 1);
        k->mid_line = keys[i] != '\r' && keys[i] != '\n';
    }
    k->taken += len;
    CONTENT(&step_msg).data = (qt_data){(u_int)plain.len, plain.data};
    if (plain.len)
        wire_put_step_msg(&k->step_msgs, &step_msg);
    buf_free(&plain);
    return i == len;
}

struct buf keyboard_next(struct keyboard *k)
{
    if (!k->sized && !k->step_msgs.len) {
        struct winsize size = isatty(STDIN_FILENO) ? terminal_size() : (struct winsize){0};
        qt_step_msg step_msg = {.content.type = QT_WINDOW};

        CONTENT(&step_msg).window = (qt_window){size.ws_row, size.ws_col};
        wire_put_step_msg(&k->step_msgs, &step_msg);
        k->sized = true;
    }

    size_t len = MIN(MIN(k->step_msgs.len, k->credit), QT_DATA_MAX);
    struct buf next = buf_borrow(k->step_msgs.data, len);

    k->credit -= len;
    buf_drop(&k->step_msgs, len);
    return next;
}

size_t keyboard_allow(struct keyboard *k)
{
    if (k->step_msgs.len)
        return 0;

    size_t more = KEYS_MAX - (k->outstanding - k->taken);
    k->outstanding = KEYS_MAX;
    k->taken = 0;
    return more;
}
