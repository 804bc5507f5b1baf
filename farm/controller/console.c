#include "farm/controller/console.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/io_thread.h"
#include "lib/util/text.h"

#define ERASE_LINE "\r\033[K"

enum {
    QUEUED_MAX = 4 << 20,
    LINE_MARK = '\f', /* starts a line of progress among the texts */
    PATIENCE_S = 1,   /* with a holder that a slow reader has stopped */
};

static struct {
    struct io_thread *writer;
    bool terminal;
    pthread_mutex_t lock; /* guards what follows */
    bool shown, in_mid_line;
} console = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void make_way(struct buf *out)
{
    buf_printf(out, "%s%s", console.shown ? ERASE_LINE : "", console.in_mid_line ? "\n" : "");
    console.shown = console.in_mid_line = false;
}

/* A line that wraps could not be erased. */
static void add_line(struct buf *out, const char *line)
{
    struct winsize size = {0};

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    buf_printf(out, "%.*s", size.ws_col ? size.ws_col - 1 : 200, line);
    console.shown = *line;
}

static void deliver(void *arg, struct buf *text)
{
    struct timespec until = {time(NULL) + 1 + PATIENCE_S, 0};
    bool held = pthread_mutex_timedlock(&console.lock, &until) == 0;
    const char *progress = NULL;
    struct buf out = {0};

    (void)arg;
    for (const char *line = text_take_line(text); line; line = text_take_line(text)) {
        if (held && *line != LINE_MARK)
            make_way(&out);
        if (*line == LINE_MARK)
            progress = line + 1;
        else
            buf_printf(&out, "%s\n", line);
    }
    if (held && progress) {
        make_way(&out);
        add_line(&out, progress);
    }
    io_write_all(STDERR_FILENO, out.data, out.len);
    if (held)
        pthread_mutex_unlock(&console.lock);
    buf_free(&out);
}

bool console_open(void)
{
    static const struct io_thread_ops ops = {deliver, NULL};
    const char *kind = getenv("TERM");

    console.terminal = isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
    console.writer = io_thread_start(&ops, NULL);
    return console.writer;
}

void console_close(uint64_t deadline_ms)
{
    console_show("");
    io_thread_finish(console.writer, deadline_ms);
    console.writer = NULL;
}

bool console_is_terminal(void)
{
    return console.terminal;
}

void console_say(const char *text)
{
    io_thread_send(console.writer, text, QUEUED_MAX);
}

void console_show(const char *line)
{
    char *marked = xasprintf("%c%s\n", LINE_MARK, line);

    if (console.terminal)
        io_thread_send(console.writer, marked, QUEUED_MAX / 2);
    free(marked);
}

void console_hold(void)
{
    pthread_mutex_lock(&console.lock);
    if (console.shown)
        io_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    console.shown = false;
}

void console_release(char last)
{
    if (last)
        console.in_mid_line = last != '\n';
    pthread_mutex_unlock(&console.lock);
}
