/* The lines of an ssh_config(5) or sshd_config(5) that apply to one host, with Include followed.
 * Of the Match blocks, only those for all hosts apply. */
#pragma once

#include "lib/util/strv.h"

struct sshconf {
    const char *directory; /* of the file, and of those that Include names */
    const char *home;      /* for "~/" */
    const char *host;      /* for Host */

    /* WORDS are a key, one value or more, and NULL. */
    void (*take)(void *arg, char *const *words);
    void *arg;

    unsigned files; /* private */
};

/* KEY VALUE... or KEY=VALUE..., where double quotes keep blanks in a word. WORDS starts empty. */
void sshconf_split(const char *line, struct strv *words);

/* A file that cannot be read is an empty one. */
void sshconf_read(struct sshconf *conf, const char *name);
