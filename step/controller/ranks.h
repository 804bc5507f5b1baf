/* The tasks of a step's ranks: which have started and ended, their input, output and signals. */
#pragma once

#include "step/controller/output.h"
#include "step/controller/staging.h"

struct ranks;

struct ranks_events {
    void (*started)(void *arg, unsigned rank);

    /* Its first process has ended, and others hold its output. */
    void (*held)(void *arg, unsigned rank, const qt_held *held);

    /* Once for each rank. EXITED is NULL if its launch failed or its host was lost. */
    void (*ended)(void *arg, unsigned rank, const qt_exited *exited, bool had_started);

    /* Before the ranks that it concerns are ended. */
    void (*trouble)(void *arg, const struct report *r);
};

struct ranks *ranks_create(struct loop *loop, const struct step_spec *spec, struct output *output,
                           const struct ranks_events *events, void *arg);
void ranks_destroy(struct ranks *r);

/* STAGE may be NULL. */
int ranks_launch(struct ranks *r, const struct stage *stage, struct error *err);

void ranks_credit(struct ranks *r, unsigned rank, unsigned bytes);

/* A rank that has not started yet gets SIG when it does. */
void ranks_signal(struct ranks *r, int sig);

/* SIG and soon SIGKILL for all descendants of each rank, also of one that has yet to start. */
void ranks_end(struct ranks *r, int sig);

/* The same, by SIGTERM, for the daemons of ranks that have exited or will. It needs the step's
 * mark, and such a rank counts as running again until they are gone. */
void ranks_end_leftovers(struct ranks *r);

/* Ends, without an answer, every rank that has not ended. */
void ranks_abandon(struct ranks *r);

unsigned ranks_starting(const struct ranks *r);
unsigned ranks_running(const struct ranks *r);

/* If some have ended and others not, names those others and returns true. */
bool ranks_describe_unended(const struct ranks *r, struct buf *out);

/* See input_failure(). */
int ranks_input_failure(const struct ranks *r);
