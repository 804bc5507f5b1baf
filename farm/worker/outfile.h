/* A file of --output or --error. The worker writes it, since a program that is given the file may
 * not notice that a write has failed. The calls block. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"
#include "lib/util/strv.h"

/* A zeroed one is closed. */
struct outfile {
    char *path; /* absolute */
    const char *name;
    int fd;
    unsigned made; /* directories above it */
    bool written;
};

/* Removes a regular file, so that an earlier attempt that still has it open cannot write in ours.
 */
void outfile_take_over(const char *cwd, const char *name);

bool outfile_is_fifo(const char *cwd, const char *name);

/* NAME must outlive F. Each of these three fails with "cannot write NAME". */
int outfile_open(struct outfile *f, const char *cwd, const char *name, struct error *err);
int outfile_write(struct outfile *f, const char *data, size_t len, struct error *err);

/* With SYNCED, the file and its name are first forced to the disk. That lists the directories for
 * which it has been done since the file was made, and grows. */
int outfile_close(struct outfile *f, struct strv *synced, struct error *err);

/* Sends it on its way to the disk, so that several files can share one commit. */
void outfile_start_sync(const struct outfile *f);
