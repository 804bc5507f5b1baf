/* Many writers' bytes, merged into one stream without mixing their lines. */
#pragma once

#include "lib/base/buf.h"

enum {
    MERGE_LINE_MAX = 1 << 20,  /* the unfinished line of one writer ... */
    MERGE_HELD_MAX = 256 << 20 /* ... and of all. Beyond either, it is passed on as it is. */
};

/* The merged stream. Set PUT and ARG, and leave the rest zero. */
struct merge {
    void (*put)(void *arg, const void *data, size_t len);
    void *arg;
    const struct merge_writer *open; /* whose line was passed on unfinished */
    size_t held;
};

/* Zeroed, it has no label. It may not move while it is in use. */
struct merge_writer {
    char label[16]; /* goes before each line */
    struct buf held;
};

/* Passes on the lines that DATA completes. Another writer's unfinished line is ended first; apart
 * from that and the labels, no byte is added or changed. */
void merge_add(struct merge *m, struct merge_writer *w, const char *data, size_t len);

/* Passes on W's unfinished line, and frees its memory. */
void merge_flush(struct merge *m, struct merge_writer *w);
