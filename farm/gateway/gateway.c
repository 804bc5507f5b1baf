/* qtether-gateway: puts one job's hosts to work for a farm.
 *
 *   job                                the job around it; the farm is on stdin
 *   local [HOSTS[xSLOTS]]              a job of its own on this machine; likewise
 *   block N ADDRESSES KEY DIRECTORY    as the script of a block, which calls its farm */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/gateway/block_dial.h"
#include "farm/gateway/workers.h"
#include "lib/client/client_watch.h"
#include "lib/job/device_list.h"
#include "lib/tree/resumable.h"
#include "lib/util/text.h"
#include "plugin/common/given.h"
#include "plugin/scheduler.h"

enum {
    BACKLOG_MAX = 1 << 20,
    DISMISSAL_MS = 6000, /* a little more than a worker gives its tasks */
};

struct gateway {
    struct job job;
    struct settings settings;
    struct block_dial_plan plan;
    bool is_block, is_local;

    struct client *client;
    qt_msg hosts;
    struct loop *loop;
    struct client_watch *watch;
    struct resumable *resumable;
    struct block_dial *dial;
    struct workers *workers;
    struct timer *deadline;
    bool leaving, workers_over;
    int status;
};

static void stop(void *arg)
{
    loop_stop(((struct gateway *)arg)->loop);
}

static void wind_up(struct gateway *g)
{
    if (g->leaving)
        return;
    g->leaving = true;
    timer_in(g->deadline, DISMISSAL_MS);
    if (g->workers_over)
        stop(g);
    else
        workers_dismiss(g->workers);
}

/* The farm's devices are not those of any host here, and it may itself run in another job. */
static bool is_the_blocks_own(const char *entry)
{
    bool names_job = scheduler_is_job_variable(entry) || text_starts_with(entry, "TMPDIR=") ||
                     text_starts_with(entry, "TMP=");
    char *name = xstrndup(entry, strcspn(entry, "="));
    bool own = names_job && getenv(name);

    free(name);
    return own || device_list_is_variable(entry);
}

static void brief_block(struct gateway *g, const qt_farm_msg *farm_msg)
{
    const qt_words *sent = &FARM_MSG(farm_msg).brief.environment;
    struct strv env = {0};
    struct buf kept = {0};
    qt_farm_msg own = *farm_msg;

    strv_unpack(&env, sent->qt_words_val, sent->qt_words_len);
    for (size_t i = 0; i < env.count; i++)
        if (!is_the_blocks_own(env.v[i]))
            buf_add_word(&kept, env.v[i]);
    FARM_MSG(&own).brief.environment = wire_words(&kept);
    workers_send(g->workers, &own);
    buf_free(&kept);
    strv_free(&env);
}

static void from_farm(void *arg, qt_farm_msg *farm_msg)
{
    struct gateway *g = arg;

    if (g->is_block && farm_msg->content.type == QT_BRIEF)
        brief_block(g, farm_msg);
    else if (farm_msg->content.type == QT_FOR_LOG)
        client_log(g->client, FARM_MSG(farm_msg).event);
    else
        workers_send(g->workers, farm_msg);
}

static void on_broken(void *arg, const char *why)
{
    struct gateway *g = arg;

    if (why && g->dial && !g->leaving && !g->workers_over)
        block_dial_call(g->dial);
    else
        wind_up(g);
}

static void on_room(void *arg)
{
    workers_resume(((struct gateway *)arg)->workers);
}

static void to_farm(void *arg, const qt_farm_msg *farm_msg)
{
    struct gateway *g = arg;

    if (!g->leaving)
        resumable_send(g->resumable, farm_msg);
}

static bool is_crowded(void *arg)
{
    return resumable_backlog(((struct gateway *)arg)->resumable) > BACKLOG_MAX;
}

static void on_workers_over(void *arg)
{
    struct gateway *g = arg;

    g->workers_over = true;
    if (g->leaving) {
        stop(g);
        return;
    }
    g->status = EXIT_QTETHER;
    timer_in(g->deadline, DISMISSAL_MS); /* for the farm to hear why, and leave */
}

static void on_leader_lost(void *arg, const struct report *why)
{
    workers_lose_all(((struct gateway *)arg)->workers, why);
}

static void on_connected(void *arg, struct conn *c)
{
    resumable_attach(((struct gateway *)arg)->resumable, c);
}

static void on_call_failed(void *arg, const struct report *why)
{
    struct gateway *g = arg;

    if (why) {
        report_print(why);
        g->status = EXIT_QTETHER;
    }
    wind_up(g);
}

/* The scheduler's clock has run since it wrote the job's files, through any prolog and hook. */
static uint64_t job_age_ms(const struct job *job)
{
    const struct scheduler_detect *scheduler = scheduler_detect(job->scheduler);
    char *path = scheduler->first_file ? scheduler->first_file() : NULL;
    struct stat st;
    time_t age = path && stat(path, &st) == 0 ? time(NULL) - st.st_mtime : 0;

    free(path);
    return (uint64_t)MAX(age, 0) * 1000;
}

/* Where our limit is that of all the host's slots together, or else 0. */
static uint64_t memory_a_slot(const struct gateway *g)
{
    struct rlimit limit;

    if (!g->is_block || !scheduler_detect(g->job.scheduler)->limits_memory_by_host ||
        getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return 0;
    return limit.rlim_cur / MAX(BODY(&g->hosts).hosts.list.list_val[0].slots, 1);
}

static void introduce_workers(struct gateway *g)
{
    const qt_hosts *hosts = &BODY(&g->hosts).hosts;
    unsigned count = hosts->list.list_len;
    qt_workers_host *list = xcalloc(count, sizeof *list);
    qt_workers workers = {
        g->job.id, g->is_block ? job_age_ms(&g->job) : 0, memory_a_slot(g), {count, list}};

    for (unsigned i = 0; i < count; i++)
        list[i] = (qt_workers_host){hosts->list.list_val[i].name, hosts->list.list_val[i].slots,
                                    hosts->list.list_val[i].cpus};
    to_farm(g, &(qt_farm_msg){.content = {QT_WORKERS, {.workers = workers}}});
    free(list);
}

static int work(struct gateway *g, struct error *err)
{
    static const struct resumable_ops resumable_ops = {from_farm, on_broken, on_room, NULL};
    static const struct workers_ops workers_ops = {to_farm, is_crowded, on_workers_over};
    static const struct block_dial_ops block_dial_ops = {on_connected, on_call_failed};

    if (!g->is_block)
        given_learn(&g->job);
    g->loop = loop_new();
    g->deadline = timer_new(g->loop, stop, g);
    g->resumable = resumable_new(g->loop, g->is_block ? &g->settings : NULL, &resumable_ops, g);
    g->workers = workers_new(g->loop, client_remote(g->client), &g->job, &BODY(&g->hosts).hosts,
                             !g->is_block, &workers_ops, g);
    g->watch = client_watch_new(g->loop, g->client, NULL, on_leader_lost, g);
    if (!g->is_block)
        resumable_attach_socket(g->resumable, STDIN_FILENO);
    else if ((g->dial = block_dial_new(g->loop, &g->plan, &block_dial_ops, g, err)))
        block_dial_call(g->dial);

    bool ready = !g->is_block || g->dial;
    if (ready) {
        introduce_workers(g);
        loop_run(g->loop);
    }
    block_dial_free(g->dial);
    client_watch_free(g->watch);
    workers_free(g->workers);
    resumable_free(g->resumable);
    timer_free(g->deadline);
    loop_free(g->loop);
    return ready ? 0 : -1;
}

static int join_job(struct gateway *g, const char *local_hosts, struct error *err)
{
    struct report r;
    qt_msg answer;

    if (g->is_local)
        g->client = client_open_local(local_hosts, &g->job, err);
    else if (job_from_environment(&g->job))
        g->client = client_open(&g->job, CLIENT_START, err);
    else
        return error_set(err, "the farm's gateway is not inside a job");
    if (!g->client)
        return -1;
    if (client_hosts(g->client, &answer, &r) < 0)
        return error_set(err, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
    g->hosts = answer;
    client_warn_of_limits(&BODY(&answer).hosts);
    return g->is_block ? settings_load(&g->settings, scheduler_pe(), err) : 0;
}

static bool read_arguments(struct gateway *g, int argc, char **argv)
{
    uint64_t number;

    g->is_local = (argc == 2 || argc == 3) && !strcmp(argv[1], "local");
    g->is_block = argc == 6 && !strcmp(argv[1], "block");
    if (!g->is_block)
        return g->is_local || (argc == 2 && !strcmp(argv[1], "job"));
    if (!text_uint(argv[2], UINT32_MAX, &number))
        return false;
    g->plan = (struct block_dial_plan){
        .block = (unsigned)number, .directory = argv[5], .job = &g->job, .settings = &g->settings};
    return net_endpoints_parse(&g->plan.farm, argv[3]) &&
           fingerprint_parse(&g->plan.farm_key, argv[4]);
}

static void ignore(int sig)
{
    (void)sig;
}

int main(int argc, char **argv)
{
    struct gateway g = {0};
    struct error err;

    if (!read_arguments(&g, argc, argv)) {
        fprintf(stderr, "%s: only qtether farm starts this program\n", program_invocation_name);
        return EXIT_USAGE;
    }
    /* A scheduler's warnings. Unlike SIG_IGN, a handler is not inherited. */
    signal(SIGUSR1, ignore);
    signal(SIGUSR2, ignore);
    if (join_job(&g, argv[2], &err) < 0 || work(&g, &err) < 0) {
        error_print(&err);
        g.status = EXIT_QTETHER;
    }
    if (g.client && !g.is_block && BODY(&g.hosts).hosts.job.ends_abruptly)
        client_await_log(g.client, true);
    if (!g.client || (!g.is_block && !g.is_local))
        client_close(g.client);
    else if (client_end_job(g.client, &err) < 0)
        error_print(&err);
    wire_free_msg(&g.hosts);
    return g.status;
}
