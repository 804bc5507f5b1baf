#include "step/controller/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/sink.h"
#include "step/controller/collapse.h"

enum {
    STREAMS = 2,
    WINDOW_MIN = 4096,
    WINDOW_MAX = 1 << 20,
    ALL_WINDOWS = 32 << 20,
};

struct rank_output {
    bool unfinished[STREAMS]; /* its last line */
    unsigned owed;            /* credit */
    bool waiting;             /* for the backlog to shrink */
};

struct output {
    const struct layout *layout;
    const struct output_events *events;
    void *arg;

    struct sink *sinks[STREAMS]; /* one and the same if stdout and stderr are one file */
    unsigned sink_count;

    struct rank_output *sources;
    struct collapse *collapse[STREAMS];
    bool unbuffered; /* also with one rank: there is nothing to mix, and a prompt must be seen */
    bool stays_unbuffered; /* once it has branches */
    unsigned *waiting, waiting_count;

    unsigned held_up; /* ranks that have no credit left */

    /* The trunk owns the sinks, and its branches follow it by ascending FIRST_WRITER. */
    struct output *trunk, *next;
    unsigned first_writer;
};

unsigned output_window(unsigned ranks)
{
    return MAX(MIN(ALL_WINDOWS / ranks, WINDOW_MAX), WINDOW_MIN);
}

void output_label(const struct layout *layout, unsigned rank, char *label, size_t size)
{
    if (layout->spawn)
        snprintf(label, size, "%u.%u: ", layout->spawn, rank);
    else
        snprintf(label, size, "%*u: ", snprintf(NULL, 0, "%u", layout->size - 1), rank);
}

static size_t backlog(const struct output *out)
{
    size_t bytes = 0;

    for (unsigned i = 0; i < out->sink_count; i++)
        bytes += sink_backlog(out->sinks[i]);
    return bytes;
}

static void set_owed(struct output *out, struct rank_output *source, unsigned owed)
{
    bool was_held = source->owed >= output_window(out->layout->size);
    bool is_held = owed >= output_window(out->layout->size);

    source->owed = owed;
    if (is_held == was_held)
        return;
    out->held_up += is_held ? 1 : -1U;
    out->events->held(out->arg, (unsigned)(source - out->sources), is_held);
}

static void pay_credit(struct output *out)
{
    while (out->waiting_count && backlog(out) < WINDOW_MAX) {
        unsigned rank = out->waiting[--out->waiting_count];
        struct rank_output *source = &out->sources[rank];

        out->events->credit(out->arg, rank, source->owed);
        set_owed(out, source, 0);
        source->waiting = false;
    }
}

static void owe_credit(struct output *out, unsigned rank, size_t bytes)
{
    struct rank_output *source = &out->sources[rank];

    set_owed(out, source, source->owed + (unsigned)bytes);
    if (source->waiting || source->owed < output_window(out->layout->size) / 4)
        return;
    source->waiting = true;
    out->waiting[out->waiting_count++] = rank;
    pay_credit(out);
}

static void on_wrote(void *arg)
{
    struct output *out = arg;

    for (struct output *each = out; each; each = each->next)
        pay_credit(each);
    out->events->progress(out->arg);
}

/* Each rank is a writer for each stream, and our own messages come after them all. */
static unsigned writer_of(const struct output *out, unsigned rank, unsigned stream)
{
    return out->first_writer + rank * STREAMS + stream;
}

static void label_stream(struct output *out, unsigned stream)
{
    for (unsigned rank = 0; rank < out->layout->size; rank++) {
        char label[16];

        output_label(out->layout, rank, label, sizeof label);
        sink_label(out->sinks[stream], writer_of(out, rank, stream), label);
    }
}

static struct output *make(const struct run_options *o, const struct layout *layout,
                           const struct output_events *events, void *arg)
{
    struct output *out = xcalloc(1, sizeof *out);

    *out = (struct output){
        .layout = layout,
        .events = events,
        .arg = arg,
        .sources = xcalloc(layout->size, sizeof *out->sources),
        .unbuffered = o->unbuffered,
        .stays_unbuffered = o->unbuffered || o->pty,
        .waiting = xcalloc(layout->size, sizeof *out->waiting),
        .trunk = out,
    };
    return out;
}

struct output *output_create(struct loop *loop, const struct run_options *o,
                             const struct layout *layout, const struct output_events *events,
                             void *arg)
{
    struct output *out = make(o, layout, events, arg);

    out->unbuffered |= layout->size == 1;
    out->sink_count = io_same_file(STDOUT_FILENO, STDERR_FILENO) ? 1 : STREAMS;
    for (unsigned i = 0; i < STREAMS; i++) {
        out->sinks[i] = i < out->sink_count
                            ? sink_create(loop, STDOUT_FILENO + (int)i,
                                          writer_of(out, layout->size, 1), on_wrote, out)
                            : out->sinks[0];
        io_thread_reserve(sink_thread(out->sinks[i]));
        if (o->label)
            label_stream(out, i);
        if (o->collapse)
            out->collapse[i] = collapse_create(layout);
    }
    return out;
}

struct output *output_branch(struct output *trunk, const struct run_options *o,
                             const struct layout *layout, const struct output_events *events,
                             void *arg)
{
    struct output *out = make(o, layout, events, arg);
    struct output *before = trunk;

    for (;; before = before->next) {
        out->first_writer = writer_of(before, before->layout->size, 1);
        if (!before->next || writer_of(out, layout->size, 1) <= before->next->first_writer)
            break;
    }
    trunk->unbuffered &= trunk->stays_unbuffered;
    out->trunk = trunk;
    out->next = before->next;
    before->next = out;
    out->sink_count = trunk->sink_count;
    for (unsigned i = 0; i < STREAMS; i++) {
        out->sinks[i] = trunk->sinks[i];
        if (o->label || o->collapse)
            label_stream(out, i);
    }
    return out;
}

static void leave_trunk(struct output *out)
{
    struct output *before = out->trunk;

    while (before->next != out)
        before = before->next;
    before->next = out->next;
}

void output_destroy(struct output *out)
{
    for (unsigned i = 0; i < STREAMS; i++)
        collapse_destroy(out->collapse[i]);
    for (unsigned i = 0; out == out->trunk && i < out->sink_count; i++)
        sink_destroy(out->sinks[i]);
    if (out != out->trunk)
        leave_trunk(out);
    free(out->waiting);
    free(out->sources);
    free(out);
}

static void pass_on(struct output *out, unsigned rank, unsigned stream, const char *data,
                    size_t len)
{
    if (!len)
        return;
    if (out->unbuffered) {
        sink_add(out->sinks[stream], writer_of(out->trunk, 0, out->sink_count > 1 ? stream : 0),
                 data, len);
    } else {
        sink_add_lines(out->sinks[stream], writer_of(out, rank, stream), data, len);
        out->sources[rank].unfinished[stream] = data[len - 1] != '\n';
    }
}

static void stop_collapsing(struct output *out, unsigned stream)
{
    output_sayf(out, "more than %d MiB to collapse; labelling the lines instead",
                COLLAPSE_MAX >> 20);
    label_stream(out, stream);
    for (unsigned rank = 0; rank < out->layout->size; rank++) {
        const struct buf *text = collapse_text(out->collapse[stream], rank);

        pass_on(out, rank, stream, text->data, text->len);
    }
    collapse_destroy(out->collapse[stream]);
    out->collapse[stream] = NULL;
}

void output_add(struct output *out, unsigned rank, unsigned stream, const char *data, size_t len)
{
    unsigned i = stream == STDERR_FILENO;

    if (out->collapse[i] && !collapse_add(out->collapse[i], rank, data, len))
        stop_collapsing(out, i);
    if (!out->collapse[i])
        pass_on(out, rank, i, data, len);
    owe_credit(out, rank, len);
}

void output_rank_ended(struct output *out, unsigned rank)
{
    struct rank_output *source = &out->sources[rank];

    for (unsigned i = 0; i < STREAMS; i++) {
        if (source->unfinished[i])
            sink_add(out->sinks[i], writer_of(out, rank, i), NULL, 0);
        source->unfinished[i] = false;
    }
    set_owed(out, source, 0);
}

void output_finish(struct output *out)
{
    for (unsigned rank = 0; rank < out->layout->size; rank++)
        output_rank_ended(out, rank);
    for (unsigned i = 0; i < STREAMS; i++) {
        struct buf text = {0};

        if (out->collapse[i])
            collapse_format(out->collapse[i], &text);
        sink_add_lines(out->sinks[i], writer_of(out, out->layout->size, 0), text.data, text.len);
        buf_free(&text);
    }
}

void output_say(struct output *out, const struct buf *lines)
{
    sink_add_lines(out->sinks[1], writer_of(out->trunk, out->trunk->layout->size, 0), lines->data,
                   lines->len);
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

bool output_has_room(const struct output *out)
{
    return backlog(out) < ALL_WINDOWS;
}

int output_failure(const struct output *out)
{
    int errnum = sink_failure(out->sinks[0]);

    return errnum ? errnum : sink_failure(out->sinks[1]);
}

int output_split_line(const struct output *out)
{
    int errnum = sink_split_line(out->sinks[0]);

    return errnum ? errnum : sink_split_line(out->sinks[1]);
}

uint64_t output_starved_ms(const struct output *out)
{
    for (; out; out = out->next)
        if (out->held_up)
            return MAX(sink_starved_ms(out->sinks[0]), sink_starved_ms(out->sinks[1]));
    return 0;
}

void output_write_starved(struct output *out)
{
    for (unsigned i = 0; i < out->sink_count; i++)
        sink_write_starved(out->sinks[i]);
}

void output_drop_stalled(struct output *out, uint64_t ms)
{
    for (unsigned i = 0; i < out->sink_count; i++)
        if (sink_stalled_ms(out->sinks[i]) >= ms)
            sink_give_up(out->sinks[i], ETIMEDOUT);
    on_wrote(out);
}
