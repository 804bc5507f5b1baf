#include "step/controller/rank_launch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/controller/output.h"
#include "step/controller/output_files.h"
#include "step/controller/rank_environment.h"
#include "step/controller/rank_resources.h"

/* The ranks of one program on one host. */
struct rank_batch {
    const struct step_spec *spec;
    const struct layout_host *host;
    unsigned first, count; /* local ranks */
    unsigned program;
};

static void pack_command(const struct rank_batch *b, const char *copies, struct buf *out)
{
    const struct run_options *o = b->spec->options;
    char *const *argv = o->programs[b->program].argv.v;

    if (o->pty) {
        buf_add_word(out, PATH_STEP);
        buf_add_word(out, "terminal");
    }
    if (copies)
        buf_printf(out, "%s/%u/%s%c", copies, b->program, basename(*argv++), 0);
    strv_pack(argv, out);
}

static qt_step describe_step(const struct rank_batch *b)
{
    qt_step step = {
        .id = b->spec->id,
        .size = b->spec->layout->size,
        .mpi = b->spec->options->mpi,
        .ranks = {b->count, b->host->ranks + b->first},
        .streams_to_files = output_files_streams(b->spec->options),
        .mark = b->spec->mark,
        .number = b->spec->number,
        .spawned_by = b->spec->spawned_by,
        .reusable_pmi = b->spec->has_scripts && b->host->rank_count <= MPI_BOOTSTRAP_REUSABLE_MAX,
    };

    rank_resources_describe(b->spec, b->host, &step);
    return step;
}

static int send_batch(const struct rank_batch *b, const char *copies, qt_task *tasks,
                      struct remote_task *const *handles, struct error *err)
{
    qt_step step = describe_step(b);
    struct buf argv = {0};
    struct buf environment = {0};
    struct buf unchanged = {0};

    pack_command(b, copies, &argv);
    rank_environment_shared(b->spec, &environment, &unchanged);

    qt_launch launch = {
        .flags = b->spec->mark ? QT_LAUNCH_MARKED : 0,
        .argv = wire_words(&argv),
        .environment = wire_words(&environment),
        .unchanged = wire_words(&unchanged),
        .cwd = (char *)step_directory(b->spec, b->program),
        .umask = io_umask(),
        .window = output_window(b->spec->layout->size),
        .tasks = {b->count, tasks},
        .step = &step,
        .caller = (qt_caller *)&b->spec->caller,
    };

    int result = remote_launch(handles, &launch, err);
    buf_free(&argv);
    buf_free(&environment);
    buf_free(&unchanged);
    return result;
}

static void add_spawn_variables(const struct step_spec *spec, unsigned rank, struct buf *out)
{
    if (!spec->spawn)
        return;

    const qt_spawned *program =
        &spec->spawn->programs.programs_val[spec->layout->ranks[rank].program];
    buf_add(out, program->variables.qt_words_val, program->variables.qt_words_len);
    buf_printf(out, "QTETHER_SPAWN=%u%c", spec->layout->spawn, 0);
    if (spec->options->mpi & QT_MPI_PMI)
        buf_add_word(out, "PMI_SPAWNED=1");
}

int launch_host(const struct step_spec *spec, const struct layout_host *host,
                struct remote_task *const *by_rank, const char *copies,
                bool (*wants_input)(void *arg, unsigned rank), void *arg, struct error *err)
{
    const struct layout_rank *ranks = spec->layout->ranks;
    qt_task *tasks = xcalloc(host->rank_count, sizeof *tasks);
    struct remote_task **handles = xcalloc(host->rank_count, sizeof(struct remote_task *));
    struct buf *variables = xcalloc(host->rank_count, sizeof *variables);
    struct rank_batch b = {.spec = spec, .host = host};
    int result = 0;

    for (unsigned i = 0; i < host->rank_count; i++) {
        rank_environment_own(spec, host->ranks[i], &variables[i]);
        add_spawn_variables(spec, host->ranks[i], &variables[i]);
        handles[i] = by_rank[host->ranks[i]];
        tasks[i] = (qt_task){
            .variables = {(u_int)variables[i].len, variables[i].data},
            .wants_input = wants_input(arg, host->ranks[i]),
        };
    }
    for (; result == 0 && b.first < host->rank_count; b.first += b.count) {
        b.program = ranks[host->ranks[b.first]].program;
        for (b.count = 1; b.first + b.count < host->rank_count; b.count++)
            if (ranks[host->ranks[b.first + b.count]].program != b.program)
                break;
        result = send_batch(&b, copies, tasks + b.first, handles + b.first, err);
    }
    for (unsigned i = 0; i < host->rank_count; i++)
        buf_free(&variables[i]);
    free(variables);
    free(handles);
    free(tasks);
    return result;
}
