/* A request over a queue's h_rt is accepted and waits for ever, and no command gives the limit for
 * a request. So each limit that any queue has is tried, from the longest down, with qsub -w v. That
 * submits nothing, and follows access lists, quotas and default requests as the scheduler does. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/submit/ge_submit.h"

enum {
    LIMITS_MAX = 64,
    AVOIDED_MAX = 64
};

struct time_limits {
    uint64_t seconds[LIMITS_MAX]; /* the longest first */
    unsigned count;
    bool any_soft;
};

static void add_limit(struct time_limits *l, uint64_t seconds)
{
    unsigned at = 0;

    while (at < l->count && l->seconds[at] > seconds)
        at++;
    if (l->count == LIMITS_MAX || (at < l->count && l->seconds[at] == seconds))
        return;
    memmove(&l->seconds[at + 1], &l->seconds[at], (l->count++ - at) * sizeof *l->seconds);
    l->seconds[at] = seconds;
}

/* Returns whether it holds any limit. */
static bool add_attribute(struct time_limits *l, const char *value)
{
    struct geoverrides o = {0};
    bool any = false;
    double seconds;

    geoverrides_parse(&o, value);
    for (size_t i = 0; i < o.values.count; i++) {
        if (!gevalue_number(o.values.v[i], &seconds) || isinf(seconds))
            continue;
        any = true;
        if (seconds >= 1 && seconds < (double)l->seconds[0])
            add_limit(l, (uint64_t)seconds);
    }
    geoverrides_free(&o);
    return any;
}

static int read_limits(struct time_limits *l, struct error *err)
{
    struct buf out = {0};
    int result = gecell_ask((const char *[]){"qconf", "-sq", "*", NULL}, clock_ms() + BATCH_ASK_MS,
                            &out, err);

    for (const char *rest = buf_str(&out); *(rest += strspn(rest, "\r\n"));) {
        struct geobject queue = {0};

        rest = geobject_parse(&queue, rest);
        add_attribute(l, geobject_get_or(&queue, "h_rt", ""));
        l->any_soft |= add_attribute(l, geobject_get_or(&queue, "s_rt", ""));
        geobject_free(&queue);
    }
    buf_free(&out);
    return result < 0 ? error_prefix(err, "ask for the queues' limits") : 0;
}

/* A job gets its queue's s_rt unless it names its own, and SIGUSR1 then. */
static void add_time(struct strv *args, const struct time_limits *l, uint64_t seconds)
{
    strv_split(args, "-hard -l", " ");
    if (l->any_soft)
        strv_addf(args, "h_rt=%" PRIu64 ",s_rt=%" PRIu64, seconds, seconds);
    else
        strv_addf(args, "h_rt=%" PRIu64, seconds);
}

static int verify(const struct block_request *r, const struct time_limits *l, uint64_t seconds,
                  bool with_resources, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, "qsub -terse", " ");
    for (size_t i = 0; i < r->args.count; i++) {
        if (strcmp(r->args.v[i], "-b") != 0 && (with_resources || strcmp(r->args.v[i], "-l") != 0))
            strv_add(&words, r->args.v[i]);
        else
            i++;
    }
    add_time(&words, l, seconds);
    strv_split(&words, "-w v -b y true", " ");

    int result = gecell_ask((const char *const *)words.v, clock_ms() + BATCH_ASK_MS, NULL, err);
    strv_free(&words);
    return result;
}

static bool is_refusal(const struct error *err)
{
    return strstr(err->text, "cannot run") || strstr(err->text, "no suitable queues");
}

/* The check knows no load values, so it refuses a request such as mem_free that would run. */
static uint64_t find_time(const struct block_request *r, const struct time_limits *l,
                          struct error *err)
{
    struct error own = {0};

    for (int with_resources = 1; with_resources >= !strv_has(&r->args, "-l"); with_resources--) {
        for (unsigned i = 0; i < l->count; i++) {
            if (verify(r, l, l->seconds[i], with_resources, err) == 0)
                return l->seconds[i];
            if (!is_refusal(err))
                return 0;
            own = with_resources ? *err : own;
        }
    }
    *err = own;
    return 0;
}

static int add_pe(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    if (strv_has(&r->args, "-pe"))
        return error_set(err, "the farm sets -pe itself; give it with --pe and --block-slots");
    if (!wish->pe && r->slots == 1)
        return 0;

    char *pe = wish->pe ? xstrdup(wish->pe) : ge_best_pe(err);
    if (!pe)
        return error_prefix(err, "name a parallel environment with --pe, or give --block-slots 1");
    if (!wish->pe && !wish->quiet)
        fprintf(stderr, "qtether: blocks use the parallel environment %s; --pe names another\n",
                pe);
    strv_add_all(&r->args, (char *[]){"-pe", pe, NULL});
    strv_addf(&r->args, "%u", r->slots);
    free(pe);
    return 0;
}

int ge_block_fit(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    struct time_limits limits = {.seconds = {r->time_ms / 1000}, .count = 1};

    r->system->add_arguments("qtether-farm", wish->args, &r->args);
    if (add_pe(r, wish, err) < 0 || read_limits(&limits, err) < 0)
        return -1;

    uint64_t seconds = find_time(r, &limits, err);
    if (!seconds)
        return error_prefix(err, "no block of %u slots can run", r->slots);
    add_time(&r->args, &limits, seconds);
    r->time_ms = seconds * 1000;
    return 0;
}

void ge_block_avoid(const struct block_request *r, const struct strv *hosts, struct strv *args)
{
    struct buf others = {0};

    if (block_request_names_resource(r->args.v, "h") ||
        block_request_names_resource(r->args.v, "hostname"))
        return;
    for (size_t i = 0; i < MIN(hosts->count, AVOIDED_MAX); i++)
        buf_printf(&others, "%s!%s", i ? "&" : "hostname=", hosts->v[i]);
    strv_add_all(args, (char *[]){"-soft", "-l", buf_str(&others), NULL});
    buf_free(&others);
}
