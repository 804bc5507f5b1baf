/* Finding out why a host's MoM is silent, which PBS takes minutes to say, or never does: asks the
 * server what it knows of the host, then tries the MoM's port. */
#pragma once

#include "lib/job/report.h"
#include "lib/util/loop.h"

struct inquiry;

/* DONE is called once, later, and may free the inquiry. R is a whole report on HOST, also where
 * its MoM ANSWERS. FROM is this host. Both names must outlive the inquiry. The server and the MoM
 * each get at most STEP_MS. */
struct inquiry *inquiry_start(struct loop *loop, const char *from, const char *host,
                              uint64_t step_ms,
                              void (*done)(void *arg, const struct report *r, bool answers),
                              void *arg);

/* Accepts NULL. */
void inquiry_free(struct inquiry *q);
