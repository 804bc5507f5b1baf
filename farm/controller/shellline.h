/* Lines that a shell would accept, but that would not do as tasks what they do in a script. */
#pragma once

/* What is wrong with LINE, and the cure; or NULL. LINE begins with no white space. */
const char *shellline_fault(const char *line);
