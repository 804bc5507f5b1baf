#include "node/common/agent_start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "node/common/admission.h"
#include "node/common/announce.h"
#include "node/keeper/keeper.h"
#include "plugin/common/starter.h"

enum {
    KEYS_KEPT = 4,
    LINE_MOST = 4096,
    WORDS_MOST = 600
};

/* It outlives its deadline: an agent that comes late is still welcome, and a later order for the
 * same host goes on with the attempt that is under way. */
struct host_start {
    LIST_ENTRY(host_start) entry;
    struct node *node;
    unsigned target;
    char *host;
    struct strv argv;
    struct start_request request;
    const struct starter *starter;
    void *attempt;
    struct timer *retry, *deadline;
    uint64_t began;
    bool wanted; /* the leader waits for the outcome */
    bool linked;
    bool troubled; /* REPORT is set */
    bool keyed;    /* this attempt has brought up an agent */
    bool hopeless; /* the agent has said why it exits, and REPORT has it */
    struct report report;
    struct fingerprint keys[KEYS_KEPT];
    unsigned key_count;
    struct buf line, words; /* output: the unfinished line, and what was no announcement */
};

struct agent_start {
    struct node *node;
    LIST_HEAD(, host_start) starts;
    unsigned seed;
};

static void end_attempt(struct host_start *s)
{
    if (s->attempt)
        s->starter->free(s->attempt);
    s->attempt = NULL;
    buf_free(&s->line);
    buf_free(&s->words);
}

static void tell_leader(struct host_start *s, qt_host_state state)
{
    struct report *r = &s->report;

    if (!*r->from)
        REPORT_SET(r->from, "%s", s->node->host);
    r->attempts = s->request.attempt;
    r->elapsed_ms = (unsigned)(loop_now(s->node->loop) - s->began);
    node_tell_news(s->node, QT_LEADER, QT_CHILD_NEWS, s->target, state, r);
}

static void give_up(struct host_start *s)
{
    timer_at(s->retry, NEVER);
    timer_at(s->deadline, NEVER);
    if (s->wanted)
        tell_leader(s, QT_HOST_FAILED);
    s->wanted = false;
}

static void on_trouble(void *arg, const struct report *r)
{
    struct host_start *s = arg;

    if (s->linked)
        return;
    s->report = *r;
    s->troubled = true;
    if (s->wanted)
        tell_leader(s, QT_HOST_STARTING);
}

/* Doubles, and is then drawn from its upper half, so that jobs do not retry in step. */
static uint64_t back_off(struct host_start *s)
{
    const struct settings *settings = &s->node->settings;
    uint64_t most = MIN(settings->launch_retry_min << MIN(s->request.attempt - 1, 20U),
                        settings->launch_retry_max);

    return most - (uint64_t)rand_r(&s->node->agent_start->seed) % (most / 2 + 1);
}

static void on_failed(void *arg, const struct report *r, bool retry)
{
    struct host_start *s = arg;
    struct report copy = *r; /* R may belong to the attempt */

    end_attempt(s);
    if (s->linked)
        return;
    if (retry) {
        on_trouble(s, &copy);
        if (s->wanted)
            timer_in(s->retry, back_off(s));
    } else {
        s->report = copy;
        give_up(s);
    }
}

static void describe_end(struct host_start *s, int status, struct report *r)
{
    bool missing = status == EXIT_NOT_FOUND || status == EXIT_CANNOT_RUN ||
                   strstr(buf_str(&s->words), PATH_KEEPER ":") ||
                   strstr(buf_str(&s->words), PATH_KEEPER " failed:"); /* qrsh_starter exits 1 */

    report_init(r, missing ? CAUSE_AGENT_MISSING : CAUSE_UNKNOWN, s->host,
                "%s ended with status %d%s%s",
                missing ? "qtether could not be run: its task" : "the agent did not link: its task",
                status, s->words.len ? ", saying: " : "", buf_str(&s->words));
    REPORT_SET(r->step, "starting the agent");
    if (missing) {
        REPORT_SET(r->likely, "qtether is not installed at the same path on that host");
        REPORT_SET(r->check, "ls -l %s %s", PATH_KEEPER, PATH_AGENT);
    }
}

static void take_line(struct host_start *s, const char *line)
{
    struct announcement a;
    enum announcement_kind kind = announcement_parse(line, &a);

    if (kind == ANNOUNCED_KEY) {
        s->keys[s->key_count++ % KEYS_KEPT] = a.key;
        s->keyed = true;
        admission_recheck(s->node->admission);
    } else if (kind != ANNOUNCED_NOTHING) {
        REPORT_SET(a.report.step, "%s",
                   s->keyed ? "the agent's call to its parent" : "starting the agent");
        if (a.report.cause == CAUSE_LINK_BLOCKED &&
            admission_starved_since(s->node->admission, s->began)) {
            report_init(&a.report, CAUSE_LIMIT_REACHED, s->host,
                        "%s has no descriptor left to take the agent's call", s->node->host);
            REPORT_SET(a.report.check, "ulimit -Hn, and link.fanout in qtether.conf(5)");
        } else if (a.report.cause == CAUSE_LINK_BLOCKED) {
            REPORT_SET(a.report.likely, "a firewall between the hosts, or no common network");
            REPORT_SET(a.report.check, "link.ports and link.subnets in qtether.conf(5)");
        }
        s->hopeless = kind == ANNOUNCED_FAILURE;
        if (s->hopeless)
            s->report = a.report;
        else
            on_trouble(s, &a.report);
    } else if (*line) {
        buf_printf(&s->words, "%s%s", s->words.len ? "; " : "", line);
        buf_drop(&s->words, s->words.len - MIN(s->words.len, WORDS_MOST));
    }
}

static void on_output(void *arg, const char *data, size_t len)
{
    struct host_start *s = arg;

    buf_add(&s->line, data, len);
    for (const char *line; (line = text_take_line(&s->line));)
        take_line(s, line);
    buf_drop(&s->line, s->line.len - MIN(s->line.len, LINE_MOST));
}

static void on_ended(void *arg, int status)
{
    struct host_start *s = arg;

    if (s->linked) {
        end_attempt(s);
        if (!s->keyed || s->hopeless)
            return; /* the agent that linked came from another attempt, and may be well */
        report_init(&s->report, CAUSE_AGENT_DIED, s->host,
                    "its agent's link broke, and the scheduler's task ended with status %d",
                    status);
        node_tell_news(s->node, QT_LEADER, QT_CHILD_NEWS, s->target, QT_HOST_IDLE, &s->report);
        return;
    }
    take_line(s, buf_str(&s->line));
    if (!s->hopeless)
        describe_end(s, status, &s->report);
    on_failed(s, &s->report, cause_worth_retry(s->report.cause));
}

static int make_command(struct host_start *s, struct error *err)
{
    struct node *n = s->node;
    const char *addresses = admission_addresses(n->admission, err);

    if (!addresses)
        return -1;
    strv_add_all(&s->argv, (char *[]){PATH_KEEPER, "agent", NULL});
    strv_addf(&s->argv, "%d", QT_PROTOCOL);
    strv_addf(&s->argv, "%u", s->target);
    strv_add(&s->argv, key_fingerprint(n->key)->hex);
    strv_add(&s->argv, addresses);
    strv_addf(&s->argv, "%" PRIu64, n->settings.launch_timeout);
    if (n->ends_abruptly)
        strv_add(&s->argv, CLEAN_EXIT_ARGUMENT);
    s->request.argv = s->argv.v;
    return 0;
}

static void begin_attempt(void *arg)
{
    static const struct start_events events = {on_output, on_trouble, on_failed, on_ended};
    struct host_start *s = arg;
    struct node *n = s->node;
    struct error err;

    if (n->ending || (n->script_is_over && s->target == QT_MASTER))
        return;
    s->request.attempt++;
    s->keyed = s->hopeless = false;
    if (!s->argv.count && make_command(s, &err) < 0) {
        report_init(&s->report, CAUSE_LIMIT_REACHED, s->host, "%s could not %s", n->host, err.text);
        on_failed(s, &s->report, true);
        return;
    }
    s->starter =
        n->role->starter_for ? n->role->starter_for(n, s->target, s->request.attempt) : NULL;
    if (!s->starter)
        s->starter = scheduler_start(n->job.scheduler)->starter;
    s->attempt = s->starter->start(&s->request, &events, s);
}

static void on_deadline(void *arg)
{
    struct host_start *s = arg;

    if (!s->troubled && s->key_count)
        report_init(&s->report, CAUSE_AGENT_STALLED, s->host,
                    "the agent started, but neither called nor said why not");
    else if (!s->troubled)
        report_init(&s->report, CAUSE_UNKNOWN, s->host, "no word from the agent or its task%s%s",
                    s->words.len ? " but: " : "", buf_str(&s->words));
    if (!*s->report.step)
        REPORT_SET(s->report.step, "starting the agent");
    s->troubled = true;
    give_up(s);
}

static struct host_start *find_start(const struct agent_start *all, unsigned node)
{
    struct host_start *s;

    LIST_FOREACH (s, &all->starts, entry)
        if (s->target == node)
            return s;
    return NULL;
}

static struct host_start *start_new(struct agent_start *all, const qt_start_host *order)
{
    struct node *n = all->node;
    struct host_start *s = xcalloc(1, sizeof *s);

    s->node = n;
    s->target = order->about;
    s->host = xstrdup(order->host);
    s->request = (struct start_request){.loop = n->loop,
                                        .state = &n->starter_state,
                                        .owner = n->owner,
                                        .job = &n->job,
                                        .settings = &n->settings,
                                        .from = n->host,
                                        .host = s->host};
    s->request.place = order->place;
    s->retry = timer_new(n->loop, begin_attempt, s);
    s->deadline = timer_new(n->loop, on_deadline, s);
    LIST_INSERT_HEAD(&all->starts, s, entry);
    return s;
}

void agent_start_begin(struct agent_start *all, const qt_start_host *order)
{
    struct host_start *s = find_start(all, order->about);

    if (!s)
        s = start_new(all, order);
    if (s->linked)
        return;
    s->wanted = true;
    s->began = loop_now(all->node->loop);
    timer_in(s->deadline, order->timeout_ms);
    if (!s->attempt) {
        timer_at(s->retry, NEVER);
        s->request.attempt = 0;
        s->troubled = false;
        begin_attempt(s);
    } else if (s->troubled) {
        tell_leader(s, QT_HOST_STARTING);
    }
}

void agent_start_linked(struct agent_start *all, unsigned node)
{
    struct host_start *s = find_start(all, node);

    if (!s || s->linked)
        return;
    s->linked = true;
    s->wanted = s->troubled = false;
    give_up(s);
    if (s->attempt && s->starter->linked)
        s->starter->linked(s->attempt);
}

bool agent_start_find(const struct agent_start *all, const struct fingerprint *key,
                      struct newcomer *found)
{
    const struct host_start *s;

    LIST_FOREACH (s, &all->starts, entry) {
        for (unsigned i = 0; i < KEYS_KEPT; i++) {
            if (fingerprint_equal(&s->keys[i], key)) {
                *found = (struct newcomer){s->target, s->host, s->linked};
                return true;
            }
        }
    }
    return false;
}

bool agent_start_busy(const struct agent_start *all)
{
    const struct host_start *s;

    LIST_FOREACH (s, &all->starts, entry)
        if (s->attempt && !s->troubled)
            return true;
    return false;
}

struct agent_start *agent_start_new(struct node *n)
{
    struct agent_start *all = xcalloc(1, sizeof *all);

    all->node = n;
    all->seed = (unsigned)clock_ms() * 2654435761U + (unsigned)getpid();
    return all;
}

void agent_start_free(struct agent_start *all)
{
    if (!all)
        return;
    for (struct host_start *s = LIST_FIRST(&all->starts), *next; s; s = next) {
        next = LIST_NEXT(s, entry);
        end_attempt(s);
        timer_free(s->retry);
        timer_free(s->deadline);
        strv_free(&s->argv);
        free(s->host);
        free(s);
    }
    free(all);
}
