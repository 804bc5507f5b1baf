#include "plugin/gridengine/rsh/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;

rsh_window terminal_window(void)
{
    struct winsize size = {0};

    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (rsh_window){size.ws_row, size.ws_col};
}

static void restore(void)
{
    tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
}

/* As with "builtin": the task's terminal leaves line ends alone and ours turns them, and a qrsh
 * whose output is redirected, such as into a pager, changes nothing. */
void terminal_pass_keys(void)
{
    if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &saved) < 0)
        return;

    struct termios raw = saved;
    cfmakeraw(&raw);
    raw.c_oflag = saved.c_oflag;
    if (tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0)
        atexit(restore);
}
