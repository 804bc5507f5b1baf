/* Many writers' bytes, merged into one stream without mixing their lines. No writer ever waits for
 * another's line to end: what memory cannot hold goes to a scratch file, so the calls may block. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/buf.h"

/* The merged stream. Set the first three, and leave the rest zero. */
struct merge {
    void (*put)(void *arg, const void *data, size_t len);
    void *arg;
    size_t memory_max; /* for the unfinished lines of all writers */

    /* Why a line could not be held until another writer's bytes split it, as an errno; or 0. */
    int split;

    const struct merge_writer *open; /* whose line was passed on unfinished ... */
    int forced_by;                   /* ... for this errno, or 0 if that was asked for */
    size_t held;
    bool has_scratch;
    int scratch;
    off_t scratch_end;
    size_t spilled; /* bytes there that are still wanted */
};

/* Zeroed, it has no label. It may not move while it is in use. */
struct merge_writer {
    char label[16];     /* goes before each line */
    struct buf extents; /* the start of its unfinished line, in the scratch file */
    struct buf held;    /* the rest */
};

/* Passes on the lines that DATA completes. Another writer's unfinished line is ended first; apart
 * from that and the labels, no byte is added or changed. With one writer, a line from the scratch
 * file comes in one call of PUT if the address space allows. */
void merge_add(struct merge *m, struct merge_writer *w, const char *data, size_t len);

/* Passes on W's unfinished line, and frees its memory. */
void merge_flush(struct merge *m, struct merge_writer *w);

/* Drops what the COUNT WRITERS hold. */
void merge_free(struct merge *m, struct merge_writer *writers, size_t count);
