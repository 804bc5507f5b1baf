/* For --collapse: what each rank wrote to one stream, kept to be printed once for all that agree.
 */
#pragma once

#include "step/controller/layout.h"

enum {
    COLLAPSE_MAX = 128 << 20
};

struct collapse;

struct collapse *collapse_create(const struct layout *layout);

/* Accepts NULL. */
void collapse_destroy(struct collapse *c);

/* Returns false, and keeps none of DATA, once all ranks together have passed COLLAPSE_MAX. */
bool collapse_add(struct collapse *c, unsigned rank, const char *data, size_t len);

const struct buf *collapse_text(const struct collapse *c, unsigned rank);

/* Each text that is not empty, under a heading with its hosts, in the order of its first rank. */
void collapse_format(const struct collapse *c, struct buf *out);
