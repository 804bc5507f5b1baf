/* Options as Grid Engine's clients read them from a default file or a script's #$ line. */
#pragma once

#include "lib/util/strv.h"

/* Appends the words of the LEN bytes at LINE. */
void geoptions_split(const char *line, size_t len, struct strv *words);

/* Appends those options of the default files that qrsh -inherit obeys, with their values. */
void geoptions_for_tasks(struct strv *words);
