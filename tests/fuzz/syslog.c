#include <string.h>

#include "cmd/why/metrics.h"
#include "cmd/why/page.h"
#include "diagnose/tally.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct why_answer a = {.found = {.rates = rates_create(), .has_syslog = true},
                           .jobs = json_array()};
    struct syslog_reader *reader = syslog_reader_create(a.found.rates, 0);
    struct buf text = {0};

    buf_add(&text, data, size);
    syslog_reader_take(reader, &text, true);
    a.found.lines = *syslog_reader_counts(reader);
    syslog_reader_finish(reader);
    buf_free(&text);
    a.tally = tally_create(&a.found.history);
    a.rates = rates_json(a.found.rates);
    a.pattern = rates_pattern(a.found.rates);
    page_write(&a, &text);
    FUZZ_REQUIRE(!strstr(buf_str(&text), "<script"));
    metrics_write(&a, &text);
    FUZZ_REQUIRE(!strchr(buf_str(&text), '\033'));
    buf_free(&text);
    why_answer_free(&a);
    return 0;
}
