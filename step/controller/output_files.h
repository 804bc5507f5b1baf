/* The files of --output and --error, which each host's helper writes. A step has not succeeded
 * until every helper has said that they are whole. */
#pragma once

#include "step/controller/helpers.h"

struct output_files;

struct output_files_events {
    /* RANK cannot write, because the reader of a FIFO is slow; or can again. */
    void (*reader_behind)(void *arg, unsigned rank, bool is_behind);

    void (*rank_failed)(void *arg, unsigned rank, const struct report *r);

    /* What a host's files hold is not known. */
    void (*trouble)(void *arg, const struct report *r);
};

/* As STREAMS_TO_FILES in qt_step. */
unsigned output_files_streams(const struct run_options *o);

/* Tells HOST's helper which files to create. */
void output_files_announce(const struct step_spec *spec, struct step_helpers *helpers,
                           const struct layout_host *host);

/* Follows the helpers from the ranks' launch on. Returns NULL for a step without files, which all
 * of the calls below accept. */
struct output_files *output_files_create(const struct step_spec *spec, struct step_helpers *helpers,
                                         const struct output_files_events *events, void *arg);
void output_files_destroy(struct output_files *f);

/* Whether RANK waits for a file of any kind. */
bool output_files_hold_up(const struct output_files *f, unsigned rank);

/* Every rank has ended. */
void output_files_finish(struct output_files *f);

/* Whether each host has written all, or is in trouble. */
bool output_files_settled(const struct output_files *f);

/* Whether one of those that have not waits for the reader of a FIFO. */
bool output_files_await_reader(const struct output_files *f);

/* Appends their ranks, as layout_describe() does. */
void output_files_describe_awaited(const struct output_files *f, struct buf *out);

/* Whether every rank's output has reached its helper's end. */
bool output_files_complete(const struct output_files *f);
