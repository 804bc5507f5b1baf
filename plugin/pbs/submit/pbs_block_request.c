#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "lib/util/text.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/pbs_select.h"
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

static int fit_time(struct block_request *r, char *const *args, struct error *err)
{
    uint64_t deadline = clock_ms() + BATCH_ASK_MS;
    json_t *servers = pbs_ask_objects("qstat -Bf", NULL, "Server", deadline, err);
    json_t *queues = servers ? pbs_ask_objects("qstat -Qf", NULL, "Queue", deadline, err) : NULL;
    const json_t *server = json_object_iter_value(json_object_iter(servers));
    const char *queue = queue_named(args, json_get_text(server, "default_queue"));
    char *name = xstrndup(queue, strcspn(queue, "@"));
    double most =
        longest_in(queues, name, walltime_of(server, "resources_max", HUGE_VAL), ROUTES_MAX);
    double least = walltime_of(json_object_get(queues, name), "resources_min", 0);
    int result = queues ? 0 : error_prefix(err, "ask for the queues' limits");

    r->time_ms = (uint64_t)MIN(MAX((double)r->time_ms / 1000, least), most) * 1000;
    free(name);
    json_decref(queues);
    json_decref(servers);
    return result;
}

static void add_chunks(struct strv *args, unsigned count, unsigned cpus)
{
    const struct pbs_flavour *f = pbs_flavour_of_commands();
    struct buf option = {0};

    buf_printf(&option, "%s%u", f->chunks_option, count);
    for (size_t i = 0; i < COUNT_OF(f->chunk_cpus) && f->chunk_cpus[i]; i++)
        buf_printf(&option, "%s%u", f->chunk_cpus[i], cpus);
    strv_add(args, buf_str(&option));
    buf_free(&option);
}

int pbs_block_fit(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    char *const *given = wish->args;
    unsigned each = wish->slots_each;

    if (wish->pe)
        return error_set(err, "--pe is for Grid Engine");
    if (fit_time(r, given, err) < 0)
        return -1;
    r->system->add_arguments("qtether-farm", given, &r->args);
    strv_addf(&r->args, "-lwalltime=%" PRIu64, r->time_ms / 1000);
    if (!block_request_names_resource(given, "select") &&
        !block_request_names_resource(given, "nodes"))
        add_chunks(&r->args, r->slots / each, each);
    return 0;
}
