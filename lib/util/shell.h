/* Handing a line to a shell, also one that is longer than the kernel allows for one argument. */
#pragma once

#include "lib/util/strv.h"

/* The path of this host's bash, or of sh if it has none. */
const char *shell_bash_or_sh(void);

/* Appends the words to exec so that SHELL, of the sh or the csh family, runs LINE. */
void shell_command(struct strv *argv, const char *shell, const char *line);

/* Appends WORD in a form that no shell splits or changes, however often it is evaluated. */
void shell_encode(struct strv *argv, const char *word);

/* Appends the word that was encoded as WORD. */
void shell_decode(struct buf *out, const char *word);
