/* The commands in a task file, as its bytes come. It does no I/O. A zeroed taskfile is at the
 * start.
 *
 * A line ends with LF or CRLF; in a file that has no LF, with CR. White space and a byte-order mark
 * before a command are dropped, and so are empty lines and those that begin with #. All other
 * bytes pass unchanged. A NUL is an error, and so is what shellline.h finds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

struct taskfile {
    struct buf raw; /* the owner appends */
    bool at_end;    /* ... and sets this after the last byte */
    bool foreign;   /* the lines are for an interpreter that is no shell */

    uint64_t line;   /* of the last command */
    uint64_t count;  /* of commands so far, which is the last one's id */
    uint64_t hash;   /* of the last command */
    uint64_t digest; /* of all commands so far, in order */

    size_t searched; /* private */
    bool has_lf;     /* private */
};

/* Returns 1 with a COMMAND that is valid until RAW is next added to, 0 if there is none yet or no
 * more, or -1; ERR then begins with the line's number. */
int taskfile_next(struct taskfile *f, const char **command, struct error *err);
