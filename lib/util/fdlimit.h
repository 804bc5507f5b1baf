/* A process takes all the descriptors that it may have, and its children get the limit back. */
#pragma once

#include <sys/resource.h>

void fdlimit_raise(void);
unsigned long fdlimit_now(void);

/* The limit before fdlimit_raise(), or NULL without one. */
const struct rlimit64 *fdlimit_original(void);

/* For a child, before its exec. spawn() calls it. */
void fdlimit_restore(void);
