/* The ranks' output and our own messages, on their way to our stdout and stderr. */
#pragma once

#include "lib/util/loop.h"
#include "step/controller/layout.h"

struct output;

struct output_events {
    /* RANK may send so many bytes more. */
    void (*credit)(void *arg, unsigned rank, unsigned bytes);

    /* RANK cannot write, because our reader is behind; or can again. */
    void (*held)(void *arg, unsigned rank, bool is_held);

    /* Something was written, or could not be. */
    void (*progress)(void *arg);
};

struct output *output_create(struct loop *loop, const struct run_options *o,
                             const struct layout *layout, const struct output_events *events,
                             void *arg);

/* For spawned ranks, whose lines join those of TRUNK. They are labelled and not collapsed. Progress
 * is told to TRUNK, which outlives its branches. */
struct output *output_branch(struct output *trunk, const struct run_options *o,
                             const struct layout *layout, const struct output_events *events,
                             void *arg);
void output_destroy(struct output *out);

/* Each rank's first credit. The windows together, and one more, bound what waits for a reader. */
unsigned output_window(unsigned ranks);

/* STREAM is 1 or 2. */
void output_add(struct output *out, unsigned rank, unsigned stream, const char *data, size_t len);
void output_rank_ended(struct output *out, unsigned rank);

/* Passes on all that is held. No rank's output follows. */
void output_finish(struct output *out);

/* Whole lines of our own, for stderr. */
void output_say(struct output *out, const struct buf *lines);
void output_sayf(struct output *out, const char *fmt, ...) PRINTF_LIKE(2, 3);

bool output_drained(const struct output *out);

/* Whether so little waits for the reader that more ranks may be given windows. */
bool output_has_room(const struct output *out);

/* The errno with which stdout, or else stderr, could not be written; or 0. */
int output_failure(const struct output *out);

/* The errno for which a long line could not be kept whole; or 0. */
int output_split_line(const struct output *out);

/* The first is 0 unless a rank is held up. See sink.h. */
uint64_t output_starved_ms(const struct output *out);
void output_write_starved(struct output *out);

/* Drops, from now on, the output for a reader that has taken nothing for MS. */
void output_drop_stalled(struct output *out, uint64_t ms);

/* What goes before RANK's lines with --label. */
void output_label(const struct layout *layout, unsigned rank, char *label, size_t size);
