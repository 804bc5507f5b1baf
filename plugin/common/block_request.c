#include "plugin/common/block_request.h"

#include <stdio.h>
#include <string.h>

#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    MARGIN_LEAST_MS = 3000,
    MARGIN_MOST_MS = 60000,
    MARGIN_SHARE = 20
};

uint64_t block_margin_ms(uint64_t time_ms)
{
    return MIN(MAX(time_ms / MARGIN_SHARE, MARGIN_LEAST_MS), MARGIN_MOST_MS);
}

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

static int check_arguments(char *const *args, struct error *err)
{
    static const char *const own[] = {"h_rt", "s_rt", "walltime"};

    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (block_request_names_resource(args, own[i]))
            return error_set(err, "the farm sets %s itself; give the time with --block-time",
                             own[i]);
    return submit_refuse_unusual(args, "a block", err);
}

static int check_time(uint64_t time_ms, const struct block_wish *wish, struct error *err)
{
    struct amount time = amount_of_us(time_ms * 1000);
    uint64_t margin = block_margin_ms(time_ms);
    bool lowered = time_ms < wish->time_ms;

    if (wish->task_ms + margin >= time_ms)
        return error_set(err, "a block of %s%s is too short for a task of %s and %s to spare",
                         time.s, lowered ? ", the queue's limit," : "",
                         wish->task_ms ? amount_of_us(wish->task_ms * 1000).s : "any length",
                         amount_of_us(margin * 1000).s);
    if (lowered && !wish->quiet)
        fprintf(stderr, "qtether: blocks ask for %s, which is the queue's limit\n", time.s);
    return 0;
}

int block_request_make(struct block_request *r, const struct block_wish *wish, struct error *err)
{
    enum scheduler_kind kind =
        wish->scheduler ? scheduler_named(wish->scheduler) : scheduler_of_host();

    *r = (struct block_request){.system = scheduler_submit(kind),
                                .time_ms = (wish->time_ms + 999) / 1000 * 1000,
                                .slots = wish->slots};
    if (!r->system) {
        scheduler_explain_lack(err);
        return error_prefix(err, "--submit");
    }
    if (check_arguments(wish->args, err) < 0 || r->system->fit_block(r, wish, err) < 0)
        return -1;
    return check_time(r->time_ms, wish, err);
}

void block_request_free(struct block_request *r)
{
    strv_free(&r->args);
}

void block_request_arguments(const struct block_request *r, const struct strv *avoid,
                             struct strv *args)
{
    strv_add_all(args, r->args.v);
    if (avoid->count && r->system->avoid_hosts)
        r->system->avoid_hosts(r, avoid, args);
}
