/* One call of the qsub shim, and what is done with it on every scheduler.
 *
 * The shim refuses only a job that certainly cannot run. Whatever it does not understand goes to
 * the real qsub as it came. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/job/settings.h"
#include "lib/util/strv.h"

#define SUBMISSION_CHECK_VARIABLE "QTETHER_QSUB_CHECK"

struct submission {
    char *const *argv; /* as the user gave them, from the program's name on */
    bool by_name;      /* the user asked for us, and is told if we keep out */

    /* Set by the scheduler's read_request(). */
    struct buf script;       /* empty if there is none */
    const char *script_name; /* for messages */
    bool parallel;           /* only a parallel job is checked and amended */
    const char *pe;          /* selects the overrides in the settings; may be NULL */

    /* Each is one sentence that names the request, the limit and the fix. */
    struct strv refusals;
    struct strv warnings;
    bool crlf_is_fatal; /* the kernel will run the script, so a CR after its interpreter stops it */
};

/* Checks S, which is meant for the real qsub at QSUB. The job may go unless S then has refusals.
 * Fills ARGV if the real qsub should get other arguments than the user's. It may block. */
void submission_review(struct submission *s, const char *qsub, struct strv *argv);

/* Only the checks, for a job that we submit to SCHEDULER ourselves. */
struct scheduler_submit;
void submission_check(struct submission *s, const struct scheduler_submit *scheduler);

/* Prints the warnings and refusals. Returns whether the job may go. */
bool submission_tell(struct submission *s);

void submission_free(struct submission *s);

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
