/* The two files that PBS leaves on a host: a job's node file, and pbs.conf. */
#include <string.h>

#include "lib/util/text.h"
#include "plugin/pbs/nodefile.h"
#include "tests/fuzz/fuzz.h"

static void read_as_conf(const char *data, size_t size)
{
    char *text = xstrndup(data, size);
    char *value = text_assigned(text, "PBS_EXEC");

    FUZZ_REQUIRE(!value || (*value && !strpbrk(value, "\r\n") && strstr(text, value)));
    free(value);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct nodefile *nf = nodefile_parse((const char *)data, size, "nodes", &err);
    unsigned entries_at_most = 0;

    read_as_conf((const char *)data, size);
    if (!nf) {
        FUZZ_REQUIRE(!strncmp(err.text, "nodes:", 6) && strstr(err.text, "expected"));
        return 0;
    }
    for (unsigned host = 0; host < allocation_hosts(nodefile_hosts(nf)); host++) {
        FUZZ_REQUIRE(nodefile_node_id(nf, host) <= entries_at_most);
        FUZZ_REQUIRE(host == 0 || nodefile_node_id(nf, host) > nodefile_node_id(nf, host - 1));
        entries_at_most += allocation_slots(nodefile_hosts(nf), host);
    }
    nodefile_rule(nf);
    nodefile_destroy(nf);
    return 0;
}
