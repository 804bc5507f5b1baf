/* What qstat -xml prints. Only that form can always be had: an sge_qstat file may ask for it, and
 * no option takes it back. It has no comments or CDATA, so every '<' begins a tag. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"

/* For qstat -g: an empty list, which takes back a file's -g c and gives a job one row. */
#define GEXML_NO_GROUPING ","

/* Finds the next START, such as "<state>" or "<granted_pe name=\"", in *REST and moves that past
 * it. Sets TEXT, unless it is NULL, to what follows up to the next tag or quote. */
bool gexml_next(const char **rest, const char *start, struct buf *text);
