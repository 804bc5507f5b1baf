/* Whatever qrsh, or the task behind it, writes. */
#include <string.h>

#include "plugin/gridengine/start/qrsh_errors.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *output = xstrndup(size ? (const char *)data : "", size);
    struct report r;
    bool may_pass;

    if (qrsh_errors_explain(output, "n2", &r, &may_pass))
        FUZZ_REQUIRE(r.cause < CAUSE_COUNT && !strchr(r.observed, '\n'));
    free(output);
    return 0;
}
