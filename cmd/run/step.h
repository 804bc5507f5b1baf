/* One run of ranks, from their launch to the last byte of their output. */
#pragma once

#include "cmd/run/layout.h"
#include "lib/link/client.h"

/* The tags of the helpers' tasks, above those of the ranks. */
enum {
    TAG_STAGE = 1 << 24,
    TAG_PMI = 2 << 24,
    TAG_PMIX = 3 << 24,
};

/* What all parts of a step share, and none changes. */
struct step_spec {
    struct client *client;
    const struct job *job;
    const struct run_options *options;
    const struct layout *layout;
    const qt_hosts *hosts; /* of the whole job, as they were before the step */
    const char *cwd;
    uint64_t id;
};

/* Returns the exit status. */
int step_run(const struct step_spec *spec);

/* The step's hosts, each with its parent in HOSTS. The caller frees the array. */
qt_member *step_members(const struct step_spec *spec, const qt_hosts *hosts);

/* Appends the absolute name that PATTERN gives RANK. */
void step_file(const struct step_spec *spec, const char *pattern, unsigned rank, struct buf *out);
