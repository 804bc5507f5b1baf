/* A PE_HOSTFILE, and after a form feed the cell's host_aliases. */
#include <string.h>

#include "plugin/gridengine/hostfile.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *aliases = size ? memchr(data, '\f', size) : NULL;
    size_t len = aliases ? (size_t)(aliases - data) : size;
    struct error err;
    struct allocation *a = hostfile_parse((const char *)data, len, "hosts", &err);

    if (!a) {
        FUZZ_REQUIRE(!strncmp(err.text, "hosts:", 6) && strstr(err.text, "expected"));
        return 0;
    }
    if (aliases)
        hostfile_read_aliases(a, fuzz_file(aliases + 1, size - len - 1));
    FUZZ_REQUIRE(allocation_hosts(a) > 0);
    for (unsigned host = 0; host < allocation_hosts(a); host++) {
        const char *name = allocation_name(a, host);
        char *short_name = xstrndup(name, strcspn(name, "."));

        FUZZ_REQUIRE(allocation_find(a, name, &err) == (int)host);
        FUZZ_REQUIRE(allocation_find(a, short_name, &err) < (int)allocation_hosts(a));
        free(short_name);
    }
    allocation_destroy(a);
    return 0;
}
