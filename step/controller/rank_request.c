#include "step/controller/rank_request.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/device_list.h"
#include "lib/job/hostrange.h"
#include "pe/resources.h"

enum {
    GRANT_TEXT_MAX = 400
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static int mark(const struct allocation *a, const struct strv *names, bool value, bool *allowed,
                struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        int host = allocation_find(a, names->v[i], err);

        /* One list of hosts to avoid can serve jobs that were not given them. */
        if (host == HOST_NOT_GRANTED && !value)
            continue;
        if (host < 0)
            return error_prefix(err, "%s: host-not-granted", names->v[i]);
        allowed[host] = value;
    }
    return 0;
}

static int allow_hosts(const struct run_options *o, const struct allocation *a,
                       const struct strv *lost, bool *allowed, struct error *err)
{
    for (unsigned host = 0; host < allocation_hosts(a); host++)
        allowed[host] = !o->include.count && allocation_slots(a, host);
    if (mark(a, &o->include, true, allowed, err) < 0)
        return -1;
    if (mark(a, &o->exclude, false, allowed, err) < 0)
        return -1;
    for (size_t i = 0; i < lost->count; i++) {
        int host = allocation_find(a, lost->v[i], err);

        if (host < 0)
            return -1;
        if (allowed[host] && o->include.count && (!o->ranks || o->ranks >= o->include.count) &&
            !o->hosts)
            return error_set(err, "-w asks for a rank on %s, which the job has lost", lost->v[i]);
        allowed[host] = false;
    }
    return 0;
}

static unsigned most_on_a_host(const struct run_options *o)
{
    return o->per_host ? MIN(o->per_host, QT_TASKS_MAX) : QT_TASKS_MAX;
}

static uint64_t default_ranks(const struct rank_request *r, const struct run_options *o,
                              unsigned allowed_count)
{
    uint64_t ranks = 0;
    unsigned hosts = 0;

    if (o->per_host)
        return (uint64_t)o->per_host * (o->hosts ? o->hosts : MAX(allowed_count, 1));
    for (unsigned host = 0; host < r->host_count && (!o->hosts || hosts < o->hosts); host++) {
        ranks += r->limits[host];
        hosts += r->limits[host] > 0;
    }
    return MAX(ranks, MAX(o->hosts, 1));
}

static unsigned ranks_by_devices(const struct run_options *o, const struct rank_room *room,
                                 unsigned host)
{
    return o->gpus_per_task ? device_list_count(room->devices->v[host]) / o->gpus_per_task
                            : QT_TASKS_MAX;
}

/* Inside a rank, a step that does not say where or how large it is fills that rank. */
static unsigned ranks_inside(const struct run_options *o, const struct rank_room *room)
{
    unsigned ranks = room->own_slots / o->cpus_per_task;

    if (!room->own_slots || o->hosts || o->per_host || o->include.count || o->exclude.count)
        return 0;
    return MAX(o->gpus_per_task ? MIN(ranks, room->own_devices / o->gpus_per_task) : ranks, 1);
}

/* Raises the limits, by one on each host in turn, until the ranks fit. */
static bool oversubscribe(struct rank_request *r, const struct run_options *o,
                          const struct rank_room *job, const bool *allowed)
{
    uint64_t room = 0;
    bool raised = true;

    for (unsigned host = 0; host < r->host_count; host++) {
        r->limits[host] = MAX(r->limits[host], allowed[host] && ranks_by_devices(o, job, host));
        room += r->limits[host];
    }
    while (!plan_fit(&r->plan, r->host_count, r->slots, r->slots, r->ranks_on)) {
        bool short_in_all = room < r->plan.ranks;

        if (!raised)
            return false;
        raised = false;
        for (unsigned host = 0; host < r->host_count; host++) {
            if (short_in_all && room == r->plan.ranks)
                break;
            if (allowed[host] &&
                r->limits[host] < MIN(most_on_a_host(o), ranks_by_devices(o, job, host))) {
                r->limits[host]++;
                room++;
                raised = true;
            }
        }
    }
    return true;
}

static void describe_asked(const struct run_options *o, uint64_t ranks, struct buf *out)
{
    buf_printf(out, "asked for %llu rank%s", (unsigned long long)ranks, plural(ranks));
    if (o->cpus_per_task > 1)
        buf_printf(out, " of %u slots", o->cpus_per_task);
    if (o->gpus_per_task)
        buf_printf(out, " with %u GPU%s%s", o->gpus_per_task, plural(o->gpus_per_task),
                   ranks > 1 ? " each" : "");
    if (o->hosts)
        buf_printf(out, " on %u host%s", o->hosts, plural(o->hosts));
    if (o->per_host)
        buf_printf(out, ", %s%u a host", o->ranks ? "at most " : "", o->per_host);
}

/* "6 slots on 2 hosts (n1: 4, n2: 2)", with hosts of one size under one range. */
static void describe_granted(const struct allocation *a, const bool *allowed, struct buf *out)
{
    unsigned count = allocation_hosts(a);
    const char **names = xcalloc(count, sizeof *names);
    bool *told = xcalloc(count, sizeof *told);
    struct buf sizes = {0};
    uint64_t slots = 0;
    uint64_t cpus = 0;
    unsigned hosts = 0;

    for (unsigned first = 0; first < count; first++) {
        unsigned size = allocation_slots(a, first);
        unsigned alike = 0;

        if (told[first] || (allowed && !allowed[first]))
            continue;
        for (unsigned host = first; host < count; host++) {
            if ((!allowed || allowed[host]) && allocation_slots(a, host) == size) {
                names[alike++] = allocation_name(a, host);
                told[host] = true;
                cpus += allocation_cpus(a, host);
            }
        }
        buf_printf(&sizes, "%s", hosts ? ", " : "");
        hostrange_compress(names, alike, &sizes);
        buf_printf(&sizes, ": %u%s", size, alike > 1 ? " each" : "");
        hosts += alike;
        slots += (uint64_t)alike * size;
    }
    buf_printf(out, "%llu slot%s on %u host%s", (unsigned long long)slots, plural(slots), hosts,
               plural(hosts));
    if (hosts)
        buf_printf(out, " (%.*s)", GRANT_TEXT_MAX, buf_str(&sizes));
    if (cpus > slots)
        buf_printf(out, " with %llu CPUs", (unsigned long long)cpus);
    buf_free(&sizes);
    free(told);
    free(names);
}

static bool lacks_mpiprocs(const struct allocation *a)
{
    const char *ncpus = getenv("PBS_NODEFILE") ? getenv("NCPUS") : NULL;

    return ncpus && strtoul(ncpus, NULL, 10) > allocation_slots(a, 0);
}

static void describe_devices(const struct rank_room *room, struct buf *out)
{
    struct buf hosts = {0};
    uint64_t total = 0;

    for (unsigned host = 0; host < room->devices->count; host++) {
        total += device_list_count(room->devices->v[host]);
        if (hosts.len < GRANT_TEXT_MAX / 2)
            buf_printf(&hosts, "%s%s: %u", host ? ", " : "",
                       allocation_name(room->allocation, host),
                       device_list_count(room->devices->v[host]));
    }
    buf_printf(out, " and %llu GPU%s (%s)", (unsigned long long)total, plural(total),
               buf_str(&hosts));
    buf_free(&hosts);
}

static int refuse(const struct run_options *o, const struct rank_room *room, const bool *allowed,
                  uint64_t ranks, bool only_slots, struct error *err)
{
    const struct allocation *a = room->allocation;
    const struct strv *lost = room->lost;
    struct buf text = {0};

    describe_asked(o, ranks, &text);
    buf_printf(&text, ", but the job was granted ");
    describe_granted(a, NULL, &text);
    if (o->gpus_per_task)
        describe_devices(room, &text);
    if (lost->count) {
        buf_printf(&text, " and has lost ");
        hostrange_compress((const char *const *)lost->v, lost->count, &text);
    }
    if (o->include.count || o->exclude.count || lost->count) {
        buf_printf(&text, lost->count ? ", so the step can have " : ", of which -w and -x leave ");
        describe_granted(a, allowed, &text);
    }
    if (only_slots)
        buf_printf(&text, "; --oversubscribe allows more ranks than slots");
    if (only_slots && lacks_mpiprocs(a))
        buf_printf(&text,
                   "; on PBS a chunk has one slot, whatever its ncpus, unless it sets mpiprocs");
    error_set(err, "%s", buf_str(&text));
    buf_free(&text);
    return -1;
}

/* As the leader does, unless other steps inside that rank are using it. */
static bool fit_inside(struct rank_request *r, const struct rank_room *room)
{
    struct resource_loan loan = {.host = room->own_host,
                                 .units[RESOURCE_SLOTS].count = room->own_slots,
                                 .units[RESOURCE_DEVICES].count = room->own_devices};

    if (room->own_host >= r->host_count || !resources_fit_in_loan(&r->plan, &loan))
        return false;
    r->ranks_on[room->own_host] = r->plan.ranks;
    return true;
}

static int place(struct rank_request *r, const struct run_options *o, const struct rank_room *room,
                 const bool *allowed, struct error *err)
{
    const struct allocation *a = room->allocation;
    unsigned allowed_count = 0;
    uint64_t by_devices = 0;

    for (unsigned host = 0; host < r->host_count; host++) {
        unsigned places =
            MAX(allocation_slots(a, host), host == room->own_host ? room->own_slots : 0);
        unsigned most = MIN(MIN(places, most_on_a_host(o)), ranks_by_devices(o, room, host));

        r->slots[host] = allocation_cpus(a, host);
        if (!allowed[host])
            continue;
        r->limits[host] = MIN(r->slots[host] / o->cpus_per_task, most);
        by_devices += MIN(most_on_a_host(o), ranks_by_devices(o, room, host));
        allowed_count++;
    }

    uint64_t ranks = o->ranks ?: ranks_inside(o, room) ?: default_ranks(r, o, allowed_count);
    if (ranks > QT_RANKS_MAX)
        return error_set(err, "a step has at most %d ranks", QT_RANKS_MAX);
    r->plan.ranks = (unsigned)ranks;
    if (!o->hosts && o->include.count && ranks >= allowed_count)
        r->plan.hosts = allowed_count;
    if (fit_inside(r, room) || plan_fit(&r->plan, r->host_count, r->slots, r->slots, r->ranks_on))
        return 0;

    bool only_slots = o->hosts <= allowed_count && ranks <= by_devices &&
                      ranks <= (uint64_t)most_on_a_host(o) * (o->hosts ? o->hosts : allowed_count);
    if (only_slots && o->oversubscribe && oversubscribe(r, o, room, allowed))
        return 0;
    return refuse(o, room, allowed, ranks, only_slots, err);
}

int rank_request_make(struct rank_request *r, const struct run_options *o,
                      const struct rank_room *room, struct error *err)
{
    const struct allocation *a = room->allocation;
    unsigned count = allocation_hosts(a);
    bool *allowed = xcalloc(count, sizeof *allowed);
    enum placement_rule rule =
        strcmp(room->rule, "round_robin") ? PLACE_FILL_UP : PLACE_ROUND_ROBIN;

    *r = (struct rank_request){
        .plan.rule = o->rule == RULE_OF_THE_JOB ? rule : (enum placement_rule)o->rule,
        .plan.hosts = o->hosts,
        .plan.slots_each = o->cpus_per_task,
        .plan.devices_each = o->gpus_per_task,
        .host_count = count,
        .slots = xcalloc(count, sizeof *r->slots),
        .limits = xcalloc(count, sizeof *r->limits),
        .ranks_on = xcalloc(count, sizeof *r->ranks_on),
    };
    r->plan.limits = r->limits;

    int result =
        allow_hosts(o, a, room->lost, allowed, err) < 0 ? -1 : place(r, o, room, allowed, err);
    free(allowed);
    return result;
}

qt_take_slots rank_request_to_wire(const struct rank_request *r, const struct run_options *o,
                                   char *command)
{
    bool overlaps = o->overlap || (o->shares_slots && !o->gpus_per_task);

    return (qt_take_slots){
        .rule = r->plan.rule,
        .ranks = r->plan.ranks,
        .hosts = r->plan.hosts,
        .slots_each = r->plan.slots_each,
        .limits = {r->host_count, overlaps ? r->ranks_on : r->limits},
        .devices_each = r->plan.devices_each,
        .overlaps = overlaps,
        .command = command,
        .shares_slots = o->shares_slots,
        .writes_files = o->output || o->error,
    };
}

void rank_request_free(struct rank_request *r)
{
    free(r->slots);
    free(r->limits);
    free(r->ranks_on);
}
