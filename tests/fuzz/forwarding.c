/* The records that one end of qtether-forward gets while it has two tunnels. Every input is also
 * tried as the first bytes of an X client. */
#include <string.h>
#include <sys/socket.h>

#include "ssh/tunnels.h"
#include "ssh/x11_setup.h"
#include "tests/fuzz/fuzz.h"

enum {
    TUNNELS = 2
};

static void on_send(void *closed, const forward_msg *msg)
{
    struct buf record = {0};
    forward_msg back;

    FUZZ_REQUIRE(msg->id < 2 * TUNNELS && !((bool *)closed)[msg->id]);
    ((bool *)closed)[msg->id] = msg->type == FORWARD_CLOSE;
    tunnels_put_msg(&record, msg);
    FUZZ_REQUIRE(tunnels_take_msg(&record, &back) == WIRE_OK && back.type == msg->type);
    buf_free(&record);
}

static void on_unreached(void *arg, const char *why, size_t len)
{
    (void)arg;
    FUZZ_REQUIRE(why && len && len <= QT_DATA_MAX);
}

static void on_closed(void *arg)
{
    (void)arg;
}

static void take_records(const uint8_t *data, size_t size)
{
    static const struct tunnels_ops ops = {on_send, on_unreached, on_closed};
    bool closed[2 * TUNNELS] = {0};
    struct loop *loop = loop_new();
    struct tunnels *all = tunnels_create(loop, false, &ops, closed);
    struct buf in = {0};
    int ends[TUNNELS][2];
    forward_msg msg;

    for (unsigned i = 0; i < TUNNELS; i++) {
        FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]) == 0);
        tunnels_adopt(all, ends[i][0], i);
    }
    buf_add(&in, data, size);
    while (tunnels_take_msg(&in, &msg) == WIRE_OK) {
        FUZZ_REQUIRE(!tunnels_take(all, &msg) || (msg.id < 2 * TUNNELS && msg.id % 2 == 0));
    }
    tunnels_destroy(all);
    for (unsigned i = 0; i < TUNNELS; i++)
        close(ends[i][1]);
    buf_free(&in);
    loop_free(loop);
}

/* No whole setup passes without the cookie, and no beginning of one that passes is refused. */
static void take_x11_setup(const char *data, size_t size)
{
    struct x11_cookie cookie;

    memset(cookie.bytes, 'c', sizeof cookie.bytes);
    if (!x11_setup_may_prove(data, size, &cookie))
        return;
    FUZZ_REQUIRE(size < X11_SETUP_BYTES || !memcmp(data + X11_SETUP_BYTES - X11_COOKIE_BYTES,
                                                   cookie.bytes, X11_COOKIE_BYTES));
    for (size_t len = 0; len < MIN(size, X11_SETUP_BYTES); len++)
        FUZZ_REQUIRE(x11_setup_may_prove(data, len, &cookie));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    take_records(data, size);
    take_x11_setup((const char *)data, size);
    return 0;
}
