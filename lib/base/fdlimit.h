/* A process takes all the descriptors that it may have, and its children get the limit back. */
#pragma once

void fdlimit_raise(void);
unsigned long fdlimit_now(void);

/* A prepare() for struct spawn. */
int fdlimit_restore(void *unused);
