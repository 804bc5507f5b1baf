/* A PBS job script, from its directives to the verdict on its limits and chunks. */
#include "plugin/pbs/submit/pbs_limits.h"
#include "tests/fuzz/fuzz.h"

static const char cluster[] =
    "{\"server\": {\"default_queue\": \"r\", \"resources_max\": {\"ncpus\": 8}},"
    " \"queues\": {\"r\": {\"route_destinations\": \"q,r\", \"resources_min\": {\"nodect\": 2}},"
    "   \"q\": {\"resources_max\": {\"mem\": \"4gb\", \"walltime\": \"01:00:00\"}}},"
    " \"nodes\": {\"n1\": {\"resources_available\": {\"ncpus\": 4, \"mem\": \"8gb\"}},"
    "   \"n2\": {\"resources_available\": {\"ncpus\": 0, \"mem\": \"0kb\"}}}}";

static void judge(const struct pbs_request *request, const struct pbs_select *select)
{
    static json_t *known;
    struct strv breaches = {0};
    struct buf why = {0};

    if (!known)
        known = json_loads(cluster, 0, NULL);
    pbs_limits_check(request, select, json_object_get(known, "server"),
                     json_object_get(known, "queues"), &breaches);

    bool impossible = pbs_select_impossible(select, json_object_get(known, "nodes"), &why);
    FUZZ_REQUIRE(impossible == (why.len > 0));
    buf_free(&why);
    strv_free(&breaches);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *script = xstrndup((const char *)data, size);
    struct pbs_request request = {0};
    bool understood = pbs_request_read_script(&request, script, "#PBS");
    struct pbs_select *select = understood ? pbs_select_create(request.resources) : NULL;

    if (select)
        judge(&request, select);
    pbs_select_destroy(select);
    pbs_request_free(&request);
    free(script);
    return 0;
}
