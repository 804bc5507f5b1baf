#include "plugin/pbs/submit/pbs_limits.h"

#include <string.h>

#include "lib/util/json.h"

struct check {
    const struct pbs_request *request;
    const struct pbs_select *select;
    const json_t *server, *queues;
};

/* A value that PBS would print as a size is given as one. */
static bool asked_for(const struct check *c, const char *name, const json_t *limit, double *amount,
                      struct buf *words)
{
    const json_t *given = json_object_get(c->request->resources, name);
    const char *unit = json_is_string(limit) ? strpbrk(json_string_value(limit), "bw") : NULL;

    buf_printf(words, "%s=", name);
    if (given) {
        pbs_value_format(given, words);
        return strcmp(name, "nodes") != 0 && pbs_amount(given, amount);
    }
    if (!pbs_select_total(c->select, name, amount))
        return false;
    buf_printf(words, "%.15g%s over all chunks", unit ? *amount / (1 << 20) : *amount,
               unit ? "mb" : "");
    return true;
}

/* OWNER is the queue's name, or NULL for the server. Limits in SHADOWED do not apply. */
static void check_bounds(const struct check *c, const json_t *object, const char *owner,
                         const char *kind, const json_t *shadowed, struct strv *breaches)
{
    bool upper = !strcmp(kind, "resources_max");
    const char *name;
    json_t *limit;

    json_object_foreach(json_object_get(object, kind), name, limit)
    {
        struct buf text = {0};
        double bound;
        double asked;

        if (!json_object_get(shadowed, name) && pbs_amount(limit, &bound) &&
            asked_for(c, name, limit, &asked, &text) && (upper ? asked > bound : asked < bound)) {
            buf_printf(&text, " is %s than %s%s allows (%s.%s=", upper ? "more" : "less",
                       owner ? "queue " : "the server", owner ? owner : "", kind, name);
            pbs_value_format(limit, &text);
            strv_addf(breaches, "%s); ask for %s, or for another queue", buf_str(&text),
                      upper ? "less" : "more");
        }
        buf_free(&text);
    }
}

static void check_queue(const struct check *c, const char *name, struct strv *breaches)
{
    const json_t *queue = json_object_get(c->queues, name);

    if (!queue)
        return;
    check_bounds(c, queue, name, "resources_min", NULL, breaches);
    check_bounds(c, queue, name, "resources_max", NULL, breaches);
    check_bounds(c, c->server, NULL, "resources_max", json_object_get(queue, "resources_max"),
                 breaches);
}

static void check_destinations(const struct check *c, const char *list, struct strv *breaches)
{
    struct strv names = {0};
    struct strv found = {0};
    bool all = true;

    strv_split(&names, list, ", ");
    for (size_t i = 0; all && i < names.count; i++) {
        size_t before = found.count;

        check_queue(c, names.v[i], &found);
        all = found.count > before;
    }
    for (size_t i = 0; all && i < found.count; i++)
        if (!strv_has(breaches, found.v[i]))
            strv_add(breaches, found.v[i]);
    strv_free(&found);
    strv_free(&names);
}

void pbs_limits_check(const struct pbs_request *request, const struct pbs_select *select,
                      const json_t *server, const json_t *queues, struct strv *breaches)
{
    const struct check c = {request, select, server, queues};
    const char *name = request->queue ? request->queue : json_get_text(server, "default_queue");
    size_t before = breaches->count;

    check_queue(&c, name, breaches);
    if (breaches->count == before)
        check_destinations(&c, json_get_text(json_object_get(queues, name), "route_destinations"),
                           breaches);
}
