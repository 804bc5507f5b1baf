/* Lines that a shell would accept, but that would not do as tasks what they do in a script. */
#pragma once

#include <stdbool.h>

/* Whether PROGRAM, that of --shell or NULL, reads lines as a shell does. */
bool shellline_is_shell(const char *program);

/* What is wrong with LINE, and the cure; or NULL. LINE begins with no white space. */
const char *shellline_fault(const char *line);
