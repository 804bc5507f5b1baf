#include "step/controller/spawn_plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "lib/job/device_list.h"
#include "lib/job/output_name.h"
#include "lib/util/descendants.h"
#include "lib/util/text.h"
#include "step/controller/rank_resources.h"

struct spawn_plan {
    struct buf record; /* of the call */
    qt_step_msg call;
    struct run_options options;
    char *output, *error;
    struct rank_request request;
    bool crowded; /* it did not fit beside the step's other ranks */
    unsigned number;
    struct buf devices;
    qt_slots slots; /* only its devices and its place in the parent */
    struct step_grant grant;
    struct layout layout;
    char command[128];
    struct step_spec spec;
};

/* Keeps what describes a rank, and drops what places the step's own. */
static struct run_options options_for_spawn(const struct run_options *step)
{
    struct run_options o = *step;

    o.ranks = o.hosts = o.per_host = 0;
    o.include = (struct strv){0};
    o.oversubscribe |= o.overlap;
    o.stdin_to = STDIN_NONE;
    o.pty = o.bcast = o.torch = false;
    return o;
}

/* By default it is as large as the job, also inside a rank. The caller frees R in either case. */
static int make_request(const struct step_spec *first, const struct run_options *o,
                        struct rank_request *r, struct error *err)
{
    struct rank_room room = *first->grant->room;

    room.own_slots = 0;
    return rank_request_make(r, o, &room, err);
}

unsigned spawn_plan_universe(const struct step_spec *spec)
{
    struct run_options o = options_for_spawn(spec->options);
    struct rank_request r = {0};
    struct error ignored;
    unsigned ranks = make_request(spec, &o, &r, &ignored) < 0 ? 0 : r.plan.ranks;

    rank_request_free(&r);
    return ranks;
}

static void resolve_directory(qt_spawned *program, const char *base)
{
    char *given = program->cwd;

    if (*given == '/')
        return;
    program->cwd = xasprintf("%s%s%s", base, *given ? "/" : "", given);
    free(given);
}

static int read_programs(struct spawn_plan *p, const struct step_spec *parent, struct error *err)
{
    qt_spawned *given = CONTENT(&p->call).call.programs.programs_val;
    struct run_options *o = &p->options;

    if (!o->program_count)
        return error_set(err, "it names no program");
    for (unsigned i = 0; i < o->program_count; i++) {
        strv_unpack(&o->programs[i].argv, given[i].argv.qt_words_val, given[i].argv.qt_words_len);
        if (!o->programs[i].argv.count || !given[i].ranks || given[i].ranks > QT_RANKS_MAX)
            return error_set(err, "each program needs a name, and from 1 to %d ranks",
                             QT_RANKS_MAX);
        if (strcmp(given[i].hosts, given[0].hosts) != 0)
            return error_set(err, "a different \"host\" for each program is not served");
        o->ranks += o->programs[i].ranks = given[i].ranks;
        resolve_directory(&given[i], step_directory(parent, 0));
    }
    strv_split(&o->include, given[0].hosts, ", ");
    for (size_t i = 0; i < o->include.count; i++) /* HOST:SLOTS */
        o->include.v[i][strcspn(o->include.v[i], ":")] = '\0';
    return 0;
}

/* The step's own files are in use, and two hosts may not append to one. */
static char *name_files(const char *pattern, unsigned number)
{
    if (!pattern || !strcmp(pattern, "/dev/null"))
        return pattern ? xstrdup(pattern) : NULL;

    bool apart = output_name_has(pattern, 'r') || output_name_has(pattern, 'h');
    return xasprintf("%s.spawn%u%s", pattern, number, apart ? "" : ".%h");
}

static void name_command(struct spawn_plan *p, unsigned step)
{
    struct buf text = {0};

    buf_printf(&text, "(spawned by step %u)", step);
    for (char **word = p->options.programs[0].argv.v; *word; word++)
        buf_printf(&text, " %s", *word);
    REPORT_SET(p->command, "%s", buf_str(&text));
    buf_free(&text);
}

struct spawn_plan *spawn_plan_create(const struct step_spec *first, const struct step_spec *parent,
                                     unsigned mpi, unsigned number, const qt_call *call,
                                     struct error *err)
{
    struct spawn_plan *p = xcalloc(1, sizeof *p);
    struct run_options *o = &p->options;

    wire_put_step_msg(&p->record, &(qt_step_msg){.content = {QT_CALL, {.call = *call}}});
    wire_take_step_msg(&p->record, &p->call);
    p->number = number;
    *o = options_for_spawn(first->options);
    o->mpi = mpi;
    o->output = p->output = name_files(o->output, number);
    o->error = p->error = name_files(o->error, number);
    o->program_count = CONTENT(&p->call).call.programs.programs_len;
    o->programs = xcalloc(o->program_count + 1, sizeof *o->programs);

    p->spec = *first;
    p->spec.options = o;
    p->spec.layout = &p->layout;
    p->spec.grant = &p->grant;
    p->grant = *first->grant;
    p->grant.slots = &p->slots;
    p->spec.command = p->command;
    p->spec.mark = o->timeout_ms ? lineage_new_mark() : first->mark;
    p->spec.spawn = &CONTENT(&p->call).call;
    p->spec.has_scripts = false;
    p->spec.parent = parent->id;
    p->spec.spawned_by = first->number;
    if (getrandom(&p->spec.id, sizeof p->spec.id, GRND_NONBLOCK) < 0) {
        error_sys(err, errno, "get random bytes");
    } else if (read_programs(p, parent, err) == 0 &&
               make_request(first, o, &p->request, err) == 0) {
        name_command(p, first->number);
        return p;
    }
    spawn_plan_destroy(p);
    return NULL;
}

void spawn_plan_destroy(struct spawn_plan *p)
{
    for (unsigned i = 0; i < p->options.program_count; i++)
        strv_free(&p->options.programs[i].argv);
    free(p->options.programs);
    strv_free(&p->options.include);
    free(p->output);
    free(p->error);
    layout_free(&p->layout);
    buf_free(&p->devices);
    rank_request_free(&p->request);
    wire_free_step_msg(&p->call);
    buf_free(&p->record);
    free(p);
}

unsigned spawn_plan_ranks(const struct spawn_plan *p)
{
    return p->request.plan.ranks;
}

bool spawn_plan_fits_beside(struct spawn_plan *p, const unsigned *busy)
{
    struct rank_request *r = &p->request;
    unsigned *limits = xcalloc(r->host_count, sizeof *limits);
    unsigned *ranks_on = xcalloc(r->host_count, sizeof *ranks_on);
    struct plan plan = r->plan;

    for (unsigned i = 0; i < r->host_count; i++) {
        unsigned most =
            MIN(allocation_slots(p->grant.room->allocation, i), r->slots[i] / plan.slots_each);

        if (plan.devices_each)
            most = MIN(most, device_list_count(p->grant.room->devices->v[i]) / plan.devices_each);
        limits[i] = MIN(r->limits[i], most - MIN(most, busy[i]));
    }
    plan.limits = limits;
    p->crowded = !plan_fit(&plan, r->host_count, r->slots, r->slots, ranks_on);
    if (!p->crowded)
        memcpy(r->ranks_on, ranks_on, r->host_count * sizeof *ranks_on);
    free(ranks_on);
    free(limits);
    return !p->crowded;
}

qt_take_slots spawn_plan_request(struct spawn_plan *p, bool overlaps)
{
    p->options.shares_slots |= overlaps;

    qt_take_slots take = rank_request_to_wire(&p->request, &p->options, p->command);
    take.parent = p->grant.inside.place;
    take.spawned_by = p->spec.spawned_by;
    return take;
}

void spawn_plan_grant(struct spawn_plan *p, const qt_slots *slots)
{
    struct rank_request *r = &p->request;

    memcpy(r->ranks_on, slots->ranks.ranks_val, r->host_count * sizeof *r->ranks_on);
    buf_add(&p->devices, slots->devices.devices_val, slots->devices.devices_len * sizeof(unsigned));
    p->slots = (qt_slots){.devices = {slots->devices.devices_len, (void *)p->devices.data},
                          .within_parent = slots->within_parent};
    layout_make(&p->layout, &p->options, p->grant.room->allocation, r);
    p->layout.spawn = p->number;
    p->layout.oversubscribed |= p->crowded && !slots->numbers.numbers_len;
    p->spec.number = slots->step;
}

const struct step_spec *spawn_plan_spec(const struct spawn_plan *p)
{
    return &p->spec;
}
