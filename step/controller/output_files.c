#include "step/controller/output_files.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "step/controller/output.h"

enum file_pace {
    KEEPS_UP,
    FILE_BEHIND,
    READER_BEHIND
};

struct output_files {
    const struct layout *layout;
    struct step_helpers *helpers;
    const struct output_files_events *events;
    void *arg;
    bool *settled;         /* for each host */
    enum file_pace *paces; /* for each rank */
    unsigned hosts_awaited, ranks_written;
};

unsigned output_files_streams(const struct run_options *o)
{
    return (o->output ? 1U : 0) | (o->error ? 2U : 0);
}

static char *name_file(const struct step_spec *spec, const char *pattern, unsigned rank,
                       struct buf *name)
{
    name->len = 0;
    if (pattern)
        step_file(spec, pattern, rank, name);
    return buf_str(name);
}

void output_files_announce(const struct step_spec *spec, struct step_helpers *helpers,
                           const struct layout_host *host)
{
    const struct run_options *o = spec->options;
    qt_caller caller = spec->caller;
    bool limited = (caller.limits_given | caller.limits_unsure) >> RLIMIT_FSIZE & 1;
    struct buf output = {0};
    struct buf error = {0};
    char label[16] = "";

    for (unsigned i = 0; output_files_streams(o) && i < host->rank_count; i++) {
        qt_rank_files files = {
            .rank = host->ranks[i],
            .output = name_file(spec, o->output, host->ranks[i], &output),
            .error = name_file(spec, o->error, host->ranks[i], &error),
            .label = label,
            .window = output_window(host->rank_count),
            .size_limit = limited ? &caller.limits[RLIMIT_FSIZE] : NULL,
        };

        if (o->label)
            output_label(spec->layout, files.rank, label, sizeof label);
        helpers_send(helpers, &(qt_step_msg){host->node, {QT_RANK_FILES, {.files = files}}});
    }
    buf_free(&output);
    buf_free(&error);
}

static void set_pace(struct output_files *f, unsigned rank, enum file_pace pace)
{
    f->paces[rank] = pace;
    f->events->reader_behind(f->arg, rank, pace == READER_BEHIND);
}

static void take_host_news(struct output_files *f, const qt_step_msg *step_msg)
{
    const struct layout_host *host = layout_host_of_node(f->layout, step_msg->node);
    bool *settled = &f->settled[host - f->layout->hosts];
    struct report r;

    if (*settled)
        return;
    *settled = true;
    f->hosts_awaited--;
    for (unsigned i = 0; i < host->rank_count; i++)
        set_pace(f, host->ranks[i], KEEPS_UP);
    if (step_msg->content.type == QT_FILES_WRITTEN) {
        f->ranks_written += CONTENT(step_msg).ranks;
        return;
    }
    wire_to_report(&CONTENT(step_msg).report, &r);
    f->events->trouble(f->arg, &r);
}

static void on_step_msg(void *arg, const qt_step_msg *step_msg)
{
    struct output_files *f = arg;
    const qt_file_news *news = &CONTENT(step_msg).news;
    qt_step_msg_type type = step_msg->content.type;
    struct report r;

    if (type == QT_FILES_WRITTEN || type == QT_TROUBLE) {
        take_host_news(f, step_msg);
    } else if (type == QT_FILE_BEHIND && news->rank < f->layout->size) {
        set_pace(f, news->rank, news->for_reader ? READER_BEHIND : FILE_BEHIND);
    } else if (type == QT_FILE_CAUGHT_UP && news->rank < f->layout->size) {
        set_pace(f, news->rank, KEEPS_UP);
    } else if (type == QT_FILE_FAILED && news->rank < f->layout->size && news->report) {
        wire_to_report(news->report, &r);
        f->events->rank_failed(f->arg, news->rank, &r);
    }
}

struct output_files *output_files_create(const struct step_spec *spec, struct step_helpers *helpers,
                                         const struct output_files_events *events, void *arg)
{
    if (!output_files_streams(spec->options))
        return NULL;

    struct output_files *f = xcalloc(1, sizeof *f);
    *f = (struct output_files){
        .layout = spec->layout,
        .helpers = helpers,
        .events = events,
        .arg = arg,
        .settled = xcalloc(spec->layout->host_count, sizeof *f->settled),
        .paces = xcalloc(spec->layout->size, sizeof *f->paces),
        .hosts_awaited = spec->layout->host_count,
    };
    helpers_listen(helpers, on_step_msg, f);
    return f;
}

void output_files_destroy(struct output_files *f)
{
    if (!f)
        return;
    free(f->settled);
    free(f->paces);
    free(f);
}

bool output_files_hold_up(const struct output_files *f, unsigned rank)
{
    return f && f->paces[rank] != KEEPS_UP;
}

void output_files_finish(struct output_files *f)
{
    if (!output_files_settled(f))
        helpers_send(f->helpers, &(qt_step_msg){.content.type = QT_RANKS_OVER});
}

bool output_files_settled(const struct output_files *f)
{
    return !f || !f->hosts_awaited;
}

bool output_files_await_reader(const struct output_files *f)
{
    for (unsigned rank = 0; f && rank < f->layout->size; rank++)
        if (f->paces[rank] == READER_BEHIND)
            return true;
    return false;
}

void output_files_describe_awaited(const struct output_files *f, struct buf *out)
{
    if (output_files_settled(f))
        return;

    const struct layout *l = f->layout;
    unsigned *ranks = xcalloc(l->size, sizeof *ranks);
    unsigned count = 0;

    for (unsigned rank = 0; rank < l->size; rank++)
        if (!f->settled[l->ranks[rank].host])
            ranks[count++] = rank;
    layout_describe(l, ranks, count, out);
    free(ranks);
}

bool output_files_complete(const struct output_files *f)
{
    return !f || f->ranks_written == f->layout->size;
}
