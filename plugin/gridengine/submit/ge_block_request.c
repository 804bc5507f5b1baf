/* A request over a queue's h_rt is accepted and waits for ever, and no command gives the limit for
 * a request. So each limit that any queue has is tried, from the longest down, with qsub -w v. That
 * submits nothing, and follows access lists, quotas and default requests as the scheduler does. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "plugin/common/block_request.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"

enum {
    LIMITS_MAX = 64
};

struct limits {
    uint64_t seconds[LIMITS_MAX]; /* the longest first */
    unsigned count;
    bool any_soft;
};

static void add_limit(struct limits *l, uint64_t seconds)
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
static bool add_attribute(struct limits *l, const char *value)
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

static int read_limits(struct limits *l, struct error *err)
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
static void add_time(struct strv *args, const struct limits *l, uint64_t seconds)
{
    strv_split(args, "-hard -l", " ");
    if (l->any_soft)
        strv_addf(args, "h_rt=%" PRIu64 ",s_rt=%" PRIu64, seconds, seconds);
    else
        strv_addf(args, "h_rt=%" PRIu64, seconds);
}

static int verify(const struct block_request *o, const struct limits *l, uint64_t seconds,
                  bool with_resources, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, "qsub -terse", " ");
    for (size_t i = 0; i < o->args.count; i++) {
        if (with_resources || strcmp(o->args.v[i], "-l") != 0)
            strv_add(&words, o->args.v[i]);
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
static uint64_t find_time(const struct block_request *o, const struct limits *l, struct error *err)
{
    struct error own = {0};

    for (int with_resources = 1; with_resources >= !strv_has(&o->args, "-l"); with_resources--) {
        for (unsigned i = 0; i < l->count; i++) {
            if (verify(o, l, l->seconds[i], with_resources, err) == 0)
                return l->seconds[i];
            if (!is_refusal(err))
                return 0;
            own = with_resources ? *err : own;
        }
    }
    *err = own;
    return 0;
}

static int add_pe(struct block_request *o, const struct farm_options *options, struct error *err)
{
    if (strv_has(&o->args, "-pe"))
        return error_set(err, "the farm sets -pe itself; give it with --pe and --block-slots");
    if (!options->pe && o->slots == 1)
        return 0;

    char *pe = options->pe ? xstrdup(options->pe) : batch_best_pe(err);
    if (!pe)
        return error_prefix(err, "name a parallel environment with --pe, or give --block-slots 1");
    if (!options->pe && !options->quiet)
        fprintf(stderr, "qtether: blocks use the parallel environment %s; --pe names another\n",
                pe);
    strv_add_all(&o->args, (char *[]){"-pe", pe, NULL});
    strv_addf(&o->args, "%u", o->slots);
    free(pe);
    return 0;
}

int block_request_fit_gridengine(struct block_request *o, const struct farm_options *options,
                                 struct error *err)
{
    struct limits limits = {.seconds = {o->time_ms / 1000}, .count = 1};

    strv_split(&o->args, "-N qtether-farm -o /dev/null -j y -m n -r n", " ");
    strv_add_all(&o->args, options->qsub_args);
    strv_split(&o->args, "-S /bin/sh -sync n", " ");
    if (add_pe(o, options, err) < 0 || read_limits(&limits, err) < 0)
        return -1;

    uint64_t seconds = find_time(o, &limits, err);
    if (!seconds)
        return error_prefix(err, "no block of %u slots can run", o->slots);
    add_time(&o->args, &limits, seconds);
    strv_split(&o->args, "-b n", " ");
    o->time_ms = seconds * 1000;
    o->can_avoid_hosts = !block_request_names_resource(o->args.v, "h") &&
                         !block_request_names_resource(o->args.v, "hostname");
    return 0;
}
