#include <string.h>

#include "cmd/why/page.h"
#include "diagnose/job_report.h"
#include "diagnose/tally.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct eventlog_history h = {0};
    struct log_notes notes;
    struct buf page = {0};

    eventlog_history_add(&h, "log", (const char *)data, size, &notes);
    json_t *tally = tally_create(&h);

    page_write(&h, tally, NULL, &page);
    FUZZ_REQUIRE(!strstr(buf_str(&page), "<script") && !strchr(page.data, '\033'));
    for (size_t i = 0; i < h.count; i++)
        json_decref(job_report_json(&h.jobs[i]));
    buf_free(&page);
    json_decref(tally);
    eventlog_history_free(&h);
    return 0;
}
