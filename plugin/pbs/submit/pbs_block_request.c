#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/pbs_select.h"
#include "plugin/pbs/submit/pbs_limits.h"
#include "plugin/pbs/submit/pbs_submit.h"

enum {
    ROUTES_MAX = 4 /* queues that a job passes through */
};

/* KIND is "resources_max" or "resources_min". */
static double walltime_of(const json_t *object, const char *kind, double otherwise)
{
    double seconds;

    return pbs_amount(json_object_get(json_object_get(object, kind), "walltime"), &seconds)
               ? seconds
               : otherwise;
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH bounds it
static double longest_in(const json_t *queues, const char *name, double server_limit, int depth)
{
    const json_t *queue = json_object_get(queues, name);
    struct strv destinations = {0};
    double longest = 0;

    strv_split(&destinations, json_get_text(queue, "route_destinations"), ", ");
    if (!destinations.count || !depth) {
        strv_free(&destinations);
        return walltime_of(queue, "resources_max", server_limit);
    }
    for (size_t i = 0; i < destinations.count; i++) {
        double limit = longest_in(queues, destinations.v[i], server_limit, depth - 1);

        longest = MAX(longest, limit);
    }
    strv_free(&destinations);
    return MIN(longest, walltime_of(queue, "resources_max", HUGE_VAL));
}

static const char *queue_named(char *const *args, const char *otherwise)
{
    for (; *args; args++)
        if (text_starts_with(*args, "-q"))
            otherwise = (*args)[2] || !args[1] ? *args + 2 : args[1];
    return otherwise;
}

/* What the server has said. A zeroed one is empty. */
struct pbs_site {
    json_t *servers, *queues, *nodes; /* NODES may stay NULL */
    const json_t *server;
    char *queue;       /* that blocks are submitted to */
    bool is_elsewhere; /* they may run on another server's hosts */
};

static int read_site(struct pbs_site *s, const struct block_wish *wish, struct error *err)
{
    uint64_t deadline = clock_ms() + BATCH_ASK_MS;

    if (wish->pe)
        return error_set(err, "--pe is for Grid Engine");
    s->servers = pbs_ask_objects("qstat -Bf", NULL, "Server", deadline, err);
    s->queues = s->servers ? pbs_ask_objects("qstat -Qf", NULL, "Queue", deadline, err) : NULL;
    s->server = json_object_iter_value(json_object_iter(s->servers));

    const char *queue = queue_named(wish->args, json_get_text(s->server, "default_queue"));
    s->queue = xstrndup(queue, strcspn(queue, "@"));
    s->is_elsewhere =
        strchr(queue, '@') ||
        strchr(json_get_text(json_object_get(s->queues, s->queue), "route_destinations"), '@');
    return s->queues ? 0 : error_prefix(err, "ask for the queues' limits");
}

static void free_site(struct pbs_site *s)
{
    free(s->queue);
    json_decref(s->nodes);
    json_decref(s->queues);
    json_decref(s->servers);
}

static void add_time(struct block_request *r, const struct block_wish *wish,
                     const struct pbs_site *s)
{
    double most = longest_in(s->queues, s->queue, walltime_of(s->server, "resources_max", HUGE_VAL),
                             ROUTES_MAX);
    double least = walltime_of(json_object_get(s->queues, s->queue), "resources_min", 0);

    r->time_ms = (uint64_t)MIN(MAX((double)r->time_ms / 1000, least), most) * 1000;
    r->system->add_arguments("qtether-farm", wish->args, &r->args);
    strv_addf(&r->args, "-lwalltime=%" PRIu64, r->time_ms / 1000);
}

/* Without select, memory is for the whole job. */
static void add_chunks(struct strv *args, const struct block_need *chunks)
{
    const struct pbs_flavour *f = pbs_flavour_of_commands();
    uint64_t megabytes = (chunks->memory + (1 << 20) - 1) >> 20;
    struct buf option = {0};

    buf_printf(&option, "%s%u", f->chunks_option, chunks->ranks);
    for (size_t i = 0; i < COUNT_OF(f->chunk_cpus) && f->chunk_cpus[i]; i++)
        buf_printf(&option, "%s%u", f->chunk_cpus[i], chunks->cpus);
    if (chunks->gpus)
        buf_printf(&option, "%s%u", f->chunk_gpus, chunks->gpus);
    if (megabytes)
        buf_printf(&option, "%cmem=%" PRIu64 "mb", f->has_select ? ':' : ',',
                   f->has_select ? megabytes : megabytes * chunks->ranks);
    strv_add(args, buf_str(&option));
    buf_free(&option);
}

static bool names_chunks(const struct block_wish *wish)
{
    return block_request_names_resource(wish->args, "select") ||
           block_request_names_resource(wish->args, "nodes");
}

int pbs_block_fit(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    struct pbs_site site = {0};
    int result = read_site(&site, wish, err);

    if (result == 0)
        add_time(r, wish, &site);
    if (result == 0 && !names_chunks(wish))
        add_chunks(&r->args, &r->parts);
    free_site(&site);
    return result;
}

/* The user's own chunks may have fewer CPUs than a task. */
static int check_slots(const struct pbs_select *select, const struct block_need *need,
                       struct error *err)
{
    struct chunk_size size;
    uint64_t slots = 0;

    for (size_t i = 0; pbs_select_chunks(select, i, &size); i++)
        slots += size.count * MAX(size.ncpus, size.mpiprocs);
    if (slots >= (uint64_t)need->ranks * need->cpus)
        return 0;
    return error_set(err, "the chunks that were given after -- have %" PRIu64 " CPUs", slots);
}

/* By the qsub shim's checks. What they cannot read is left to PBS. */
static int check_arguments(const struct pbs_site *s, const struct strv *args,
                           const struct block_need *need, struct error *err)
{
    struct pbs_request request = {0};
    struct pbs_select *select =
        pbs_request_read_command(&request, args->v) ? pbs_select_create(request.resources) : NULL;
    struct strv breaches = {0};
    struct buf why = {0};
    int result = select ? check_slots(select, need, err) : 0;

    if (select && result == 0 && !s->is_elsewhere) {
        pbs_select_count_gpus(select);
        pbs_limits_check(&request, select, s->server, s->queues, &breaches);
        if (pbs_select_impossible(select, s->nodes, &why) || breaches.count)
            result = error_set(err, "%s", why.len ? buf_str(&why) : breaches.v[0]);
    }
    buf_free(&why);
    strv_free(&breaches);
    pbs_select_destroy(select);
    pbs_request_free(&request);
    return result;
}

static bool knows_gpus(json_t *nodes)
{
    const char *name;
    json_t *node;

    json_object_foreach(nodes, name, node)
    {
        if (json_object_get(json_object_get(node, "resources_available"), "ngpus"))
            return true;
    }
    return !nodes;
}

/* Leaves R as it was if it fails. */
static int try_chunks(struct block_request *r, const struct block_wish *wish,
                      const struct pbs_site *s, const struct block_need *need, unsigned tasks,
                      bool tight, struct error *err)
{
    struct block_need parts = {need->ranks * tasks, need->cpus, need->gpus,
                               block_rank_memory(need, tight), 0};
    struct block_need chunks = parts;
    bool is_ours = !names_chunks(wish);

    if (!knows_gpus(s->nodes) && block_wish_picks_hosts(wish))
        chunks.gpus = 0;
    if (!is_ours || block_request_names_resource(wish->args, "mem"))
        chunks.memory = 0;
    if (chunks.memory && !tight)
        chunks.memory = block_memory_with_margin(chunks.memory);

    size_t given = r->args.count;
    if (is_ours)
        add_chunks(&r->args, &chunks);
    if (check_arguments(s, &r->args, need, err) < 0) {
        while (r->args.count > given)
            strv_remove(&r->args, given);
        return -1;
    }
    r->parts = parts;
    r->slots = parts.ranks * parts.cpus;
    r->holds_gpus = is_ours && chunks.gpus;
    r->memory_a_slot = chunks.memory ? (parts.memory + parts.cpus - 1) / parts.cpus : 0;
    return 0;
}

static int choose_chunks(struct block_request *r, const struct block_wish *wish,
                         const struct pbs_site *s, const struct block_need *need, unsigned tasks,
                         struct error *err)
{
    uint64_t least_ms = block_least_seconds(wish, need) * 1000;

    if (r->time_ms < least_ms)
        return error_set(err, "it takes a block of %s, and queue %s allows %s",
                         amount_of_us(least_ms * 1000).s, s->queue,
                         amount_of_us(r->time_ms * 1000).s);
    for (; tasks; tasks /= 2)
        if (try_chunks(r, wish, s, need, tasks, false, err) == 0)
            return 0;
    return try_chunks(r, wish, s, need, 1, true, err);
}

enum block_answer pbs_block_shape(struct block_request *r, const struct block_wish *wish,
                                  const struct block_need *need, unsigned tasks, struct error *err)
{
    struct pbs_site site = {0};
    enum block_answer answer = BLOCK_UNANSWERED;
    struct error ignored;

    if (read_site(&site, wish, err) == 0) {
        if (pbs_flavour_of_commands()->has_select && !site.is_elsewhere)
            site.nodes =
                pbs_ask_objects("pbsnodes -av", NULL, "nodes", clock_ms() + BATCH_ASK_MS, &ignored);
        add_time(r, wish, &site);
        answer =
            choose_chunks(r, wish, &site, need, tasks, err) == 0 ? BLOCK_GRANTED : BLOCK_REFUSED;
    }
    free_site(&site);
    return answer;
}
