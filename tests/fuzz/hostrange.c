#include <string.h>

#include "lib/job/hostrange.h"
#include "tests/fuzz/fuzz.h"

static void compress(const struct strv *names, struct buf *out)
{
    hostrange_compress((const char *const *)names->v, names->count, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct strv names = {0};
    struct strv again = {0};
    struct buf range = {0};
    struct buf range_again = {0};
    struct error err;

    if (hostrange_expand(text, &names, &err) == 0 && names.count < 500) {
        compress(&names, &range);
        FUZZ_REQUIRE(hostrange_expand(buf_str(&range), &again, &err) == 0);
        for (size_t i = 0; i < names.count; i++)
            FUZZ_REQUIRE(strv_has(&again, names.v[i]));
        compress(&again, &range_again);
        FUZZ_REQUIRE(again.count <= names.count && !strcmp(buf_str(&range_again), range.data));
    }
    FUZZ_REQUIRE(names.count <= HOSTRANGE_HOSTS_MAX);
    buf_free(&range_again);
    buf_free(&range);
    strv_free(&again);
    strv_free(&names);
    free(text);
    return 0;
}
