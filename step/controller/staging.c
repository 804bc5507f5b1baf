#include "step/controller/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/reader.h"
#include "step/controller/output_files.h"

enum {
    FLAT_HOSTS_MAX = 32 /* an MPI fence among more hosts is worth a tree */
};

struct stage {
    const struct step_spec *spec;
    struct step_helpers *helpers;
    int *programs; /* descriptors, with --bcast */
    struct reader **readers;
    unsigned copying; /* the program that is being sent */
    char **answers;   /* for each host: the directory of its copies, or empty */
    unsigned awaited;
    bool abandoned;
    void (*trouble)(void *arg, const struct report *r, int status);
    void (*progress)(void *arg);
    void *arg;
};

bool stage_needed(const struct run_options *o)
{
    return o->bcast || output_files_streams(o);
}

static int status_of(const struct report *r)
{
    if (r->cause != CAUSE_EXEC_FAILED)
        return EXIT_QTETHER;
    return r->errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static void fail_to_read(struct stage *s, unsigned program, int errnum)
{
    struct report r;

    report_sys(&r, CAUSE_EXEC_FAILED, client_host(s->spec->client), errnum, "read %s for --bcast",
               s->spec->options->programs[program].argv.v[0]);
    s->abandoned = true;
    s->trouble(s->arg, &r, status_of(&r));
}

static void on_step_msg(void *arg, const qt_step_msg *step_msg)
{
    struct stage *s = arg;
    const struct layout *l = s->spec->layout;
    char **answer = &s->answers[layout_host_of_node(l, step_msg->node) - l->hosts];
    bool staged = step_msg->content.type == QT_STAGED;
    struct report r;

    if (*answer)
        return;
    *answer = xstrdup(staged ? CONTENT(step_msg).path : "");
    s->awaited--;
    if (step_msg->content.type != QT_TROUBLE)
        return;
    wire_to_report(&CONTENT(step_msg).report, &r);
    s->trouble(s->arg, &r, status_of(&r));
}

static void check_programs(struct stage *s, const struct layout_host *host)
{
    const struct step_spec *spec = s->spec;
    qt_step_msg step_msg = {.node = host->node, .content.type = QT_FIND_PROGRAM};
    const char *search_path = getenv("PATH");

    for (unsigned i = 0; i < host->rank_count; i++) {
        unsigned program = spec->layout->ranks[host->ranks[i]].program;

        if (i && program == spec->layout->ranks[host->ranks[i - 1]].program)
            continue;
        CONTENT(&step_msg).find = (qt_find_program){
            .name = spec->options->bcast ? "" : spec->options->programs[program].argv.v[0],
            .search_path = (char *)(search_path ? search_path : "/bin:/usr/bin"),
            .cwd = (char *)step_directory(spec, program),
        };
        helpers_send(s->helpers, &step_msg);
    }
}

static void begin_copy(struct stage *s)
{
    const struct run_options *o = s->spec->options;

    if (s->copying < o->program_count)
        helpers_send(
            s->helpers,
            &(qt_step_msg){
                .content = {QT_COPY, {.path = basename(o->programs[s->copying].argv.v[0])}}});
    else
        helpers_send(s->helpers, &(qt_step_msg){.content.type = QT_STAGE});
}

void stage_advance(struct stage *s)
{
    if (s->copying < s->spec->options->program_count && !stage_settled(s) &&
        helpers_have_room(s->helpers))
        reader_ask(s->readers[s->copying], QT_DATA_MAX);
}

static void on_read(void *arg, const char *data, size_t len, int errnum)
{
    struct stage *s = arg;
    qt_step_msg step_msg = {.content.type = QT_COPY_DATA};

    if (stage_settled(s))
        return;
    if (errnum) {
        fail_to_read(s, s->copying, errnum);
    } else if (!len) {
        s->copying++;
        begin_copy(s);
    } else {
        CONTENT(&step_msg).data = (qt_data){(u_int)len, (char *)data};
        helpers_send(s->helpers, &step_msg);
    }
    stage_advance(s);
    s->progress(s->arg);
}

static void open_programs(struct stage *s, struct loop *loop)
{
    const struct run_options *o = s->spec->options;

    for (unsigned i = 0; i < o->program_count; i++) {
        s->programs[i] = -1;
        if (!o->bcast)
            continue;

        char *path = lookup_program(o->programs[i].argv.v[0], getenv("PATH"));
        if (!path || (s->programs[i] = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            fail_to_read(s, i, errno);
        else
            s->readers[i] = reader_create(loop, s->programs[i], on_read, s);
        free(path);
    }
}

static void begin(void *arg)
{
    struct stage *s = arg;
    const struct layout *l = s->spec->layout;

    for (unsigned i = 0; i < l->host_count; i++) {
        check_programs(s, &l->hosts[i]);
        output_files_announce(s->spec, s->helpers, &l->hosts[i]);
    }
    begin_copy(s);
    stage_advance(s);
}

struct stage *stage_create(struct loop *loop, const struct step_spec *spec,
                           struct step_helpers *helpers,
                           void (*trouble)(void *arg, const struct report *r, int status),
                           void (*progress)(void *arg), void *arg)
{
    const struct layout *l = spec->layout;
    const struct run_options *o = spec->options;
    struct stage *s = xcalloc(1, sizeof *s);

    *s = (struct stage){.spec = spec,
                        .helpers = helpers,
                        .awaited = l->host_count,
                        .trouble = trouble,
                        .progress = progress,
                        .arg = arg};
    s->answers = xcalloc(l->host_count, sizeof *s->answers);
    s->programs = xcalloc(o->program_count, sizeof *s->programs);
    s->readers = xcalloc(o->program_count, sizeof(struct reader *));
    s->copying = o->bcast ? 0 : o->program_count;
    open_programs(s, loop);
    if (s->abandoned)
        return s;

    bool wants_tree = o->bcast || (o->mpi & QT_MPI_PMI && l->host_count > FLAT_HOSTS_MAX);
    helpers_listen(helpers, on_step_msg, s);
    helpers_start(helpers, wants_tree ? TREE_ONCE_LINKED : TREE_BEFORE_STEP, begin, s);
    return s;
}

void stage_destroy(struct stage *s)
{
    if (!s)
        return;
    for (unsigned i = 0; i < s->spec->layout->host_count; i++)
        free(s->answers[i]);
    for (unsigned i = 0; i < s->spec->options->program_count; i++) {
        reader_destroy(s->readers[i]);
        io_close(&s->programs[i]);
    }
    free(s->answers);
    free(s->readers);
    free(s->programs);
    free(s);
}

bool stage_settled(const struct stage *s)
{
    return s->abandoned || !s->awaited || helpers_closed(s->helpers);
}

const char *stage_copies(const struct stage *s, unsigned host)
{
    return s && s->spec->options->bcast ? s->answers[host] : NULL;
}
