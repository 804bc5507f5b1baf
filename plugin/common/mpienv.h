/* The variables that make MPIs and other callers launch through qtether-rsh. */
#pragma once

#include "lib/util/strv.h"

/* Appends NAME=VALUE to OUT for each caller whose launcher is not already chosen in CURRENT, a
 * list of NAME=VALUE. A user's own choice is never overridden. */
void mpienv_add(char *const *current, struct strv *out);

/* A caller's variables are set together or not at all. One without a value only shows that the
 * user has made a choice. */
struct mpienv_variable {
    const char *name, *value;
};

/* A list that ends with a NULL name, or NULL past the last caller. */
const struct mpienv_variable *mpienv_caller(size_t index);
