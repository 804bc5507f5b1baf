#include "step/controller/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/fanout.h"
#include "lib/job/output_name.h"
#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/paths.h"
#include "lib/util/reader.h"

struct stage {
    const struct step_spec *spec;
    struct fanout *fanout;
    struct fanout *linker;           /* see link_hosts() */
    struct remote_request *question; /* for the tree, while it is open */
    int *programs;                   /* descriptors, with --bcast */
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
    return o->bcast || o->output || o->error;
}

static void send_path(struct stage *s, unsigned node, qt_step_msg_type type, const char *path)
{
    qt_step_msg step_msg = {.node = node, .content.type = type};

    CONTENT(&step_msg).path = (char *)path;
    fanout_send(s->fanout, &step_msg);
}

static int status_of(const struct report *r)
{
    if (r->cause != CAUSE_EXEC_FAILED)
        return EXIT_QTETHER;
    return strstr(r->observed, strerror(ENOENT)) ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static void fail_to_read(struct stage *s, unsigned program, int errnum)
{
    struct report r;

    report_init(&r, CAUSE_EXEC_FAILED, client_host(s->spec->client), "read %s for --bcast: %s",
                s->spec->options->programs[program].argv.v[0], strerror(errnum));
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
            .cwd = (char *)spec->cwd,
        };
        fanout_send(s->fanout, &step_msg);
    }
}

static void create_files(struct stage *s, const struct layout_host *host, const char *pattern)
{
    struct buf path = {0};

    for (unsigned i = 0; pattern && i < (output_name_has(pattern, 'r') ? host->rank_count : 1);
         i++) {
        path.len = 0;
        step_file(s->spec, pattern, host->ranks[i], &path);
        send_path(s, host->node, QT_CREATE_FILE, buf_str(&path));
    }
    buf_free(&path);
}

static void begin_copy(struct stage *s)
{
    const struct run_options *o = s->spec->options;

    if (s->copying < o->program_count)
        send_path(s, QT_EVERY_NODE, QT_COPY, basename(o->programs[s->copying].argv.v[0]));
    else
        fanout_send(s->fanout, &(qt_step_msg){.content.type = QT_STAGE});
}

static void copy_more(struct stage *s)
{
    if (s->copying < s->spec->options->program_count && !stage_settled(s) &&
        fanout_backlog(s->fanout) < FANOUT_BACKLOG_MAX)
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
        fanout_send(s->fanout, &step_msg);
    }
    copy_more(s);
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

static struct fanout *start_helpers(struct stage *s, const qt_hosts *tree)
{
    qt_branches branches = {
        .helper = PATH_STAGE,
        .members = {s->spec->layout->host_count, step_members(s->spec, tree)},
    };
    struct fanout *f = fanout_create(client_remote(s->spec->client), &branches, on_step_msg, s);

    free(branches.members.members_val);
    return f;
}

static void begin(struct stage *s, const qt_hosts *tree)
{
    const struct layout *l = s->spec->layout;

    s->fanout = start_helpers(s, tree);
    for (unsigned i = 0; i < l->host_count; i++) {
        check_programs(s, &l->hosts[i]);
        create_files(s, &l->hosts[i], s->spec->options->output);
        create_files(s, &l->hosts[i], s->spec->options->error);
    }
    begin_copy(s);
    copy_more(s);
}

static bool all_linked(const struct step_spec *spec)
{
    for (unsigned i = 0; i < spec->layout->host_count; i++)
        if (spec->hosts->list.list_val[spec->layout->hosts[i].node - 1].state != QT_HOST_UP)
            return false;
    return true;
}

/* A host has its place in the tree only once it is linked, which a helper with no work brings
 * about. */
static void link_hosts(struct stage *s)
{
    s->linker = start_helpers(s, s->spec->hosts);
    fanout_close(s->linker);
}

static void on_tree(void *arg, const qt_msg *answer)
{
    struct stage *s = arg;

    s->question = NULL;
    if (!s->abandoned)
        begin(s, answer->body.type == QT_HOSTS ? &BODY(answer).hosts : s->spec->hosts);
}

static void follow_linking(struct stage *s)
{
    if (s->abandoned || !fanout_done(s->linker))
        return;
    if (s->awaited < s->spec->layout->host_count)
        s->abandoned = true;
    else if (!s->question)
        s->question = remote_ask_hosts(client_remote(s->spec->client), on_tree, s);
}

struct stage *stage_create(struct loop *loop, const struct step_spec *spec,
                           void (*trouble)(void *arg, const struct report *r, int status),
                           void (*progress)(void *arg), void *arg)
{
    const struct layout *l = spec->layout;
    const struct run_options *o = spec->options;
    struct stage *s = xcalloc(1, sizeof *s);

    *s = (struct stage){.spec = spec,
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
    if (o->bcast && !all_linked(spec))
        link_hosts(s);
    else
        begin(s, spec->hosts);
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
    remote_cancel(s->question);
    fanout_destroy(s->fanout);
    fanout_destroy(s->linker);
    free(s->answers);
    free(s->readers);
    free(s->programs);
    free(s);
}

void stage_advance(struct stage *s)
{
    if (s->fanout)
        copy_more(s);
    else if (s->linker)
        follow_linking(s);
}

bool stage_settled(const struct stage *s)
{
    return s->abandoned || !s->awaited;
}

const char *stage_copies(const struct stage *s, unsigned host)
{
    return s && s->spec->options->bcast ? s->answers[host] : NULL;
}

void stage_close(struct stage *s)
{
    s->abandoned = true;
    fanout_close(s->fanout);
}

bool stage_closed(const struct stage *s)
{
    return fanout_done(s->fanout);
}
