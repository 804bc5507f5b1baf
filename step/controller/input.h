/* Our stdin on its way to the ranks that take it. It is read only as fast as the slowest of them
 * reads. With --pty it is a terminal's keys and size. */
#pragma once

#include "lib/util/loop.h"
#include "step/controller/layout.h"

struct input;

/* SEND passes bytes to a rank, or the end of the input if LEN is 0. */
struct input *input_create(struct loop *loop, const struct run_options *o,
                           const struct layout *layout,
                           void (*send)(void *arg, unsigned rank, const char *data, size_t len),
                           void *arg);

/* Also gives the terminal back as it was. */
void input_destroy(struct input *in);

bool input_goes_to(const struct input *in, unsigned rank);

/* The first credit says that the rank has started. */
void input_credit(struct input *in, unsigned rank, unsigned bytes);
void input_rank_ended(struct input *in, unsigned rank);

/* The errno with which stdin could not be read, or 0. The ranks saw its end. */
int input_failure(const struct input *in);
