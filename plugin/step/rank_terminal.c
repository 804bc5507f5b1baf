/* --pty. Our stdin brings parcels of keys and window sizes, and our stdout is the screen. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "plugin/step/helper.h"
#include "plugin/step/rank.h"

enum {
    PIECE = 16384,
    LAST_PIECES_MAX = 64 /* far more than a terminal holds */
};

struct terminal {
    int master;
    struct helper input;
    bool sized, input_over;
    struct buf keys;
};

static void take(void *arg, qt_parcel *parcel)
{
    struct terminal *t = arg;

    if (parcel->content.type == QT_KEYS)
        buf_add(&t->keys, CONTENT(parcel).data.qt_data_val, CONTENT(parcel).data.qt_data_len);
    if (parcel->content.type == QT_WINDOW) {
        struct winsize size = {
            .ws_row = (unsigned short)CONTENT(parcel).window.rows,
            .ws_col = (unsigned short)CONTENT(parcel).window.columns,
        };

        ioctl(t->master, TIOCSWINSZ, &size);
        t->sized = true;
    }
}

static void read_input(struct terminal *t)
{
    if (helper_read(&t->input, take, t))
        return;
    t->input_over = true;
    buf_add(&t->keys, (char[]){CEOF}, 1);
}

static void type_keys(struct terminal *t)
{
    ssize_t len = write(t->master, t->keys.data, t->keys.len);

    if (len >= 0 || errno != EAGAIN)
        buf_drop(&t->keys, len < 0 ? t->keys.len : (size_t)len);
}

static bool show_some(const struct terminal *t)
{
    char piece[PIECE];
    ssize_t len = read(t->master, piece, sizeof piece);

    return len > 0 && io_write_all(STDOUT_FILENO, piece, (size_t)len) == 0;
}

static void converse(struct terminal *t, struct child *child)
{
    while (!child->ended) {
        struct pollfd fds[] = {
            {.fd = t->keys.len || t->input_over ? -1 : STDIN_FILENO, .events = POLLIN},
            {.fd = t->master, .events = t->keys.len ? POLLIN | POLLOUT : POLLIN},
            {.fd = child->signals, .events = POLLIN},
        };

        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents)
            read_input(t);
        if (fds[1].revents & POLLOUT)
            type_keys(t);
        if (fds[1].revents & POLLIN)
            show_some(t);
        if (fds[2].revents)
            child_take_signals(child);
    }
    for (int i = 0; i < LAST_PIECES_MAX && show_some(t); i++)
        continue;
}

static int take_terminal(void *arg)
{
    (void)arg;
    return ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 ? errno : 0;
}

/* Returns the terminal's other end. We keep it open too, so that the master never hangs up. */
static int open_terminal(struct terminal *t, struct error *err)
{
    char name[64];
    int slave = -1;

    t->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (t->master >= 0 && unlockpt(t->master) == 0 && ptsname_r(t->master, name, sizeof name) == 0)
        slave = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return slave < 0 ? error_sys(err, errno, "open a terminal") : slave;
}

int rank_on_terminal(char **argv)
{
    struct terminal t = {0};
    struct child child = {.pass_signals_on = true};
    struct error err;
    int slave = open_terminal(&t, &err);
    struct spawn s = {
        .argv = argv,
        .fds = {slave, slave, slave},
        .fd_count = 3,
        .group = SPAWN_OWN_SESSION,
        .prepare = take_terminal,
    };

    if (slave < 0)
        return rank_fail(&err);
    while (!t.sized && !t.input_over)
        read_input(&t);
    if (child_start(&child, &s))
        converse(&t, &child);
    buf_free(&t.keys);
    buf_free(&t.input.in);
    return child.status;
}
