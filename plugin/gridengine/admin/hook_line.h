/* The values that the installer gives Grid Engine's settings, and the way back from them.
 *
 * A procedure that is missing or fails puts a queue in error, and a missing rsh_daemon a whole
 * host. So a setting never names a program of ours: it holds a line of bash that runs it. The line
 * needs no file on the execution hosts, and ends with the site's own command, word for word.
 *
 * Each function returns a string for the caller to free. */
#pragma once

#include <stdbool.h>

#include "lib/util/mem.h"

enum guard_stage {
    GUARD_START,
    GUARD_STOP
};

/* start_proc_args or stop_proc_args that runs HOOK and the procedure SITE, which may be NONE.
 * One that starts with USER@ comes back as it is: Grid Engine runs it in the job's environment, and
 * nothing of ours may run there with other rights than the owner's. */
NEVER_NULL char *guard_procedure(enum guard_stage stage, const char *hook, const char *site);

/* The site's own procedure inside VALUE, "NONE" if it has none, or NULL if VALUE is not ours. */
char *guard_procedure_site(const char *value);

/* rsh_command or rsh_daemon that runs PROGRAM, or while that is missing the command SITE. */
NEVER_NULL char *guard_rsh(const char *program, const char *site);

/* The site's own command inside VALUE, "builtin" if it has none, or NULL if VALUE is not ours. */
char *guard_rsh_site(const char *value);

/* LIST, which may be NONE, with MEMBER added. */
NEVER_NULL char *guard_list_with(const char *list, const char *member);

/* LIST without the member that holds MARK, "none" if that was all, or NULL if it has no such. */
char *guard_list_without(const char *list, const char *mark);

/* Whether TEXT, a path or a name, can stand unquoted in these lines and in qconf's arguments. */
bool guard_is_plain(const char *text);
