/* The first byte chooses: the rest is one frame, message, step or farm message without its length,
 * or a script of what happens to a mesh. In a script, each step is a byte for what happens and on
 * which link, and a byte for how much: a frame's length in words, a time or a node. Every input is
 * also tried as the head of an OUTPUT. */
#include <arpa/inet.h>
#include <string.h>

#include "lib/tree/mesh.h"
#include "lib/wire/wire.h"
#include "tests/fuzz/fuzz.h"

enum {
    NODES = 70,
    LINKS = 4, /* the first goes up */
    ANCESTORS = 3
};

struct node {
    struct mesh *mesh;
    unsigned self;
    uint64_t now;
    bool linked[LINKS], reachable[NODES];
    bool calling, cut_off;
};

static struct buf record_of(const uint8_t *data, size_t size)
{
    struct buf record = {0};

    buf_add(&record, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    buf_add(&record, data, size);
    return record;
}

/* A head that is taken alone belongs to a record that decodes whole, to the same length. */
static void take_head(const uint8_t *data, size_t size)
{
    struct buf in = {0};
    qt_msg msg;

    buf_add(&in, data, MIN(size, WIRE_OUTPUT_HEAD));
    FUZZ_REQUIRE(wire_until_next_head(&in) > 0);

    size_t len = wire_take_stdout_head(&in, 0);
    if (len) {
        buf_add(&in, data, WIRE_OUTPUT_HEAD);
        memset(buf_reserve(&in, RNDUP(len)), 0, RNDUP(len));
        in.len += RNDUP(len);
        FUZZ_REQUIRE(wire_take_msg(&in, &msg) == WIRE_OK && !in.len);
        FUZZ_REQUIRE(msg.body.type == QT_OUTPUT && BODY(&msg).output.data.qt_data_len == len);
        wire_free_msg(&msg);
    }
    buf_free(&in);
}

/* Takes a record of KIND from IN and puts it into OUT. Returns whether it decoded. */
static bool pass_on(unsigned kind, struct buf *in, struct buf *out)
{
    qt_frame frame;
    qt_msg msg;
    qt_step_msg step_msg;
    qt_farm_msg farm_msg;

    if (kind == 0 && wire_take_frame(in, &frame) == WIRE_OK) {
        FUZZ_REQUIRE(wire_put_frame(out, &frame));
        wire_free_frame(&frame);
    } else if (kind == 1 && wire_take_msg(in, &msg) == WIRE_OK) {
        struct report r;

        FUZZ_REQUIRE(wire_put_msg(out, &msg));
        if (msg.body.type == QT_FAILED) {
            wire_to_report(&BODY(&msg).report, &r);
            report_format(&r, in);
        }
        wire_free_msg(&msg);
    } else if (kind == 2 && wire_take_step_msg(in, &step_msg) == WIRE_OK) {
        FUZZ_REQUIRE(wire_put_step_msg(out, &step_msg));
        wire_free_step_msg(&step_msg);
    } else if (kind == 3 && wire_take_farm_msg(in, &farm_msg) == WIRE_OK) {
        FUZZ_REQUIRE(wire_put_farm_msg(out, &farm_msg));
        wire_free_farm_msg(&farm_msg);
    }
    return out->len;
}

/* What decodes must encode again, and a second relay must change nothing more. */
static void decode(unsigned kind, const uint8_t *data, size_t size)
{
    struct buf in = record_of(data, size);
    struct buf once = {0};
    struct buf twice = {0};

    if (pass_on(kind, &in, &once)) {
        buf_drop(&in, in.len);
        buf_add(&in, once.data, once.len);
        FUZZ_REQUIRE(pass_on(kind, &in, &twice));
        FUZZ_REQUIRE(twice.len == once.len && !memcmp(twice.data, once.data, once.len));
    }
    buf_free(&in);
    buf_free(&once);
    buf_free(&twice);
}

static void on_send(void *arg, void *link, const qt_frame *frame)
{
    struct buf out = {0};

    (void)arg;
    FUZZ_REQUIRE(*(bool *)link && wire_put_frame(&out, frame));
    buf_free(&out);
}

static size_t on_queued(void *arg, void *link)
{
    (void)arg;
    FUZZ_REQUIRE(*(bool *)link);
    return 0;
}

static void on_drop(void *arg, void *link, enum mesh_drop why)
{
    (void)arg, (void)why;
    FUZZ_REQUIRE(*(bool *)link);
    *(bool *)link = false;
}

static void on_dial(void *arg, unsigned ancestor)
{
    struct node *n = arg;

    FUZZ_REQUIRE(n->self != QT_LEADER && !n->calling && ancestor < ANCESTORS);
    n->calling = true;
}

static void on_deliver(void *arg, unsigned from, struct buf *in)
{
    struct node *n = arg;
    struct buf *answers = mesh_stream(n->mesh, from);
    enum wire_result result;
    qt_msg msg;

    FUZZ_REQUIRE(from < NODES);
    while ((result = wire_take_msg(in, &msg)) == WIRE_OK) {
        if (answers && from != n->self)
            wire_put_msg(answers, &msg);
        wire_free_msg(&msg);
    }
    if (result == WIRE_BAD) {
        buf_drop(in, in->len);
        mesh_forget(n->mesh, from);
    }
}

static void on_reach(void *arg, unsigned node, bool reachable)
{
    struct node *n = arg;

    FUZZ_REQUIRE(node < NODES && node != QT_LEADER && node != n->self);
    FUZZ_REQUIRE(n->reachable[node] != reachable);
    n->reachable[node] = reachable;
}

static void on_cut_off(void *arg)
{
    struct node *n = arg;

    FUZZ_REQUIRE(n->self != QT_LEADER && !n->cut_off);
    n->cut_off = true;
}

static void lose(struct node *n, bool *link, bool peer_left)
{
    mesh_link_lost(n->mesh, link, peer_left, n->now);
    *link = false;
}

static void attach(struct node *n, bool *link, unsigned node)
{
    if (link == n->linked && n->calling) {
        n->calling = false;
        if (node % 2) {
            mesh_dial_failed(n->mesh, n->now);
            return;
        }
        lose(n, link, false);
        *link = true;
        mesh_set_parent(n->mesh, link, n->now);
    } else if (link != n->linked && !*link && node != QT_LEADER && node != n->self) {
        *link = true;
        mesh_add_child(n->mesh, node, link, n->now);
    }
}

static void receive(struct node *n, bool *link, const uint8_t *data, size_t size)
{
    struct buf in = record_of(data, size);
    qt_frame frame;

    if (*link && wire_take_frame(&in, &frame) == WIRE_OK) {
        if (!mesh_input(n->mesh, link, &frame, n->now))
            lose(n, link, false);
        wire_free_frame(&frame);
    }
    buf_free(&in);
}

/* Returns how many of the bytes after the step it has used. */
static size_t step(struct node *n, uint8_t what, uint8_t amount, const uint8_t *rest, size_t size)
{
    bool *link = &n->linked[what % LINKS];
    struct buf *stream;

    switch (what / LINKS) {
    case 0:
        size = MIN(size, amount * 4U);
        receive(n, link, rest, size);
        return size;
    case 1:
        attach(n, link, amount % NODES);
        break;
    case 2:
        lose(n, link, amount % 2);
        break;
    case 3:
        if ((stream = mesh_stream(n->mesh, amount)))
            wire_put_msg(stream, &(qt_msg){.body.type = QT_DONE});
        break;
    case 4:
        mesh_forget(n->mesh, amount % NODES);
        break;
    default:
        n->now += (uint64_t)amount * amount;
    }
    return 0;
}

static void play(unsigned self, const uint8_t *data, size_t size)
{
    static const struct mesh_ops ops = {on_send,    on_queued, on_drop,   on_dial,
                                        on_deliver, on_reach,  on_cut_off};
    struct mesh_config config = {
        .self = self,
        .nodes = NODES,
        .ancestors = self == QT_LEADER ? 0 : ANCESTORS,
        .life = 1,
        .heartbeat_ms = 2000,
        .silence_ms = 10000,
        .timeout_ms = 60000,
    };
    struct node n = {.self = self, .linked = {self != QT_LEADER}};

    n.mesh = mesh_new(&config, &ops, &n);
    if (self != QT_LEADER)
        mesh_set_parent(n.mesh, n.linked, n.now);
    for (size_t at = 0; at + 2 <= size;) {
        at += 2 + step(&n, data[at], data[at + 1], data + at + 2, size - at - 2);
        FUZZ_REQUIRE(mesh_run(n.mesh, n.now) > n.now);
    }
    mesh_free(n.mesh);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    take_head(data, size);
    if (size && data[0] < 4)
        decode(data[0], data + 1, size - 1);
    else if (size)
        play(data[0] % 2 ? QT_LEADER : 2, data + 1, size - 1);
    return 0;
}
