/* A helper program's end of the step messages (proto.x) on its stdin and stdout. qtether run always
 * reads what a helper writes, so a write may block. */
#pragma once

#include "lib/util/error.h"
#include "lib/wire/wire.h"

struct helper {
    unsigned node;
    const char *host; /* as the job names it */
    struct buf in;
    bool failed;
};

/* From the arguments NODE HOST. Returns false after a usage message. */
bool helper_init(struct helper *h, int argc, char **argv);

/* One read from stdin, and TAKE for each whole step message. TAKE may keep a step message by
 * zeroing it. Returns false at the end of the input, or if it is not step messages. */
bool helper_read(struct helper *h, void (*take)(void *arg, qt_step_msg *step_msg), void *arg);

void helper_send(const struct helper *h, qt_content content);

/* Sends TROUBLE, the first time. The helper should then wait for the end of its input. */
void helper_fail(struct helper *h, enum cause cause, const char *fmt, ...) PRINTF_LIKE(3, 4);

/* A new directory in TMPDIR that only its owner can enter, or NULL. */
char *helper_make_directory(struct error *err);

/* Removes it with all that is in it, and frees the name. Accepts NULL. */
void helper_remove_directory(char *path);
