#include "cmd/run/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/run/collapse.h"
#include "cmd/run/sink.h"
#include "lib/base/merge.h"

enum {
    STREAMS = 2,
    WINDOW_MIN = 4096,
    WINDOW_MAX = 1 << 20,
    ALL_WINDOWS = 32 << 20,
};

struct destination {
    struct sink *sink;
    struct merge lines;
};

struct source {
    struct merge_writer writers[STREAMS];
    unsigned owed; /* credit */
    bool waiting;  /* for the backlog to shrink */
};

struct output {
    const struct layout *layout;
    const struct output_events *events;
    void *arg;

    /* Where stdout and stderr are one file, they share the first destination. */
    struct destination destinations[STREAMS], *to[STREAMS];
    unsigned destination_count;

    struct source *sources;
    struct merge_writer own;
    struct collapse *collapse[STREAMS];
    bool unbuffered; /* with one rank there is nothing to mix, and a prompt must be seen */
    unsigned *waiting, waiting_count;
};

unsigned output_window(const struct layout *layout)
{
    return MAX(MIN(ALL_WINDOWS / layout->size, WINDOW_MAX), WINDOW_MIN);
}

void output_label(const struct layout *layout, unsigned rank, char *label, size_t size)
{
    snprintf(label, size, "%*u: ", snprintf(NULL, 0, "%u", layout->size - 1), rank);
}

static size_t backlog(const struct output *out)
{
    size_t bytes = 0;

    for (unsigned i = 0; i < out->destination_count; i++)
        bytes += sink_backlog(out->destinations[i].sink);
    return bytes;
}

static void pay_credit(struct output *out)
{
    while (out->waiting_count && backlog(out) < WINDOW_MAX) {
        unsigned rank = out->waiting[--out->waiting_count];
        struct source *source = &out->sources[rank];

        out->events->credit(out->arg, rank, source->owed);
        source->owed = 0;
        source->waiting = false;
    }
}

static void owe_credit(struct output *out, unsigned rank, size_t bytes)
{
    struct source *source = &out->sources[rank];

    source->owed += (unsigned)bytes;
    if (source->waiting || source->owed < output_window(out->layout) / 4)
        return;
    source->waiting = true;
    out->waiting[out->waiting_count++] = rank;
    pay_credit(out);
}

static void on_wrote(void *arg)
{
    struct output *out = arg;

    pay_credit(out);
    out->events->progress(out->arg);
}

static void put(void *sink, const void *data, size_t len)
{
    sink_add(sink, data, len);
}

static bool streams_share_a_file(void)
{
    struct stat a;
    struct stat b;

    return !fstat(STDOUT_FILENO, &a) && !fstat(STDERR_FILENO, &b) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static void label_stream(struct output *out, unsigned stream)
{
    for (unsigned rank = 0; rank < out->layout->size; rank++) {
        struct merge_writer *w = &out->sources[rank].writers[stream];

        output_label(out->layout, rank, w->label, sizeof w->label);
    }
}

struct output *output_create(struct loop *loop, const struct run_options *o,
                             const struct layout *layout, const struct output_events *events,
                             void *arg)
{
    struct output *out = xcalloc(1, sizeof *out);

    *out = (struct output){
        .layout = layout,
        .events = events,
        .arg = arg,
        .destination_count = streams_share_a_file() ? 1 : STREAMS,
        .sources = xcalloc(layout->size, sizeof *out->sources),
        .unbuffered = layout->size == 1,
        .waiting = xcalloc(layout->size, sizeof *out->waiting),
    };
    for (unsigned i = 0; i < STREAMS; i++) {
        struct destination *d = &out->destinations[MIN(i, out->destination_count - 1)];

        if (!d->sink)
            d->sink = sink_create(loop, STDOUT_FILENO + (int)i, on_wrote, out);
        d->lines = (struct merge){.put = put, .arg = d->sink};
        out->to[i] = d;
        if (o->label)
            label_stream(out, i);
        if (o->collapse)
            out->collapse[i] = collapse_create(layout);
    }
    return out;
}

void output_destroy(struct output *out)
{
    for (unsigned i = 0; i < STREAMS; i++) {
        for (unsigned rank = 0; rank < out->layout->size; rank++)
            buf_free(&out->sources[rank].writers[i].held);
        collapse_destroy(out->collapse[i]);
        sink_destroy(out->destinations[i].sink);
    }
    free(out->waiting);
    free(out->sources);
    free(out);
}

static void stop_collapsing(struct output *out, unsigned stream)
{
    output_sayf(out, "more than %d MiB to collapse; labelling the lines instead",
                COLLAPSE_MAX >> 20);
    label_stream(out, stream);
    for (unsigned rank = 0; rank < out->layout->size; rank++) {
        const struct buf *text = collapse_text(out->collapse[stream], rank);

        merge_add(&out->to[stream]->lines, &out->sources[rank].writers[stream], text->data,
                  text->len);
    }
    collapse_destroy(out->collapse[stream]);
    out->collapse[stream] = NULL;
}

void output_add(struct output *out, unsigned rank, unsigned stream, const char *data, size_t len)
{
    unsigned i = stream == STDERR_FILENO;
    struct merge_writer *w = &out->sources[rank].writers[i];

    if (out->collapse[i] && !collapse_add(out->collapse[i], rank, data, len))
        stop_collapsing(out, i);
    if (out->unbuffered && out->destination_count == 1)
        w = &out->sources[rank].writers[0];
    if (!out->collapse[i])
        merge_add(&out->to[i]->lines, w, data, len);
    if (out->unbuffered)
        merge_flush(&out->to[i]->lines, w);
    owe_credit(out, rank, len);
}

void output_rank_ended(struct output *out, unsigned rank)
{
    for (unsigned i = 0; i < STREAMS; i++)
        merge_flush(&out->to[i]->lines, &out->sources[rank].writers[i]);
}

void output_finish(struct output *out)
{
    for (unsigned rank = 0; rank < out->layout->size; rank++)
        output_rank_ended(out, rank);
    for (unsigned i = 0; i < STREAMS; i++) {
        struct buf text = {0};

        if (out->collapse[i])
            collapse_format(out->collapse[i], &text);
        merge_add(&out->to[i]->lines, &out->own, text.data, text.len);
        buf_free(&text);
    }
}

void output_say(struct output *out, const struct buf *lines)
{
    merge_add(&out->to[1]->lines, &out->own, lines->data, lines->len);
}

void output_sayf(struct output *out, const char *fmt, ...)
{
    struct buf line = {0};
    char text[2048];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(text, sizeof text, fmt, ap);
    va_end(ap);
    buf_printf(&line, "qtether: %s\n", text);
    output_say(out, &line);
    buf_free(&line);
}

bool output_drained(const struct output *out)
{
    return !backlog(out);
}

int output_failure(const struct output *out)
{
    int errnum = sink_failure(out->to[0]->sink);

    return errnum ? errnum : sink_failure(out->to[1]->sink);
}

void output_drop_stalled(struct output *out, uint64_t ms)
{
    for (unsigned i = 0; i < out->destination_count; i++)
        if (sink_stalled_ms(out->destinations[i].sink) >= ms)
            sink_give_up(out->destinations[i].sink, ETIMEDOUT);
    on_wrote(out);
}
