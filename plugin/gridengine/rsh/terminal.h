/* The terminal of the user who ran "qrsh -pty y", if there is one. */
#pragma once

#include "plugin/gridengine/rsh/rsh.h"

/* Zeros without a terminal. */
rsh_window terminal_window(void);

/* Makes keys such as Ctrl-C arrive as bytes, until we exit. */
void terminal_pass_keys(void);
