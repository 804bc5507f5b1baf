#include "plugin/gridengine/ge_messages.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct job_end e = {0};

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        ge_messages_take(line, "16", &e);
    FUZZ_REQUIRE(e.kind != END_AT_LIMIT || *e.limit);
    free(text);
    return 0;
}
