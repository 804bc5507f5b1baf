#include "plugin/pbs/start/mom_inquiry.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/text.h"
#include "pe/allocation.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/start/mom.h"
#include "plugin/pbs/start/tm_helper.h"

/* With the starter's own wait, the worst case stays under 15 s. */
enum {
    SERVER_MS = 3000,
    PROBE_STEP_MS = 3000
};

struct inquiry {
    struct loop *loop;
    const char *host;
    void (*done)(void *arg, const struct report *r, bool answers);
    void *arg;
    struct tm_helper *helper;
    struct timer *patience;
    struct probe *probe;
    struct connector_target target;
    char server_says[400];
    char node[ALLOCATION_NAME_MAX + 1]; /* the host, as the server knows it */
};

static void append(char *field, size_t size, const char *before, const char *text)
{
    size_t len = strlen(field);

    snprintf(field + len, size - len, "%s%s", before, text);
}

static void explain_answering_mom(const struct inquiry *q, const struct probe_result *result,
                                  struct report *r)
{
    r->cause = CAUSE_DAEMON_STALLED;
    REPORT_SET(r->observed, "pbs_mom answers on %s, but not to the request that PBS carries to it",
               net_text(&result->address).s);
    REPORT_SET(r->likely, "%s", pbs_flavour_of_job()->mom_path);
    REPORT_SET(r->check, "on %s and on %s: %s", q->target.from, q->host,
               pbs_flavour_of_job()->mom_logs);
}

static void on_probed(void *arg, const struct probe_result *result)
{
    struct inquiry *q = arg;
    struct report r = result->report;

    if (result->ok)
        explain_answering_mom(q, result, &r);
    REPORT_SET(r.host, "%s", q->host);
    append(r.observed, sizeof r.observed, "; ", q->server_says);
    append(r.check, sizeof r.check, *r.check ? "; pbsnodes " : "pbsnodes ", q->node);
    q->done(q->arg, &r, result->ok);
}

static void probe(void *arg)
{
    struct inquiry *q = arg;

    timer_at(q->patience, NEVER);
    tm_helper_free(q->helper);
    q->helper = NULL;
    q->probe = mom_probe_start(
        q->loop, &(struct probe_request){.target = q->target, .done = on_probed, .arg = q});
}

static void on_said(void *arg, const char *word, const char *rest)
{
    struct inquiry *q = arg;
    uint64_t port;

    if (!strcmp(word, "port") && text_uint(rest, UINT16_MAX, &port) && port)
        q->target.port = (unsigned)port;
    else if (!strcmp(word, "name"))
        REPORT_SET(q->node, "%s", rest);
    else if (!strcmp(word, "mom"))
        REPORT_SET(q->target.host, "%s", rest);
    else if (!strcmp(word, "state"))
        REPORT_SET(q->server_says, "pbsnodes says %s", rest);
    else if (!strcmp(word, "comment"))
        append(q->server_says, sizeof q->server_says, ": ", rest);
    else if (!strcmp(word, "unknown"))
        REPORT_SET(q->server_says, "%s", rest);
}

static void on_ended(void *arg, int status)
{
    (void)status;
    probe(arg);
}

struct inquiry *inquiry_start(struct loop *loop, const char *from, const char *host,
                              uint64_t step_ms,
                              void (*done)(void *arg, const struct report *r, bool answers),
                              void *arg)
{
    static const struct tm_helper_events events = {on_said, on_ended};
    struct inquiry *q = xcalloc(1, sizeof *q);

    *q = (struct inquiry){loop, host, done, arg, .server_says = "pbsnodes did not answer"};
    REPORT_SET(q->node, "%.*s", (int)hostname_short_length(host), host);
    connector_target_init(&q->target, from, host, "pbs_mom", PBS_MOM_PORT);
    q->target.patience_ms = (unsigned)MIN(step_ms, PROBE_STEP_MS);
    q->helper = tm_helper_start(loop, (char *[]){"node", (char *)host, NULL}, &events, q);
    q->patience = timer_new(loop, probe, q);
    timer_in(q->patience, MIN(step_ms, SERVER_MS));
    return q;
}

void inquiry_free(struct inquiry *q)
{
    if (!q)
        return;
    tm_helper_free(q->helper);
    probe_free(q->probe);
    timer_free(q->patience);
    free(q);
}
