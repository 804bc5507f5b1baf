/* Signals as users write them. */
#pragma once

/* For USR1, sigusr1 or 10. Returns 0 for anything else. */
int signal_named(const char *text);
