#include "plugin/gridengine/submit/ge_block_layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

enum {
    ADDRESS_MARGIN = 1 << 30,
    ADDRESS_MARGIN_TIGHT = 256 << 20,
    GPU_PARTS = 1000000, /* a share of a GPU is rounded down to these */
};

/* A program maps more than it uses, so a limit on addresses must be well above its memory. */
static const struct memory_resource {
    const char *name;
    bool limits_addresses;
} memory_resources[] = {{"mem_free", false}, {"m_mem_free", false}, {"virtual_free", false},
                        {"h_rss", false},    {"h_data", true},      {"h_vmem", true},
                        {"s_vmem", true}};

/* One block in the making. */
struct ge_layout {
    const struct ge_block_site *site;
    unsigned cpus;
    unsigned ranks, ranks_a_host;
    bool tight;
    struct buf resources;
};

static uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

/* What R asks of the complex that has the full name NAME, or NULL. */
static const char *value_in(const struct ge_block_site *site, const struct ge_request *r,
                            const char *name)
{
    const char *value = NULL;

    for (size_t i = 0; i < r->resources.count; i++) {
        const char *request = r->resources.v[i];
        size_t len = strcspn(request, "=");
        char *own = xstrndup(request, len);
        struct ge_complex c;

        if (ge_cluster_complex(&site->cluster, own, &c) && !strcmp(c.name, name))
            value = request + len + (request[len] == '=');
        free(own);
    }
    return value;
}

/* Whether the cluster has the resource NAME, and the user has left it to us. */
static bool is_ours(const struct ge_block_site *site, const char *name, struct ge_complex *c)
{
    return ge_cluster_complex(&site->cluster, name, c) && !value_in(site, &site->given, c->name) &&
           !strv_has(&site->load_values, c->name);
}

static enum ge_counting gpu_counting(const struct ge_block_site *site)
{
    struct ge_complex c;

    return site->need->gpus && is_ours(site, site->wish->gpu_resource, &c) ? c.counting
                                                                           : GE_NOT_CONSUMED;
}

static bool counts_by_host(const struct ge_block_site *site)
{
    struct ge_complex c;

    for (size_t i = 0; site->need->memory && i < COUNT_OF(memory_resources); i++)
        if (is_ours(site, memory_resources[i].name, &c) && c.counting == GE_PER_HOST)
            return true;
    return gpu_counting(site) == GE_PER_HOST;
}

static void add_resource(struct ge_layout *l, const char *name)
{
    buf_printf(&l->resources, "%s%s=", l->resources.len ? "," : "", name);
}

/* The ranks that one request for a resource must provide for, unless it is for each slot. */
static unsigned ranks_served(const struct ge_layout *l, const struct ge_complex *c)
{
    return c->counting == GE_PER_JOB ? l->ranks : l->ranks_a_host;
}

/* Returns whether it asks for any. */
static bool add_gpus(struct ge_layout *l)
{
    uint64_t gpus = l->site->need->gpus;
    struct ge_complex c;

    if (!gpus || !is_ours(l->site, l->site->wish->gpu_resource, &c))
        return false;
    add_resource(l, c.name);

    uint64_t parts = gpus * GPU_PARTS / l->cpus;
    if (c.is_flag)
        buf_printf(&l->resources, "true");
    else if (c.counting != GE_PER_SLOT)
        buf_printf(&l->resources, "%" PRIu64, gpus * ranks_served(l, &c));
    else if (c.is_map)
        buf_printf(&l->resources, "%" PRIu64, divide_up(gpus, l->cpus));
    else
        buf_printf(&l->resources, "%.12g", (double)parts / GPU_PARTS);
    return true;
}

/* What a job gets of C without asking, or 0. */
static uint64_t default_of(const struct ge_block_site *site, const struct ge_complex *c)
{
    const char *value = value_in(site, &site->defaults, c->name);
    double amount;

    if (!value || !gevalue_number(value, &amount))
        amount = c->counting ? c->otherwise : 0;
    return isinf(amount) ? 0 : (uint64_t)amount;
}

/* A job has its queue's limit. So to keep out of queues that allow less than WANTED, it asks for
 * the lowest limit that is enough. Returns 0 if there are no such queues. */
static uint64_t pass_queue_limits(const struct ge_cluster *cluster, const char *name,
                                  uint64_t wanted)
{
    double enough = HUGE_VAL;
    bool any_lower = false;
    double limit;

    for (size_t q = 0; q < cluster->queues.count; q++) {
        struct geoverrides o = {0};

        geoverrides_parse(&o, geobject_get_or(&cluster->queues.v[q], name, ""));
        for (size_t i = 0; i < o.values.count; i++) {
            if (!gevalue_number(o.values.v[i], &limit))
                continue;
            any_lower |= limit < (double)wanted;
            enough = limit < (double)wanted ? enough : MIN(enough, limit);
        }
        geoverrides_free(&o);
    }
    return !any_lower ? 0 : isinf(enough) ? wanted : (uint64_t)enough;
}

static void add_bytes(struct ge_layout *l, const char *name, uint64_t bytes)
{
    add_resource(l, name);
    if (bytes % (1 << 20))
        buf_printf(&l->resources, "%" PRIu64, bytes);
    else
        buf_printf(&l->resources, "%" PRIu64 "M", bytes >> 20);
}

/* Returns whether it asks for any. A limit that is not consumed is for each slot. */
static bool add_memory_resource(struct ge_layout *l, const struct memory_resource *m,
                                uint64_t memory)
{
    struct ge_complex c;

    if (!is_ours(l->site, m->name, &c))
        return false;
    if (m->limits_addresses)
        memory += l->tight ? ADDRESS_MARGIN_TIGHT : MAX(memory, ADDRESS_MARGIN);
    else if (!l->tight)
        memory = block_memory_with_margin(memory);

    uint64_t wanted =
        c.counting > GE_PER_SLOT ? memory * ranks_served(l, &c) : divide_up(memory, l->cpus);
    uint64_t usual = default_of(l->site, &c);
    wanted = MAX(divide_up(wanted, 1 << 20) << 20, usual);
    if (!c.counting && !c.is_forced && !usual)
        wanted = pass_queue_limits(&l->site->cluster, c.name, wanted);
    if (wanted)
        add_bytes(l, c.name, wanted);
    return wanted;
}

/* Returns whether the scheduler will count it. In any case, the host must have that much. */
static bool add_memory(struct ge_layout *l)
{
    const struct block_need *need = l->site->need;
    struct ge_complex c;
    bool counted = false;

    if (!need->memory)
        return false;
    for (size_t i = 0; i < COUNT_OF(memory_resources); i++)
        counted |= add_memory_resource(l, &memory_resources[i], block_rank_memory(need, l->tight));
    if (is_ours(l->site, "mem_total", &c) && !c.counting)
        add_bytes(l, c.name, need->memory * MIN(l->ranks_a_host, need->ranks));
    return counted;
}

/* Frees L. */
static void take_resources(struct ge_layout *l, struct strv *args)
{
    if (l->resources.len)
        strv_add_all(args, (char *[]){"-hard", "-l", buf_str(&l->resources), NULL});
    buf_free(&l->resources);
}

void ge_block_one_rank(const struct ge_block_site *site, struct strv *args)
{
    struct ge_layout l = {
        .site = site, .cpus = 1, .ranks = site->need->ranks, .ranks_a_host = 1, .tight = true};

    add_gpus(&l);
    add_memory(&l);
    take_resources(&l, args);
}

int ge_block_lay_out(const struct ge_block_site *site, const struct ge_block_size *size,
                     struct block_request *r, struct error *err)
{
    const struct block_need *need = site->need;
    struct ge_layout l = {
        .site = site, .cpus = need->cpus, .ranks = need->ranks * size->tasks, .tight = size->tight};
    unsigned together = !size->spans ? l.ranks : size->exactly ? size->exactly / need->cpus : 1;

    if (!together)
        return error_set(err, "PE %s gives exactly %u slots on each host", size->pe, size->exactly);
    r->parts = (struct block_need){(unsigned)divide_up(l.ranks, together), together * need->cpus,
                                   together * need->gpus,
                                   together * block_rank_memory(need, size->tight), 0};
    r->slots = r->parts.ranks * (size->exactly ? size->exactly : r->parts.cpus);
    if (site->wish->slots_is_limit && r->slots > site->wish->slots)
        return error_set(err, "PE %s gives %u slots for it, and --block-slots is %u", size->pe,
                         r->slots, site->wish->slots);
    l.ranks = r->parts.ranks * together;
    l.ranks_a_host = MAX(together, size->ranks_a_host);
    r->holds_gpus = add_gpus(&l);
    r->memory_a_slot = add_memory(&l) ? divide_up(r->parts.memory, r->parts.cpus) : 0;
    if (size->pe) {
        strv_add_all(&r->args, (char *[]){"-pe", (char *)size->pe, NULL});
        strv_addf(&r->args, "%u", r->slots);
    }
    take_resources(&l, &r->args);
    return 0;
}

bool ge_block_shrink(const struct ge_block_site *site, struct ge_block_size *size)
{
    if (size->tasks > 1)
        size->tasks /= 2;
    else if (size->ranks_a_host > 1)
        size->ranks_a_host /= 2;
    else if (site->need->memory && !size->tight)
        size->tight = true;
    else
        return false;
    return true;
}

/* What is granted once for the job or for each host does not grow with a block of several. */
static struct ge_block_size size_under(const struct ge_block_site *site, const char *rule,
                                       unsigned tasks)
{
    const struct block_need *need = site->need;
    struct ge_block_size size = {.spans = strcmp(rule, "$pe_slots") != 0, .tasks = tasks};
    uint64_t exactly = 0;

    size.exactly = text_uint(rule, UINT16_MAX, &exactly) ? (unsigned)exactly : 0;
    if (size.spans && gpu_counting(site) == GE_PER_JOB)
        size.tasks = MAX(MIN(tasks, size.exactly / need->cpus / need->ranks), 1);
    if (size.spans && !size.exactly && counts_by_host(site)) {
        size.tasks = 1;
        size.ranks_a_host = need->ranks;
    }
    return size;
}

/* Above all, a PE must be sure to give each rank its slots, and its GPUs, on one host. */
static int merit_of(const struct ge_block_site *site, const struct geobject *pe, const char *rule,
                    const struct ge_block_size *size)
{
    const struct block_need *need = site->need;
    bool is_open = size->spans && !size->exactly;
    bool is_sure = !(is_open && need->cpus > 1);
    bool is_hooked = strstr(geobject_get_or(pe, "start_proc_args", ""), GESITE_HOOK_MARK);

    if (size->exactly && size->exactly < need->cpus)
        return -1;
    if (size->spans && gpu_counting(site) == GE_PER_JOB)
        is_sure = (uint64_t)need->ranks * need->cpus <= MAX(size->exactly, 1);
    if (!is_sure)
        return 2 * !strcmp(rule, "$fill_up") + is_hooked;

    /* Where a host's GPUs come in one grant, only a fixed share of the block fills it. */
    bool fills = gpu_counting(site) > GE_PER_SLOT ? !size->spans : size->spans;
    return 32 + 16 * fills + 8 * is_open + 2 * is_hooked + !strcmp(rule, "$round_robin");
}

static void insert_by_merit(struct ge_block_size *sizes, size_t count, struct ge_block_size size)
{
    for (; count && sizes[count - 1].merit < size.merit; count--)
        sizes[count] = sizes[count - 1];
    sizes[count] = size;
}

/* Those of one attribute, on any host. */
static struct strv words_of_queues(const struct ge_block_site *site, const char *key)
{
    const struct ge_objects *queues = &site->cluster.queues;
    struct strv words = {0};

    for (size_t q = 0; q < queues->count; q++)
        strv_split(&words, geobject_get_or(&queues->v[q], key, ""), " ,[]=");
    return words;
}

static bool can_have_gpus(const struct ge_block_site *site)
{
    struct ge_complex c;

    return ge_cluster_complex(&site->cluster, site->wish->gpu_resource, &c) ||
           block_wish_picks_hosts(site->wish);
}

size_t ge_block_candidates(const struct ge_block_site *site, unsigned tasks,
                           struct ge_block_size **sizes, struct error *err)
{
    const struct ge_objects *pes = &site->cluster.pes;
    const char *named = site->wish->pe;
    bool is_serial = !named && site->need->ranks == 1 && site->need->cpus == 1;
    size_t count = 0;

    *sizes = xcalloc(pes->count + 1, sizeof **sizes);
    if (site->need->gpus && !can_have_gpus(site)) {
        error_set(err,
                  "the cluster has no resource '%s'; name its own in the setting gpu.resource, or "
                  "a queue with GPUs after --",
                  site->wish->gpu_resource);
        return 0;
    }

    struct strv offered = words_of_queues(site, "pe_list");
    for (size_t i = 0; i < pes->count; i++) {
        const struct geobject *pe = &pes->v[i];
        const char *rule = geobject_get_or(pe, "allocation_rule", "");
        struct ge_block_size size = size_under(site, rule, tasks);

        size.pe = geobject_get_or(pe, "pe_name", "");
        size.merit = merit_of(site, pe, rule, &size);
        if (named || (strv_has(&offered, size.pe) &&
                      (!size.spans || gevalue_is_true(geobject_get(pe, "control_slaves")))))
            insert_by_merit(*sizes, count++, size);
    }
    strv_free(&offered);
    if (is_serial)
        insert_by_merit(*sizes, count++,
                        (struct ge_block_size){.tasks = 1, .merit = tasks == 1 ? INT16_MAX : 0});
    if (!count && named)
        error_set(err, "there is no PE %s", named);
    else if (!count)
        error_set(err, "no queue has a PE with control_slaves TRUE or the rule $pe_slots");
    return count;
}

double ge_block_gpus_of_queues(const struct ge_block_site *site)
{
    struct strv words = words_of_queues(site, "complex_values");
    double most = 0;
    double count;

    for (size_t i = 1; i < words.count; i++)
        if (!strcmp(words.v[i - 1], site->wish->gpu_resource) && gevalue_number(words.v[i], &count))
            most = MAX(most, count);
    strv_free(&words);
    return most;
}

void ge_block_list_consumed(const struct ge_block_site *site, struct strv *names)
{
    struct ge_complex c;

    for (size_t i = 0; site->need->memory && i < COUNT_OF(memory_resources); i++)
        if (!memory_resources[i].limits_addresses && is_ours(site, memory_resources[i].name, &c) &&
            c.counting)
            strv_add(names, c.name);
}

void ge_block_site_free(struct ge_block_site *site)
{
    ge_cluster_free(&site->cluster);
    ge_request_free(&site->defaults);
    ge_request_free(&site->given);
    strv_free(&site->load_values);
}
