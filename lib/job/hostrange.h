/* Lists of host names in short: "n[3-40,45],gpu[01-04].ib,login". */
#pragma once

#include "lib/util/error.h"
#include "lib/util/strv.h"

enum {
    HOSTRANGE_HOSTS_MAX = 65536,
    HOSTRANGE_NAME_MAX = 255
};

/* Appends the short form of NAMES, sorted, each once. Expanding it gives the same names, unless
 * one is empty or holds a comma, a bracket or white space. */
void hostrange_compress(const char *const *names, size_t count, struct buf *out);

/* Appends the names that TEXT stands for, in its order, repeats included. Commas or white space
 * part them, and a name may hold several ranges. "[08-10]" keeps its zeros. Past either maximum
 * it fails. After a failure OUT may have grown. */
int hostrange_expand(const char *text, struct strv *out, struct error *err);
