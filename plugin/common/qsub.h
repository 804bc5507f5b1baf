/* The qsub shim: what is the same for every scheduler, and what each scheduler's dialect adds.
 *
 * The shim refuses only a job that certainly cannot run. Whatever it does not understand goes to
 * the real qsub as it came. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/job/settings.h"
#include "lib/util/strv.h"

struct submission {
    char *const *argv; /* as the user gave them, from the program's name on */

    /* Set by read(). */
    struct buf script;       /* empty if there is none */
    const char *script_name; /* for messages */
    bool parallel;           /* only a parallel job is checked and amended */
    const char *pe;          /* selects the overrides in the settings; may be NULL */

    /* Set by check(). Each is one sentence that names the request, the limit and the fix. */
    struct strv refusals;
    struct strv warnings;
    bool crlf_is_fatal; /* the kernel will run the script, so a CR after its interpreter stops it */
};

struct qsub_dialect {
    /* Whether REAL, the path of the real qsub, is this scheduler's. It runs no command. */
    bool (*owns)(const char *real);

    /* Reads the request from the arguments, the script and default files, without asking the
     * scheduler. Returns NULL if any of it is not understood. */
    void *(*read)(struct submission *s);

    /* Asks the scheduler, until DEADLINE (clock_ms). On -1 the job goes unchecked. */
    int (*check)(void *request, struct submission *s, const struct settings *settings,
                 uint64_t deadline, struct error *err);

    /* Appends to ARGV all the arguments for the real qsub, with the MPI variables among them. It is
     * also called where check() failed or was not called. */
    void (*amend)(const void *request, const struct submission *s, struct strv *argv);

    void (*destroy)(void *request);
};

extern const struct qsub_dialect gridengine_dialect;
extern const struct qsub_dialect pbs_dialect;

/* Reads the job script at PATH, or for NULL the one on stdin, which the real qsub still gets whole.
 * Returns false if it is very large, unreadable, or could not be read a second time. */
bool submission_read_script(struct submission *s, const char *path);

/* Appends the file at PATH to TEXT on the same terms. On failure errno is ENOENT if it is absent.
 */
bool submission_read_file(const char *path, struct buf *text);

/* Whether the script has a byte-order mark, or another system's line ends. */
bool submission_text_is_foreign(struct submission *s);
/* Adds a warning or a refusal for each of those. */
void submission_check_text(struct submission *s);
