/* What Grid Engine granted a task: its limits, niceness, cores and control groups. A job chooses
 * them, so root must not work under them; and PAM's modules must not widen them. */
#pragma once

#include <stdbool.h>

/* Remembers them, and lifts the limits as far as root may. */
void grant_set_aside(void);

/* Puts them back. Where a limit or the niceness has been made stricter since, that stays. Limits
 * that no job can ask for, such as locked memory, are left as they are. Returns false with errno.
 */
bool grant_restore(void);
