#include "step/controller/worlds.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "step/controller/meetings.h"
#include "step/controller/name_service.h"
#include "step/controller/spawn_queue.h"

enum {
    SUMMARY_MAX = 16384, /* bytes; worlds that end after that are not described */
    REFUSALS_MAX = 20    /* different lines */
};

struct world_entry {
    struct world *world;
    struct spawn_plan *plan; /* NULL for the first */
};

struct worlds {
    struct world_setting *setting;
    struct world_entry *live; /* the first stays, also when it is over */
    unsigned count;

    struct call_ops ops;
    struct name_service *names;
    struct meetings *meetings;
    struct spawn_queue *spawns;

    bool ending;
    bool spawned_failed_first;
    struct buf summary; /* of the spawned worlds that are gone */
    struct strv refusals;
};

static struct world *first_of(const struct worlds *all)
{
    return all->live[0].world;
}

struct world *worlds_next(const struct worlds *all, const struct world *previous)
{
    unsigned i = 0;

    while (previous && all->live[i++].world != previous)
        continue;
    return i < all->count ? all->live[i].world : NULL;
}

static struct world *find_world(void *arg, uint64_t id)
{
    struct worlds *all = arg;

    for (unsigned i = 0; i < all->count; i++)
        if (world_spec(all->live[i].world)->id == id)
            return all->live[i].world;
    return NULL;
}

static void send_reply(void *arg, const struct call_origin *to, qt_reply reply)
{
    struct world *w = find_world(arg, to->process.world);

    reply.id = to->id;
    if (w)
        mpi_send(world_mpi(w), to->node, (qt_step_content){QT_REPLY, {.reply = reply}});
}

/* A program may ask again and again, so each line is said once. */
static void tell_user(void *arg, const struct call_origin *about, const char *words)
{
    struct worlds *all = arg;
    struct world *w = find_world(all, about->process.world);
    struct buf line = {0};

    if (!w || all->ending || all->refusals.count == REFUSALS_MAX || strv_has(&all->refusals, words))
        return;
    strv_add(&all->refusals, words);
    layout_describe(world_spec(w)->layout, &about->process.rank, 1, &line);
    buf_printf(&line, ": %s", words);
    text_make_printable(line.data, line.len);
    output_sayf(world_output(w), "%s", buf_str(&line));
    buf_free(&line);
}

static void refuse_call(struct worlds *all, const struct call_origin *from, const qt_call *call)
{
    char *words = xasprintf("%.*s is not served", (int)MIN(call->purpose.qt_words_len, 200),
                            call->purpose.qt_words_len ? call->purpose.qt_words_val : "");

    tell_user(all, from, words);
    send_reply(all, from, (qt_reply){.result = QT_CALL_FAILED});
    free(words);
}

static void on_call(void *arg, struct world *w, unsigned node, const qt_call *call)
{
    struct worlds *all = arg;
    struct call_origin from = {{world_spec(w)->id, call->rank}, node, call->id};

    if (call->type == QT_CALL_SPAWN)
        spawn_queue_add(all->spawns, &from, call);
    else if (call->type == QT_CALL_PUBLISH)
        name_service_publish(all->names, &from, call);
    else if (call->type == QT_CALL_LOOKUP)
        name_service_look_up(all->names, &from, call);
    else if (call->type == QT_CALL_UNPUBLISH)
        name_service_unpublish(all->names, &from, call);
    else if (call->type == QT_CALL_MEET)
        meetings_join(all->meetings, &from, call);
    else if (call->type == QT_CALL_FETCH)
        meetings_fetch(all->meetings, &from, call);
    else
        refuse_call(all, &from, call);
}

static void on_reply(void *arg, const qt_reply *reply)
{
    meetings_fetched(((struct worlds *)arg)->meetings, reply);
}

static void on_maps_wanted(void *arg, struct world *w)
{
    struct worlds *all = arg;

    WORLDS_FOREACH (other, all)
        if (other != w)
            mpi_introduce(world_mpi(w), world_mpi(other));
}

static void add_world(struct worlds *all, const struct step_spec *spec, struct spawn_plan *plan)
{
    struct world *w = world_create(spec, all->setting, plan ? first_of(all) : NULL);

    WORLDS_FOREACH (other, all)
        mpi_introduce(world_mpi(other), world_mpi(w));
    all->live = xreallocarray(all->live, all->count + 1, sizeof *all->live);
    all->live[all->count++] = (struct world_entry){w, plan};
}

static void on_granted(void *arg, struct spawn_plan *plan)
{
    struct worlds *all = arg;

    name_service_expect_spawn(all->names, spawn_plan_spec(plan)->spawn);
    add_world(all, spawn_plan_spec(plan), plan);
}

static void remove_world(struct worlds *all, unsigned index)
{
    struct world_entry gone = all->live[index];

    memmove(all->live + index, all->live + index + 1, (--all->count - index) * sizeof gone);
    WORLDS_FOREACH (other, all)
        mpi_forget(world_mpi(other), world_spec(gone.world)->id);
    world_destroy(gone.world);
    spawn_queue_give_back(all->spawns, gone.plan);
}

void worlds_end(struct worlds *all, int sig)
{
    all->ending = true;
    spawn_queue_close(all->spawns);
    WORLDS_FOREACH (w, all) {
        world_inherit_failure(w, first_of(all));
        world_end(w, sig);
    }
}

static void spread_failure(struct worlds *all, struct world *w)
{
    all->spawned_failed_first |= world_status(w) && !world_status(first_of(all));
    world_inherit_failure(first_of(all), w);
    if (world_is_doomed(w) && !all->ending)
        worlds_end(all, SIGTERM);
}

static void conclude_spawned(struct worlds *all, struct world *w)
{
    size_t before = all->summary.len;

    world_conclude(w, &all->summary);
    if (before > SUMMARY_MAX)
        all->summary.len = before;
    spread_failure(all, w);
}

/* A world keeps its slots while much output waits, or spawn after spawn could add to that. */
void worlds_advance(struct worlds *all)
{
    for (unsigned i = 0; i < all->count; i++) {
        struct world *w = all->live[i].world;

        world_advance(w);
        spread_failure(all, w);
        if (i && world_is_over(w) && output_has_room(world_output(w))) {
            conclude_spawned(all, w);
            remove_world(all, i--);
        }
    }
    meetings_check(all->meetings);
    if (worlds_are_over(all))
        spawn_queue_close(all->spawns);
}

void worlds_handle(struct worlds *all, const qt_msg *msg)
{
    mpi_handle(world_mpi(first_of(all)), msg);
    spawn_queue_handle(all->spawns, msg);
}

bool worlds_are_over(const struct worlds *all)
{
    return all->count == 1 && world_is_over(first_of(all));
}

void worlds_conclude(struct worlds *all, struct buf *summary)
{
    if (all->spawned_failed_first)
        buf_add(summary, all->summary.data, all->summary.len);
    world_conclude(first_of(all), summary);
    if (!all->spawned_failed_first)
        buf_add(summary, all->summary.data, all->summary.len);
}

struct worlds *worlds_create(const struct step_spec *spec, struct world_setting *setting)
{
    static const struct world_events events = {on_call, on_reply, on_maps_wanted};
    struct worlds *all = xcalloc(1, sizeof *all);

    *all = (struct worlds){.setting = setting, .ops = {find_world, send_reply, tell_user, all}};
    setting->events = &events;
    setting->arg = all;
    all->names = name_service_create(setting->loop, &all->ops);
    all->meetings = meetings_create(&all->ops);
    all->spawns = spawn_queue_create(setting->loop, spec, &all->ops, on_granted);
    add_world(all, spec, NULL);
    return all;
}

void worlds_destroy(struct worlds *all)
{
    spawn_queue_destroy(all->spawns);
    meetings_destroy(all->meetings);
    name_service_destroy(all->names);
    world_destroy(first_of(all));
    buf_free(&all->summary);
    strv_free(&all->refusals);
    free(all->live);
    free(all);
}
