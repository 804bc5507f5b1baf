#include "plugin/gridengine/start/ge_devices.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/ge_queued_job.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/gexml.h"

enum {
    ASK_MS = 30000
};

/* The master host's agent has the environment with which the script's process last began. That may
 * lack what the starter_method has set, and after an exec it has the script's own exports. */
static void read_masters(const struct job *job, const struct strv *spooled, struct device_claim *c)
{
    struct strv given = {0};

    device_claim_set(c, "", "");
    if (spooled->count)
        device_claim_find(c, spooled->v);
    ge_read_given(job, true, &given);
    if (given.count > spooled->count)
        device_claim_find(c, given.v + spooled->count);
    strv_free(&given);
}

/* A prolog adds its variables to the script's file, which lies above a task's on the master host.
 */
static void read_own(const struct job *job, const char *resource, struct device_claim *c)
{
    char *granted = xasprintf("SGE_HGR_%s", resource);
    struct strv spooled = {0};
    struct strv of_script = {0};

    gespool_read("environment", &spooled);
    if (!gespool_is_of_task())
        read_masters(job, &spooled, c);
    if (*c->name && spooled.count)
        c->is_certain = strcmp(strv_get(spooled.v, c->name) ?: "", buf_str(&c->value)) != 0;
    if (!c->is_certain && gespool_is_of_task() && gespool_read("../environment", &of_script))
        device_claim_find(c, of_script.v);
    if (!*c->name && getenv(granted))
        device_claim_set(c, granted, getenv(granted));
    c->may_be_anothers = getenv(granted);
    strv_free(&of_script);
    strv_free(&spooled);
    free(granted);
}

/* The text from REST up to the next END, or all of it. The caller frees it. */
static char *up_to(const char *rest, const char *end)
{
    const char *found = strstr(rest, end);

    return xstrndup(rest, found ? (size_t)(found - rest) : strlen(rest));
}

static void take_grants(const char *rest, const char *resource, json_t *by_host)
{
    struct buf name = {0};
    struct buf host = {0};
    struct buf id = {0};

    while (gexml_next(&rest, "<GRU_name>", &name)) {
        char *map = up_to(rest, "<GRU_host>");

        if (!strcmp(buf_str(&name), resource) && gexml_next(&rest, "<GRU_host>", &host))
            for (const char *at = map; gexml_next(&at, "<RESL_value>", &id);)
                device_record_add(by_host, buf_str(&host), buf_str(&id));
        free(map);
    }
    buf_free(&id);
    buf_free(&host);
    buf_free(&name);
}

void ge_devices_parse(const char *xml, const char *job, const char *resource, json_t *by_host,
                      struct buf *submitted)
{
    const char *task = strchr(job, '.') ? strchr(job, '.') + 1 : "1";
    struct buf text = {0};

    for (const char *rest = xml; gexml_next(&rest, "<JAT_task_number>", &text);) {
        if (strcmp(buf_str(&text), task) != 0)
            continue;

        char *own = up_to(rest, "<JAT_task_number>");
        take_grants(own, resource, by_host);
        free(own);
    }
    for (const char *rest = xml; gexml_next(&rest, "<VA_variable>", &text);) {
        char *pair = up_to(rest, "<VA_variable>");
        const char *at = pair;

        buf_printf(submitted, "%s=", buf_str(&text));
        buf_printf(submitted, "%s\n", gexml_next(&at, "<VA_value>", &text) ? buf_str(&text) : "");
        free(pair);
    }
    buf_free(&text);
}

static int ask_qmaster(const struct job *job, const char *resource, json_t *by_host,
                       struct buf *submitted, struct error *err)
{
    struct buf xml = {0};
    int known = ge_queued_job_ask(job->id, clock_ms() + ASK_MS, &xml, err);

    if (known > 0)
        ge_devices_parse(buf_str(&xml), job->id, resource, by_host, submitted);
    buf_free(&xml);
    return known > 0 ? 0 : known ? -1 : error_set(err, "qstat does not know the job");
}

const struct device_reader ge_device_reader = {read_own, ask_qmaster};
