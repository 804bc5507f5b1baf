/* Whatever answers on execd's port, or connects to the call-back port. */
#include <string.h>

#include "plugin/gridengine/start/commlib.h"
#include "tests/fuzz/fuzz.h"

static void check_printable(const char *text)
{
    for (; *text; text++)
        FUZZ_REQUIRE(*text >= ' ' && *text <= '~');
}

static void decode_messages(const char *data, size_t size)
{
    struct commlib_message message;
    char name[COMMLIB_NAME_MAX];
    for (;; data += message.size, size -= message.size) {
        commlib_decode(data, size, &message);
        check_printable(message.text);
        FUZZ_REQUIRE(message.kind != COMMLIB_INCOMPLETE || size < COMMLIB_MESSAGE_MAX);
        if (message.kind == COMMLIB_INCOMPLETE || message.kind == COMMLIB_MALFORMED)
            return;
        FUZZ_REQUIRE(message.size > 0 && message.size <= size);
        if (commlib_denial_name(message.text, name))
            FUZZ_REQUIRE(strstr(message.text, name));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct commlib_call call;
    decode_messages((const char *)data, size);
    commlib_decode_call((const char *)data, size, &call);
    FUZZ_REQUIRE(call.kind != COMMLIB_CALL_INCOMPLETE || size < COMMLIB_PATH_MAX);
    if (call.kind == COMMLIB_CALL_READY)
        FUZZ_REQUIRE(call.port != 0 && call.text[0] == '/' && commlib_name_valid(call.host));
    if (call.kind == COMMLIB_CALL_FAILED)
        check_printable(call.text);
    return 0;
}
