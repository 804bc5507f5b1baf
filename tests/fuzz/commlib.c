/* Whatever answers on execd's port, or connects to the call-back port. */
#include <assert.h>
#include <string.h>

#include "lib/sched/commlib.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_printable(const char *text)
{
    for (; *text; text++)
        assert(*text >= ' ' && *text <= '~');
}

static void decode_messages(const char *data, size_t size)
{
    struct commlib_message message;
    char name[COMMLIB_NAME_MAX];
    for (;; data += message.size, size -= message.size) {
        commlib_decode(data, size, &message);
        check_printable(message.text);
        assert(message.kind != COMMLIB_INCOMPLETE || size < COMMLIB_MESSAGE_MAX);
        if (message.kind == COMMLIB_INCOMPLETE || message.kind == COMMLIB_MALFORMED)
            return;
        assert(message.size > 0 && message.size <= size);
        if (commlib_denial_name(message.text, name))
            assert(strstr(message.text, name));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct commlib_call call;
    decode_messages((const char *)data, size);
    commlib_decode_call((const char *)data, size, &call);
    assert(call.kind != COMMLIB_CALL_INCOMPLETE || size < COMMLIB_PATH_MAX);
    if (call.kind == COMMLIB_CALL_READY)
        assert(call.port != 0 && call.text[0] == '/' && commlib_name_valid(call.host));
    if (call.kind == COMMLIB_CALL_FAILED)
        check_printable(call.text);
    return 0;
}
