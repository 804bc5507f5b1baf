#include "lib/util/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;
static bool changed;

struct winsize terminal_size(void)
{
    struct winsize size = {0};

    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size;
}

void terminal_pass_keys(bool raw_output)
{
    if (changed || tcgetattr(STDIN_FILENO, &saved) < 0)
        return;

    struct termios raw = saved;
    cfmakeraw(&raw);
    if (!raw_output)
        raw.c_oflag = saved.c_oflag;
    changed = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    atexit(terminal_restore);
}

void terminal_restore(void)
{
    if (changed)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    changed = false;
}

void terminal_format_modes(struct buf *out)
{
    struct termios modes;

    if (tcgetattr(STDIN_FILENO, &modes) < 0)
        return;
    buf_printf(out, "%x:%x:%x", modes.c_iflag, modes.c_oflag, modes.c_lflag);
    for (size_t i = 0; i < NCCS; i++)
        buf_printf(out, ":%x", modes.c_cc[i]);
}

static unsigned take_mode(const char **rest)
{
    char *end;
    unsigned value = (unsigned)strtoul(*rest, &end, 16);

    *rest = end + (*end == ':');
    return value;
}

void terminal_set_modes(int fd, const char *modes)
{
    struct termios wanted;

    if (!*modes || tcgetattr(fd, &wanted) < 0)
        return;
    wanted.c_iflag = take_mode(&modes);
    wanted.c_oflag = take_mode(&modes);
    wanted.c_lflag = take_mode(&modes);
    for (size_t i = 0; i < NCCS; i++)
        wanted.c_cc[i] = (cc_t)take_mode(&modes);
    tcsetattr(fd, TCSANOW, &wanted);
}

int terminal_open(int *master, struct error *err)
{
    char name[64];
    int slave = -1;

    *master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (*master >= 0 && unlockpt(*master) == 0 && ptsname_r(*master, name, sizeof name) == 0)
        slave = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return slave < 0 ? error_sys(err, errno, "open a terminal") : slave;
}

void terminal_resize(int master, unsigned rows, unsigned columns)
{
    ioctl(master, TIOCSWINSZ,
          &(struct winsize){.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns});
}

int terminal_take(void *unused)
{
    (void)unused;
    return ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 ? errno : 0;
}
