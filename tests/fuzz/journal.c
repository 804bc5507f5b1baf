#include <string.h>

#include "cmd/why/plot.h"
#include "diagnose/journal_report.h"
#include "farm/controller/task_matching.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    json_t *farms = json_array();
    struct resume resume = {0};
    struct buf page = {0};
    struct error err;

    if (resume_open(&resume, path, true, &err) == 0)
        free(task_matching_ids(&resume, (uint64_t[]){1, resume_task(&resume, 1).hash}, 2));
    resume_close(&resume);
    if (journal_report_read(path, farms, &err) == 0)
        plot_farm(json_array_get(farms, 0), &page);
    FUZZ_REQUIRE(!strstr(buf_str(&page), "<script") && !strchr(page.data, '\033'));
    buf_free(&page);
    json_decref(farms);
    return 0;
}
