/* Reaches every descendant of this process, also those that left its group or session. That
 * needs this process to be a subreaper, so that orphans stay its descendants. */
#pragma once

#include <stdbool.h>

/* Sends SIG, or nothing for 0, to each living descendant, and returns how many there were. One
 * that forks meanwhile can be missed, so repeat until none is left. */
unsigned sweep(int sig, bool spare_holders);
