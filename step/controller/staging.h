/* Preparing the hosts before any rank starts: the files of --output and --error, and the copies
 * of --bcast, which last until the helpers are closed. */
#pragma once

#include "lib/util/loop.h"
#include "step/controller/helpers.h"

struct stage;

bool stage_needed(const struct run_options *o);

/* TROUBLE is told of each host that could not be prepared, with the exit status that fits.
 * PROGRESS is called when the stage may have settled. */
struct stage *stage_create(struct loop *loop, const struct step_spec *spec,
                           struct step_helpers *helpers,
                           void (*trouble)(void *arg, const struct report *r, int status),
                           void (*progress)(void *arg), void *arg);

/* Accepts NULL. */
void stage_destroy(struct stage *s);

/* Call it after the client has received messages. */
void stage_advance(struct stage *s);

/* Whether no host's answer is still awaited. */
bool stage_settled(const struct stage *s);

/* The directory of the copies on the layout's host HOST, or NULL. S may be NULL. */
const char *stage_copies(const struct stage *s, unsigned host);
