/* The input is a job script, a form feed, and qconf's output. */
#include <string.h>

#include "plugin/common/submission.h"
#include "plugin/gridengine/submit/ge_check.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *script = xstrndup((const char *)data, size);
    char *answer = strchrnul(script, '\f');
    struct submission s = {.script_name = "script"};
    struct ge_request request = {0};
    struct ge_cluster cluster = {0};
    struct ge_verdict verdict = {0};

    if (*answer)
        *answer++ = '\0';
    ge_cluster_parse(&cluster, answer);
    if (ge_request_read_lines(&request, script, "#$") && request.pe) {
        FUZZ_REQUIRE(ge_request_least_slots(request.slots, 4) % 4 == 0);
        ge_check(&cluster, &request, &verdict);
        FUZZ_REQUIRE(cluster.pes.count || verdict.obstacles.count);
        FUZZ_REQUIRE(!verdict.obstacles.count || !verdict.warnings.count);
    }
    buf_add(&s.script, script, strlen(script));
    s.crlf_is_fatal = verdict.kernel_execs;
    submission_check_text(&s);
    FUZZ_REQUIRE((s.refusals.count + s.warnings.count > 0) == submission_text_is_foreign(&s));

    strv_free(&s.refusals);
    strv_free(&s.warnings);
    buf_free(&s.script);
    ge_verdict_free(&verdict);
    ge_cluster_free(&cluster);
    ge_request_free(&request);
    free(script);
    return 0;
}
