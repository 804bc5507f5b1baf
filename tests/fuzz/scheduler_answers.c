/* What the schedulers' commands say of a job: qacct, qstat -xml, PBS's qstat -f, and its GPUs. */
#include <string.h>

#include "lib/job/device_list.h"
#include "lib/util/strv.h"
#include "plugin/gridengine/ge_queued_job.h"
#include "plugin/gridengine/start/ge_devices.h"
#include "plugin/gridengine/submit/ge_accounting.h"
#include "plugin/pbs/pbs_job_end.h"
#include "plugin/pbs/pbs_query.h"
#include "tests/fuzz/fuzz.h"

static void try_accounting(const char *text)
{
    struct buf output = {0};
    struct buf records = {0};

    buf_add(&output, text, strlen(text));
    ge_accounting_parse(&output, &records);
    FUZZ_REQUIRE(records.len % sizeof(struct ge_record) == 0);
    buf_free(&records);
    buf_free(&output);
}

static void try_xml(const char *text)
{
    struct strv options = {0};
    struct buf submitted = {0};
    json_t *by_host = json_object();

    ge_queued_job_restate(text, &options);
    FUZZ_REQUIRE(!options.count || *options.v[0] == '-');
    ge_devices_parse(text, "7.2", "gpu", by_host, &submitted);
    json_decref(by_host);
    buf_free(&submitted);
    strv_free(&options);
}

static void try_listing(const char *text)
{
    struct buf output = {0};
    struct job_end e = {0};

    buf_add(&output, text, strlen(text));

    json_t *all = pbs_listed_objects(&output);
    pbs_job_end(pbs_flavour_of_job(), json_object_iter_value(json_object_iter(all)), &e);
    FUZZ_REQUIRE(e.kind != END_AT_LIMIT || *e.limit);
    json_decref(all);
    buf_free(&output);
}

/* A list that we pass on is read by a step inside the rank. */
static void try_devices(const char *text)
{
    struct buf once = {0};
    struct buf twice = {0};

    device_list_read(text, &once);
    device_list_read(buf_str(&once), &twice);
    FUZZ_REQUIRE(!strcmp(buf_str(&once), buf_str(&twice)));
    buf_free(&once);
    buf_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);

    try_accounting(text);
    try_xml(text);
    try_listing(text);
    try_devices(text);
    free(text);
    return 0;
}
