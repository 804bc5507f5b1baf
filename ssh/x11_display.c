#include "ssh/x11_display.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/common/ask.h"

enum {
    ANSWER_MS = 5000,
    ANSWER_HEAD = 8
};

/* As ssh does, it asks xauth, and goes on without a cookie where that has none. */
static void find_cookie(struct x11_display *d, const char *host, unsigned number)
{
    char *name = xasprintf("%s:%u", *host && strcmp(host, "localhost") ? host : "unix", number);
    struct buf out = {0};
    struct error ignored;

    ask((char *[]){"xauth", "-n", "list", name, NULL}, NULL, clock_ms() + ANSWER_MS, &out,
        &ignored);

    char *hex = strstr(buf_str(&out), X11_AUTH_NAME);
    if (hex) {
        hex += strlen(X11_AUTH_NAME);
        hex += strspn(hex, " \t");
        hex[strcspn(hex, "\n")] = '\0';
    }
    d->has_cookie = hex && strlen(hex) == 2 * sizeof d->cookie.bytes &&
                    !hex[strspn(hex, "0123456789abcdefABCDEF")];
    for (size_t i = 0; d->has_cookie && i < X11_COOKIE_BYTES; i++, hex += 2)
        d->cookie.bytes[i] = (unsigned char)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    buf_free(&out);
    free(name);
}

int x11_display_connect(const struct x11_display *d, char order, struct buf *first,
                        struct error *err)
{
    int fd = socket(d->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    x11_setup_make(order, d->has_cookie ? &d->cookie : NULL, first);
    if (fd >= 0 && (connect(fd, (const struct sockaddr *)&d->address, d->address_len) == 0 ||
                    errno == EINPROGRESS))
        return fd;
    error_sys(err, errno, "connect");
    io_close(&fd);
    return -1;
}

static bool is_ready(int fd, short events)
{
    errno = ETIMEDOUT;
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, ANSWER_MS) == 1;
}

/* A refusal has the length of its reason in its second byte. */
static int greet(struct x11_display *d, const void *address, socklen_t len, struct error *err)
{
    struct buf setup = {0};
    char answer[ANSWER_HEAD + 256] = "";

    memcpy(&d->address, address, len);
    d->address_len = len;
    d->fd = x11_display_connect(d, 'l', &setup, err);

    bool answered = d->fd >= 0 && is_ready(d->fd, POLLOUT) &&
                    send(d->fd, setup.data, setup.len, MSG_NOSIGNAL) > 0 &&
                    is_ready(d->fd, POLLIN) && read(d->fd, answer, sizeof answer - 1) > 0;
    if (d->fd >= 0 && !answered)
        error_sys(err, errno, "connect");
    buf_free(&setup);
    if (answered && *answer == 1)
        return 0;
    if (answered)
        error_set(err, "the server refused us%s: %.*s",
                  d->has_cookie ? "" : ", and xauth has no cookie for it",
                  (int)MIN((unsigned char)answer[1], strcspn(answer + ANSWER_HEAD, "\n")),
                  answer + ANSWER_HEAD);
    x11_display_close(d);
    return -1;
}

/* Where /tmp is not the server's, its abstract socket may still be there. */
static int greet_here(struct x11_display *d, unsigned number, struct error *err)
{
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    struct sockaddr_un file = {.sun_family = AF_UNIX};
    int len = snprintf(file.sun_path, sizeof file.sun_path, "/tmp/.X11-unix/X%u", number);

    if (access(file.sun_path, F_OK) == 0)
        return greet(d, &file, sizeof file, err);
    memcpy(abstract.sun_path + 1, file.sun_path, (size_t)len);
    return greet(d, &abstract,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len), err);
}

static int greet_host(struct x11_display *d, const char *host, unsigned number, struct error *err)
{
    struct endpoints found;

    if (net_resolve(&found, host, X11_FIRST_PORT + number, err) < 0)
        return -1;
    error_set(err, "%s has no address", host);
    for (unsigned i = 0; i < found.count; i++)
        if (greet(d, &found.at[i], sizeof found.at[i], err) == 0)
            return 0;
    return -1;
}

int x11_display_open(struct x11_display *d, struct error *err)
{
    const char *display = getenv("DISPLAY");
    uint64_t number = 0;
    uint64_t screen = 0;

    *d = (struct x11_display){.fd = -1};
    if (!display || !*display)
        return error_set(err, "--x11: DISPLAY is not set; log in with ssh -X");

    char *host = xstrdup(display);
    char *rest = strrchr(host, ':');
    int result = -1;

    if (rest)
        *rest++ = '\0';
    if (!rest || !text_uint(strsep(&rest, "."), UINT16_MAX - X11_FIRST_PORT, &number) ||
        (rest && !text_uint(rest, UINT8_MAX, &screen))) {
        error_set(err, "expected [HOST]:NUMBER[.SCREEN]");
    } else {
        d->screen = (unsigned)screen;
        find_cookie(d, host, (unsigned)number);
        result = *host && strcmp(host, "unix") ? greet_host(d, host, (unsigned)number, err)
                                               : greet_here(d, (unsigned)number, err);
    }
    free(host);
    return result < 0 ? error_prefix(err, "--x11: display %s", display) : 0;
}

void x11_display_close(struct x11_display *d)
{
    io_close(&d->fd);
}
