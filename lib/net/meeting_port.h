/* The port at which a step's ranks can meet. */
#pragma once

#include <stdint.h>

/* One that is free on this host now. It lies below those that the kernel hands out, and PLACEs that
 * follow each other give different ones. */
unsigned meeting_port_find(uint64_t place);
