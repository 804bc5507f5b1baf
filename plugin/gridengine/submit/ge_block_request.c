/* A request over a queue's h_rt is accepted and waits for ever, and no command gives the limit for
 * a request. So each limit that any queue has is tried, from the longest down, with qsub -w v. That
 * submits nothing, and follows access lists, quotas and default requests as the scheduler does. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/table.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/submit/ge_block_layout.h"
#include "plugin/gridengine/submit/ge_check.h"
#include "plugin/gridengine/submit/ge_submit.h"

enum {
    LIMITS_MAX = 64,
    AVOIDED_MAX = 64,
    PES_TRIED_MAX = 8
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

static void add_queue(struct time_limits *l, const struct geobject *queue)
{
    add_attribute(l, geobject_get_or(queue, "h_rt", ""));
    l->any_soft |= add_attribute(l, geobject_get_or(queue, "s_rt", ""));
}

static int read_limits(struct time_limits *l, struct error *err)
{
    struct buf out = {0};
    int result = gecell_ask((const char *[]){"qconf", "-sq", "*", NULL}, clock_ms() + BATCH_ASK_MS,
                            &out, err);

    for (const char *rest = buf_str(&out); *(rest += strspn(rest, "\r\n"));) {
        struct geobject queue = {0};

        rest = geobject_parse(&queue, rest);
        add_queue(l, &queue);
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

/* Of ARGS, -l counts only WITH_RESOURCES. MORE may be NULL. */
static int verify(const struct strv *args, bool with_resources, char *const *more,
                  const struct time_limits *l, uint64_t seconds, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, "qsub -terse", " ");
    for (size_t i = 0; i < args->count; i++) {
        if (strcmp(args->v[i], "-b") != 0 && (with_resources || strcmp(args->v[i], "-l") != 0))
            strv_add(&words, args->v[i]);
        else
            i++;
    }
    strv_add_all(&words, more);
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
            if (verify(&r->args, with_resources, NULL, l, l->seconds[i], err) == 0)
                return l->seconds[i];
            if (!is_refusal(err))
                return 0;
            own = with_resources ? *err : own;
        }
    }
    *err = own;
    return 0;
}

static int add_own_arguments(struct block_request *r, const struct block_wish *wish,
                             struct error *err)
{
    r->system->add_arguments("qtether-farm", wish->args, &r->args);
    if (strv_has(&r->args, "-pe"))
        return error_set(err, "the farm sets -pe itself; give it with --pe and --block-slots");
    return 0;
}

static int add_pe(struct block_request *r, const struct block_wish *wish, struct error *err)
{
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

    if (add_own_arguments(r, wish, err) < 0 || add_pe(r, wish, err) < 0 ||
        read_limits(&limits, err) < 0)
        return -1;

    uint64_t seconds = find_time(r, &limits, err);
    if (!seconds)
        return error_prefix(err, "no block of %u slots can run", r->slots);
    add_time(&r->args, &limits, seconds);
    r->time_ms = seconds * 1000;
    return 0;
}

/* The search for a block that holds tasks of one need. */
struct shaping {
    struct ge_block_site site;
    struct block_request *request;
    struct time_limits limits;
    uint64_t least_seconds;
    bool with_resources; /* the user's can be verified */
    unsigned pes_tried;
    struct error *err;
};

static enum block_answer try_words(struct shaping *s, char *const *words, uint64_t seconds,
                                   struct error *err)
{
    if (verify(&s->request->args, s->with_resources, words, &s->limits, seconds, err) == 0)
        return BLOCK_GRANTED;
    if (is_refusal(err))
        return BLOCK_REFUSED;
    *s->err = *err;
    return BLOCK_UNANSWERED;
}

/* Leaves the reason for a refusal in WHY. */
static enum block_answer try_size(struct shaping *s, const struct ge_block_size *size,
                                  uint64_t seconds, struct error *why)
{
    struct block_request r = {0};
    enum block_answer answer = ge_block_lay_out(&s->site, size, &r, why) < 0
                                   ? BLOCK_REFUSED
                                   : try_words(s, r.args.v, seconds, why);

    block_request_free(&r);
    return answer;
}

/* The qsub shim's check runs no command, and names the limit where qsub does not. */
static int check_smallest(struct shaping *s, const struct ge_block_size *size, struct error *why)
{
    struct block_request r = {0};
    struct ge_request request = {0};
    struct ge_verdict verdict = {0};
    size_t operand;
    size_t sure;
    int result = ge_block_lay_out(&s->site, size, &r, why);

    if (result == 0 && size->pe) {
        struct ge_cluster with_one_pe = s->site.cluster;

        while (strcmp(geobject_get_or(with_one_pe.pes.v, "pe_name", ""), size->pe) != 0)
            with_one_pe.pes.v++;
        with_one_pe.pes.count = 1;
        strv_add_all(&request.queues, s->site.given.queues.v);
        strv_add_all(&request.master_queues, s->site.given.master_queues.v);
        add_time(&r.args, &s->limits, s->least_seconds);
        ge_request_read_command(&request, r.args.v, &operand, &sure);
        ge_check(&with_one_pe, &request, &verdict);
    }
    if (verdict.obstacles.count && !verdict.doubtful)
        result = error_set(why, "%s", verdict.obstacles.v[0]);
    else if (verdict.most_on_a_host && verdict.most_on_a_host < s->site.need->cpus)
        result = error_set(why, "no host has more than %" PRIu64 " slots for PE %s",
                           verdict.most_on_a_host, size->pe);
    ge_verdict_free(&verdict);
    ge_request_free(&request);
    block_request_free(&r);
    return result;
}

/* qsub has a sentence for each queue and host. Keeps the first that has WORDS, if there is one. */
static bool keep_sentence(struct error *said, const char *words)
{
    const char *found = strstr(said->text, words);
    const char *start = NULL;

    for (const char *at = said->text; (at = strstr(at, "cannot run")) && found && at < found; at++)
        start = at;
    if (!start)
        return false;

    const char *end = strstr(found, " Job ") ?: strstr(found, " verification:");
    char *sentence = xstrndup(start, end ? (size_t)(end - start) : strlen(start));
    error_set(said, "qsub says that it %s", sentence);
    free(sentence);
    return true;
}

/* Of a parallel job, qsub says only that too few slots are offered. Of one rank, it says why,
 * unless a whole queue is in the way. */
static void explain_by_one_rank(struct shaping *s, struct error *why)
{
    double stock = ge_block_gpus_of_queues(&s->site);
    struct strv words = {0};
    struct error said;

    ge_block_one_rank(&s->site, &words);

    bool is_refused =
        words.count && try_words(s, words.v, s->least_seconds, &said) == BLOCK_REFUSED;
    if (is_refused && keep_sentence(&said, "offers only"))
        *why = said;
    else if (is_refused && stock > 0 && stock < s->site.need->gpus)
        error_set(why, "no queue has more than %s=%g on a host", s->site.wish->gpu_resource, stock);
    else
        keep_sentence(why, "only offers");
    strv_free(&words);
}

static enum block_answer take_size(struct shaping *s, const struct ge_block_size *size)
{
    uint64_t seconds = s->least_seconds;
    struct error why;

    for (unsigned i = 0; i < s->limits.count && s->limits.seconds[i] > seconds; i++) {
        enum block_answer answer = try_size(s, size, s->limits.seconds[i], &why);

        if (answer == BLOCK_UNANSWERED)
            return answer;
        if (answer == BLOCK_GRANTED)
            seconds = s->limits.seconds[i];
    }
    ge_block_lay_out(&s->site, size, s->request, &why);
    add_time(&s->request->args, &s->limits, seconds);
    s->request->time_ms = seconds * 1000;
    return BLOCK_GRANTED;
}

/* Says so in WHY if a shorter block of SIZE would run. */
static void explain_by_time(struct shaping *s, const struct ge_block_size *size, struct error *why)
{
    struct error ignored;

    for (const uint64_t *l = s->limits.seconds; l < s->limits.seconds + s->limits.count; l++) {
        enum block_answer answer =
            *l < s->least_seconds ? try_size(s, size, *l, &ignored) : BLOCK_REFUSED;

        if (answer == BLOCK_GRANTED)
            error_set(why, "it takes a block of %s, and its queues allow %s",
                      amount_of_us(s->least_seconds * 1000000).s, amount_of_us(*l * 1000000).s);
        if (answer != BLOCK_REFUSED)
            return;
    }
}

/* The smallest block comes first, so that a PE that will not do costs few calls. */
static enum block_answer try_pe(struct shaping *s, struct ge_block_size size, struct error *why)
{
    struct ge_block_size smallest = size;
    struct error ignored;

    while (ge_block_shrink(&s->site, &smallest))
        continue;
    if (check_smallest(s, &smallest, why) < 0)
        return BLOCK_REFUSED;
    s->pes_tried++;

    enum block_answer answer = try_size(s, &smallest, s->least_seconds, why);
    if (answer == BLOCK_REFUSED && s->pes_tried == 1)
        explain_by_time(s, &smallest, why);
    if (answer != BLOCK_GRANTED)
        return answer;
    while ((answer = try_size(s, &size, s->least_seconds, &ignored)) == BLOCK_REFUSED &&
           ge_block_shrink(&s->site, &size))
        continue;
    return answer == BLOCK_UNANSWERED ? answer : take_size(s, &size);
}

static enum block_answer try_pes(struct shaping *s, unsigned tasks)
{
    struct ge_block_size *sizes;
    size_t count = ge_block_candidates(&s->site, tasks, &sizes, s->err);
    enum block_answer answer = BLOCK_REFUSED;
    bool was_asked = false;

    for (size_t i = 0; answer == BLOCK_REFUSED && i < count && s->pes_tried < PES_TRIED_MAX; i++) {
        struct error why;

        answer = try_pe(s, sizes[i], &why);
        if (answer == BLOCK_REFUSED && !was_asked && (s->pes_tried || !i))
            *s->err = why;
        was_asked = s->pes_tried;
    }
    if (answer == BLOCK_REFUSED && was_asked)
        explain_by_one_rank(s, s->err);
    free(sizes);
    return answer;
}

/* qsub -w v knows no load value that changes. Such a request of the user's is left out of the
 * trials, and we make none, since nothing is set aside by it. */
static enum block_answer find_load_values(struct shaping *s)
{
    struct strv names = {0};
    struct error why;
    enum block_answer answer = BLOCK_GRANTED;

    s->with_resources = true;
    if (strv_has(&s->request->args, "-l"))
        answer = try_words(s, NULL, 1, &why);
    s->with_resources = answer == BLOCK_GRANTED;
    ge_block_list_consumed(&s->site, &names);
    for (size_t i = 0; answer != BLOCK_UNANSWERED && i < names.count; i++) {
        char *request = xasprintf("%s=1", names.v[i]);

        answer = try_words(s, (char *[]){"-hard", "-l", request, NULL}, 1, &why);
        if (answer == BLOCK_REFUSED && strstr(why.text, "unknown resource"))
            strv_add(&s->site.load_values, names.v[i]);
        free(request);
    }
    strv_free(&names);
    return answer;
}

static int read_site(struct shaping *s)
{
    struct ge_block_site *site = &s->site;
    struct ge_request all = {.pe = site->wish->pe ? (char *)site->wish->pe : "*"};
    uint64_t deadline = clock_ms() + BATCH_ASK_MS;
    size_t operand;
    size_t sure;

    ge_qsub_read_defaults(&site->defaults);
    ge_request_read_command(&site->given, site->wish->args, &operand, &sure);
    all.queues = site->given.queues;
    all.master_queues = site->given.master_queues;
    if (ge_cluster_fetch(&site->cluster, &all, deadline, s->err) < 0 ||
        ge_cluster_fetch_rest(&site->cluster, &all, deadline, s->err) < 0)
        return error_prefix(s->err, "ask for the cluster's configuration");
    for (size_t i = 0; i < site->cluster.queues.count; i++)
        add_queue(&s->limits, &site->cluster.queues.v[i]);
    return 0;
}

enum block_answer ge_block_shape(struct block_request *r, const struct block_wish *wish,
                                 const struct block_need *need, unsigned tasks, struct error *err)
{
    struct shaping s = {.site = {.wish = wish, .need = need},
                        .request = r,
                        .limits = {.seconds = {r->time_ms / 1000}, .count = 1},
                        .least_seconds = block_least_seconds(wish, need),
                        .err = err};
    enum block_answer answer = BLOCK_UNANSWERED;

    if (add_own_arguments(r, wish, err) == 0 && read_site(&s) == 0 &&
        find_load_values(&s) != BLOCK_UNANSWERED)
        answer = try_pes(&s, tasks);
    ge_block_site_free(&s.site);
    return answer;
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
