/* --pty, ssh -t. Our stdin brings step messages of keys and window sizes, and our stdout is the
 * screen.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/terminal.h"
#include "step/helper/helper.h"
#include "step/helper/rank.h"

enum {
    PIECE = 16384,
    LAST_PIECES_MAX = 64 /* far more than a terminal holds */
};

struct terminal {
    int master;
    struct helper input;
    bool sized, input_over, output_over;
    bool hangs_up; /* when either is over */
    struct buf keys;
};

static void take(void *arg, qt_step_msg *step_msg)
{
    struct terminal *t = arg;

    if (step_msg->content.type == QT_KEYS)
        buf_add(&t->keys, CONTENT(step_msg).data.qt_data_val, CONTENT(step_msg).data.qt_data_len);
    if (step_msg->content.type == QT_WINDOW) {
        terminal_resize(t->master, CONTENT(step_msg).window.rows, CONTENT(step_msg).window.columns);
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

static bool show_some(struct terminal *t)
{
    char piece[PIECE];
    ssize_t len = read(t->master, piece, sizeof piece);

    t->output_over |= len > 0 && io_write_all(STDOUT_FILENO, piece, (size_t)len) < 0;
    return len > 0 && !t->output_over;
}

static void converse(struct terminal *t, struct child *child)
{
    while (!child->ended) {
        struct pollfd fds[] = {
            {.fd = t->keys.len || t->input_over ? -1 : STDIN_FILENO, .events = POLLIN},
            {.fd = t->master, .events = t->keys.len ? POLLIN | POLLOUT : POLLIN},
            {.fd = child->signals, .events = POLLIN},
            {.fd = t->hangs_up ? STDIN_FILENO : -1},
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
        if (t->hangs_up && !child->ended && (fds[3].revents || t->input_over || t->output_over)) {
            child->status = W_EXITCODE(0, SIGHUP);
            return;
        }
    }
    for (int i = 0; i < LAST_PIECES_MAX && show_some(t); i++)
        continue;
}

int rank_on_terminal(char **argv, const char *modes)
{
    struct terminal t = {.hangs_up = modes};
    struct child child = {.pass_signals_on = true};
    struct error err;
    int slave = terminal_open(&t.master, &err); /* kept open, so that the master never hangs up */
    struct spawn s = {
        .argv = argv,
        .fds = {slave, slave, slave},
        .fd_count = 3,
        .group = SPAWN_OWN_SESSION,
        .prepare = terminal_take,
    };

    if (slave < 0)
        return rank_fail(&err);
    if (modes) {
        terminal_set_modes(slave, modes);
        setenv("SSH_TTY", ptsname(t.master), 1);
    }
    while (!t.sized && !t.input_over)
        read_input(&t);
    if (child_start(&child, &s))
        converse(&t, &child);
    buf_free(&t.keys);
    buf_free(&t.input.in);
    return child.status;
}
