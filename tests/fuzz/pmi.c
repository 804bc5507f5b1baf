/* Both protocols of PMI. Each line comes from one of two ranks in turn, or all from the first if
 * the input starts with '!'. A fence is answered at once with its own data, and then with the input
 * itself. So is a call, as a lookup that has found it. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lib/wire/wire.h"
#include "step/pmi/pmi_host.h"
#include "tests/fuzz/fuzz.h"

struct seen {
    struct buf fence;
    bool fenced, called;
};

static void reply(void *arg, unsigned rank, const char *line, size_t len)
{
    (void)arg;
    FUZZ_REQUIRE(rank < 2 && len > 6);
    if (!strncmp(line, "cmd=", 4))
        FUZZ_REQUIRE(memchr(line, '\n', len) == line + len - 1);
    else
        FUZZ_REQUIRE(strtoul(line, NULL, 10) == len - 6 && line[len - 1] == ';');
}

static void changed(void *arg, unsigned rank, qt_mpi_state state)
{
    (void)arg;
    FUZZ_REQUIRE(rank < 2 && state != QT_MPI_ABSENT);
}

static void fence(void *arg, const char *data, size_t len)
{
    struct seen *seen = arg;

    FUZZ_REQUIRE(!seen->fenced && (!len || !data[len - 1]));
    seen->fenced = true;
    buf_add(&seen->fence, data, len);
}

static void abort_step(void *arg, unsigned rank, int code)
{
    (void)arg, (void)code;
    FUZZ_REQUIRE(rank < 2);
}

static void call(void *arg, const qt_call *c)
{
    struct buf record = {0};

    FUZZ_REQUIRE(c->rank < 2 &&
                 wire_put_step_msg(&record, &(qt_step_msg){.content = {QT_CALL, {.call = *c}}}));
    ((struct seen *)arg)->called = true;
    buf_free(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct pmi_host_ops ops = {reply, changed, fence, abort_step, call};
    qt_map map = {.host_of_rank = {3, (u_int[]){0, 0, 1}}, .program_sizes = {2, (u_int[]){1, 2}}};
    const char *text = (const char *)data;
    qt_published found = {.value = {(u_int)MIN(size, PMI1_LINE_MAX), (char *)data}};
    struct seen seen = {0};
    struct pmi_host *p = pmi_host_create(&map, 0, &ops, &seen);
    struct error err;

    bool alone = size && *text == '!';

    for (size_t at = alone, turn = 0, len; at < size; at += len, turn += !alone) {
        const char *end = memchr(text + at, '\n', size - at);

        len = end ? (size_t)(end - text) + 1 - at : size - at;
        if (pmi_host_receive(p, turn % 2, text + at, len, &err) < 0)
            break;
        if (seen.fenced)
            pmi_host_release(p, seen.fence.data, seen.fence.len);
        if (seen.called)
            pmi_host_answer(p, turn % 2, &(qt_reply){.names = {1, &found}});
        seen.fence.len = seen.fenced = seen.called = 0;
    }
    pmi_host_release(p, text, size);
    pmi_host_destroy(p);
    buf_free(&seen.fence);
    return 0;
}
