#include "plugin/common/block_request.h"

#include <string.h>

#include "farm/controller/farm_job.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    AVOIDED_MAX = 64
};

bool block_request_names_resource(char *const *args, const char *name)
{
    struct strv resources = {0};
    size_t len = strlen(name);
    bool found = false;

    for (; *args; args++)
        if (text_starts_with(*args, "-l"))
            strv_split(&resources, (*args)[2] || !args[1] ? *args + 2 : args[1], ", ");
    for (size_t i = 0; i < resources.count; i++)
        found |= !strncmp(resources.v[i], name, len) && resources.v[i][len] == '=';
    strv_free(&resources);
    return found;
}

static const struct batch_system *choose_system(const struct farm_options *options)
{
    if (options->scheduler)
        return strcmp(options->scheduler, "pbs") ? &batch_gridengine : &batch_pbs;
    if (batch_gridengine.present())
        return &batch_gridengine;
    return batch_pbs.present() ? &batch_pbs : NULL;
}

int block_request_make(struct block_request *o, const struct farm_options *options,
                       struct error *err)
{
    static const char *const own[] = {"h_rt", "s_rt", "walltime"};

    *o = (struct block_request){.system = choose_system(options),
                                .time_ms = (options->block_time + 999) / 1000 * 1000,
                                .slots = options->block_slots};
    if (!o->system)
        return error_set(err, "--submit: this host has neither a Grid Engine cell (SGE_ROOT) nor a "
                              "PBS server (pbs.conf)");
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (block_request_names_resource(options->qsub_args, own[i]))
            return error_set(err, "the farm sets %s itself; give the time with --block-time",
                             own[i]);
    for (char *const *arg = options->qsub_args; *arg; arg++)
        if (!strcmp(*arg, "-t") || text_starts_with(*arg, "-J") || !strcmp(*arg, "-I"))
            return error_set(err, "%s: a block cannot be an array or an interactive job", *arg);
    if ((o->system == &batch_pbs ? block_request_fit_pbs : block_request_fit_gridengine)(o, options,
                                                                                         err) < 0)
        return -1;

    struct amount time = amount_of_us(o->time_ms * 1000);
    uint64_t margin = farm_job_margin_ms(o->time_ms);
    bool lowered = o->time_ms < options->block_time;
    if (options->task_time + margin >= o->time_ms)
        return error_set(err, "a block of %s%s is too short for a task of %s and %s to spare",
                         time.s, lowered ? ", the queue's limit," : "",
                         options->task_time ? amount_of_us(options->task_time * 1000).s
                                            : "any length",
                         amount_of_us(margin * 1000).s);
    if (lowered && !options->quiet)
        fprintf(stderr, "qtether: blocks ask for %s, which is the queue's limit\n", time.s);
    return 0;
}

void block_request_free(struct block_request *o)
{
    strv_free(&o->args);
}

void block_request_arguments(const struct block_request *o, const struct strv *avoid,
                             struct strv *args)
{
    struct buf others = {0};

    strv_add_all(args, o->args.v);
    for (size_t i = 0; o->can_avoid_hosts && i < MIN(avoid->count, AVOIDED_MAX); i++)
        buf_printf(&others, "%s!%s", i ? "&" : "hostname=", avoid->v[i]);
    if (others.len)
        strv_add_all(args, (char *[]){"-soft", "-l", buf_str(&others), NULL});
    buf_free(&others);
}
