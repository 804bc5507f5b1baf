#include <string.h>

#include "cmd/why/page.h"
#include "diagnose/job_verdict.h"
#include "diagnose/tally.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct why_answer a = {.found.rates = rates_create(), .jobs = json_array()};
    struct eventlog_history *h = &a.found.history;
    struct log_notes notes;
    struct buf page = {0};

    eventlog_history_add(h, "log", (const char *)data, size, &notes);
    for (size_t i = 0; i < h->count; i++) {
        struct job_digest last;

        job_verdict_digest(&h->jobs[i], &last, NULL, NULL);
        rates_add_digest(a.found.rates, &last, 0, true);
        job_digest_free(&last);
        json_array_append_new(a.jobs, json_pack("{s:o, s:o}", "job", json_text(h->jobs[i].job),
                                                "verdict", job_verdict_of_log(&h->jobs[i])));
    }
    a.tally = tally_create(h);
    a.rates = rates_json(a.found.rates);
    a.pattern = rates_pattern(a.found.rates);
    page_write(&a, &page);
    FUZZ_REQUIRE(!strstr(buf_str(&page), "<script") && !strchr(page.data, '\033'));
    json_decref(why_answer_json(&a));
    buf_free(&page);
    why_answer_free(&a);
    return 0;
}
