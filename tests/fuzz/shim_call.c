/* The input is a list of arguments, one to a line. */
#include <string.h>

#include "shim/call_parse.h"
#include "tests/fuzz/fuzz.h"

static void check(const struct strv *args, void (*parse)(char *const *, struct call *))
{
    struct call call;

    parse(args->v, &call);
    if (call.is_launch) {
        FUZZ_REQUIRE(call.host && *call.host && !call.obstacle);
        FUZZ_REQUIRE(call.words > args->v && call.words <= args->v + args->count);
    }
    for (size_t i = 0; i < call.ssh.forwards.count; i++) {
        struct strv words = {0};

        strv_split(&words, call.ssh.forwards.v[i], " ");
        FUZZ_REQUIRE(words.count == 5);
        strv_free(&words);
    }
    for (size_t i = 0; i < call.variables.count; i++)
        FUZZ_REQUIRE(strcspn(call.variables.v[i], "=") > 0);
    call_free(&call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *packed = xcalloc(size + 1, 1);
    struct strv args = {0};

    for (size_t i = 0; i < size; i++)
        packed[i] = data[i] == '\n' ? '\0' : (char)data[i];
    strv_unpack(&args, packed, size + 1);
    check(&args, call_parse_qrsh);
    check(&args, call_parse_ssh);
    check(&args, call_parse_rsh);
    check(&args, call_parse_tmrsh);
    strv_free(&args);
    free(packed);
    return 0;
}
