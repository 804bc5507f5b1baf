#include "plugin/gridengine/start/host_config.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/gridengine/ge_flavour.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/start/execd.h"

enum {
    QMASTER_WAIT_MS = 3000,
    RELEASE_WAIT_MS = 1000,
    BATCH_MAX = 64,
    EARLY_MAX = 33,       /* the master, and the leader's children at the default fan-out */
    FRESH_MS = 250,       /* for an early answer, since rsh_daemon can change */
    SETTLES_MAX_S = 3600, /* a later time is not believed */
    CONFIG_MAX = 16 << 20
};

struct host_config_query {
    char *host;
    void (*done)(void *arg, const struct host_config *facts); /* NULL once cancelled */
    void *arg;
    struct host_config facts;
};

struct query_batch {
    struct host_config_queries *all; /* these two only while it is gathering */
    struct query_batch *next;
    struct loop *loop;
    struct timer *start;
    struct host_config_query queries[BATCH_MAX];
    size_t count;
    struct geobject pe;
    bool late;            /* qmaster was */
    uint64_t answered_at; /* 0 unless qconf got through all the hosts */
};

static bool job_has_terminal(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    char *path = xasprintf("%s/config", spool ? spool : "/nonexistent");
    struct buf text = {0};
    struct error err;
    bool has =
        io_read_file(path, CONFIG_MAX, &text, &err) == 0 && strstr(buf_str(&text), "\npty=1\n");

    buf_free(&text);
    free(path);
    return has;
}

static void find_wrapper(struct host_config *facts)
{
    char *wrapper = gespool_neutral_wrapper();
    REPORT_SET(facts->wrapper, "%s", wrapper ? wrapper : "");
    free(wrapper);
}

/* In TEXT each configuration follows a line "#NAME:". A host that has none is left out. */
static void parse_configuration(const char *text, const char *name, struct geobject *object)
{
    char *heading = xasprintf("#%s:\n", name);
    const char *from = strcasestr(text, heading);

    if (from) {
        const char *to = strstr(from, "\n#");
        char *own = xstrndup(from, to ? (size_t)(to - from) : strlen(from));

        geobject_parse(object, own);
        free(own);
    }
    free(heading);
}

static unsigned settles_in(const struct geobject *global)
{
    const char *stamp = strstr(geobject_get_or(global, "execd_params", ""), GESITE_SETTLES);
    long long left = stamp ? strtoll(stamp + strlen(GESITE_SETTLES), NULL, 10) : 0;

    left = left > 0 ? left - time(NULL) : 0;
    return left > 0 && left <= SETTLES_MAX_S ? (unsigned)left : 0;
}

/* qrsh -inherit takes its rsh_command from the job's environment, whatever the target runs. */
static const char *matching_command(const char *daemon, const char *configured)
{
    enum transport wanted = transport_of(daemon);

    if (wanted == TRANSPORT_UNKNOWN || wanted == transport_of(getenv("SGE_RSH_COMMAND")))
        return "";
    if (wanted == transport_of(configured))
        return configured;
    if (wanted == TRANSPORT_OTHER)
        return strstr(daemon, "sshd") ? "ssh" : "";
    return wanted == TRANSPORT_BUILTIN ? "builtin" : PATH_RSH_COMMAND;
}

static void read_transport(struct host_config_query *q, const char *text)
{
    struct geobject global = {0};
    struct geobject local = {0};

    parse_configuration(text, "global", &global);
    if (global.keys.count)
        parse_configuration(text, q->host, &local);

    const char *daemon = geobject_get_or(&local, "rsh_daemon", geobject_get(&global, "rsh_daemon"));
    const char *command =
        geobject_get_or(&local, "rsh_command", geobject_get(&global, "rsh_command"));
    q->facts.daemon = transport_of(daemon);
    q->facts.settles_s = settles_in(&global);
    REPORT_SET(q->facts.rsh_command, "%s", matching_command(daemon, command));
    geobject_free(&global);
    geobject_free(&local);
}

/* Starting qconf costs far more than one more option. It prints the hosts' configurations, the
 * global one, the PE and its own release, and may stop at any that fails. The loop may reap it
 * before we do, so its output is all that is looked at. */
static void ask_qconf(const struct query_batch *b, struct question *q)
{
    struct strv argv = {0};
    struct strv env = {0};
    struct buf hosts = {0};
    char *pe = getenv("PE");
    struct error err;

    gecell_command("qconf", &argv, &env);
    for (size_t i = 0; i < b->count; i++)
        buf_printf(&hosts, "%s,", b->queries[i].host);
    strv_add(&argv, "-sconf");
    strv_addf(&argv, "%sglobal", buf_str(&hosts)); /* last, to mark the end */
    if (pe)
        strv_add_all(&argv, (char *[]){"-sp", pe, NULL});
    strv_add(&argv, "-help");
    *q = (struct question){.argv = argv.v, .env = env.v};
    ask_all(q, 1, clock_ms() + QMASTER_WAIT_MS, &err);
    strv_free(&argv);
    strv_free(&env);
    buf_free(&hosts);
}

/* The line before qconf's usage, or NULL. */
static const char *release_in(const char *text)
{
    const char *line = strstr(text, "\nusage: qconf");

    while (line && line > text && line[-1] != '\n')
        line--;
    return line;
}

/* A qconf that stopped before its last option is asked for that one alone. */
static void find_sender(struct execd_sender *sender, const char *text)
{
    const char *release = release_in(text);
    struct buf help = {0};
    struct error err;

    if (!release) {
        gecell_ask((const char *[]){"qconf", "-help", NULL}, clock_ms() + RELEASE_WAIT_MS, &help,
                   &err);
        release = release_in(buf_str(&help));
    }
    release = release ? release : "";

    const struct ge_flavour *flavour = ge_flavour_of(release);
    REPORT_SET(sender->release, "%.*s", (int)strcspn(release, "\n"), release);
    sender->form = flavour->task_request;
    sender->security = gecell_security();
    sender->proven =
        sender->form != GE_REQUEST_UNKNOWN && !(sender->security & ~flavour->request_security);
    execd_sender_find_names(sender);
    buf_free(&help);
}

static void find_out(void *arg)
{
    struct query_batch *b = arg;
    struct host_config common = {.execd_port = execd_port()};
    struct question q;

    common.terminal = job_has_terminal();
    find_wrapper(&common);
    ask_qconf(b, &q);

    char *text = buf_str(&q.out);
    char *after = strstr(text, "\npe_name ");
    find_sender(&common.sender, text);
    if (after) {
        geobject_parse(&b->pe, after + 1);
        after[1] = '\0';
    }
    common.no_tasks = strcasecmp(geobject_get_or(&b->pe, "control_slaves", ""), "FALSE") == 0;
    for (size_t i = 0; i < b->count; i++) {
        b->queries[i].facts = common;
        if (!q.late)
            read_transport(&b->queries[i], text);
    }
    b->late = q.late;
    b->answered_at = !q.late && strstr(text, "#global:\n") ? clock_ms() : 0;
    question_free(&q);
}

static void batch_free(struct query_batch *b)
{
    if (!b)
        return;
    for (size_t i = 0; i < b->count; i++)
        free(b->queries[i].host);
    geobject_free(&b->pe);
    free(b);
}

static void answer(void *arg, bool wanted)
{
    struct query_batch *b = arg;

    (void)wanted;
    for (size_t i = 0; i < b->count; i++)
        if (b->queries[i].done)
            b->queries[i].done(b->queries[i].arg, &b->queries[i].facts);
    batch_free(b);
}

static bool copy_early_facts(const struct query_batch *early, struct host_config_query *q)
{
    for (size_t i = 0; i < early->count; i++) {
        if (strcmp(early->queries[i].host, q->host) == 0) {
            q->facts = early->queries[i].facts;
            return true;
        }
    }
    return false;
}

static void stop_gathering(struct query_batch *b)
{
    struct query_batch **link = &b->all->gathering;

    while (*link != b)
        link = &(*link)->next;
    *link = b->next;
    timer_free(b->start);
}

static void start_batch(void *arg)
{
    struct query_batch *b = arg;
    struct query_batch *early = b->all->early;
    bool known = early && early->answered_at && clock_ms() - early->answered_at <= FRESH_MS;

    b->all->early = NULL;
    stop_gathering(b);
    for (size_t i = 0; known && i < b->count; i++)
        known = copy_early_facts(early, &b->queries[i]);
    batch_free(early);
    if (known)
        answer(b, true);
    else
        loop_offload(b->loop, find_out, answer, b);
}

struct host_config_query *host_config_ask(struct host_config_queries *all, struct loop *loop,
                                          const char *host,
                                          void (*done)(void *arg, const struct host_config *facts),
                                          void *arg)
{
    struct query_batch *b = all->gathering;

    if (!b || b->count == BATCH_MAX) {
        b = xcalloc(1, sizeof *b);
        b->all = all;
        b->next = all->gathering;
        all->gathering = b;
        b->loop = loop;
        b->start = timer_new(loop, start_batch, b);
        timer_in(b->start, 0);
    }

    struct host_config_query *q = &b->queries[b->count++];
    q->host = xstrdup(host);
    q->done = done;
    q->arg = arg;
    return q;
}

bool host_config_ask_early(struct host_config_queries *all, const struct allocation *hosts,
                           struct geobject *pe)
{
    struct query_batch *early = xcalloc(1, sizeof *early);

    batch_free(all->early);
    all->early = early;
    for (; early->count < MIN(allocation_hosts(hosts), EARLY_MAX); early->count++)
        early->queries[early->count].host = xstrdup(allocation_name(hosts, (unsigned)early->count));
    find_out(early);
    *pe = early->pe;
    early->pe = (struct geobject){0};
    return !early->late;
}

void host_config_queries_free(struct host_config_queries *all)
{
    for (struct query_batch *b = all->gathering, *next; b; b = next) {
        next = b->next;
        timer_free(b->start);
        batch_free(b);
    }
    batch_free(all->early);
}

/* A short launch.timeout must still leave time to find the cause. */
void host_config_target(const struct host_config *facts, const struct start_request *request,
                        struct connector_target *target)
{
    connector_target_init(target, request->from, request->host, "execd", facts->execd_port);
    target->tls = facts->sender.security & GE_SECURITY_TLS;
    target->patience_ms = (unsigned)MIN(target->patience_ms, request->settings->launch_timeout / 2);
}

void host_config_cancel(struct host_config_query *q)
{
    if (q)
        q->done = NULL;
}
