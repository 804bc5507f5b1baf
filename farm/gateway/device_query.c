#include "farm/gateway/device_query.h"

#include <stdlib.h>

#include "lib/job/device_list.h"
#include "step/controller/job_devices.h"

struct device_query {
    struct remote *remote;
    unsigned hosts;
    struct strv *lists;
    void (*to_farm)(void *arg, const qt_farm_msg *farm_msg);
    void *arg;
    struct remote_request *request;
    struct device_census *census;
};

static void answer(const struct device_query *q, const char *why_none)
{
    unsigned *counts = xcalloc(q->hosts, sizeof *counts);
    char failure[1024];

    REPORT_SET(failure, "%.1023s", why_none);
    for (size_t i = 0; i < MIN(q->lists->count, q->hosts); i++)
        counts[i] = device_list_count(q->lists->v[i]);
    q->to_farm(q->arg,
               &(qt_farm_msg){.content = {QT_DEVICES, {.devices = {{q->hosts, counts}, failure}}}});
    free(counts);
}

static void on_counted(void *arg)
{
    struct device_query *q = arg;
    struct error err;

    answer(q, device_census_result(q->census, q->lists, &err) < 0 ? err.text : "");
}

static void on_hosts(void *arg, const qt_msg *msg)
{
    struct device_query *q = arg;

    q->request = NULL;
    if (msg->body.type != QT_HOSTS) {
        answer(q, BODY(msg).report.observed);
        return;
    }
    q->census = device_census_start(q->remote, &BODY(msg).hosts, on_counted, q);
    if (device_census_is_over(q->census))
        on_counted(q);
}

/* Since we joined the job, it may have lost hosts or learnt its devices. */
struct device_query *device_query_start(struct remote *r, unsigned hosts, struct strv *lists,
                                        void (*to_farm)(void *arg, const qt_farm_msg *farm_msg),
                                        void *arg)
{
    struct device_query *q = xcalloc(1, sizeof *q);

    *q = (struct device_query){
        .remote = r, .hosts = hosts, .lists = lists, .to_farm = to_farm, .arg = arg};
    q->request = remote_ask_hosts(r, on_hosts, q);
    return q;
}

void device_query_free(struct device_query *q)
{
    if (!q)
        return;
    remote_cancel(q->request);
    device_census_free(q->census);
    free(q);
}
