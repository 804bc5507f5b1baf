/* What differs between the releases and forks of Grid Engine. Code asks a row, never a name. */
#pragma once

#include <stdbool.h>

/* The form of execd's task request. */
enum ge_task_request {
    GE_REQUEST_UNKNOWN, /* so the real qrsh starts the agents */
    GE_REQUEST_8_1      /* as commlib.c writes it */
};

struct ge_flavour {
    const char *release; /* how the first line of qconf -help begins; "" for any other */
    enum ge_task_request task_request;

    /* It passes on to rsh_daemon, which runs as root, only variables that begin with SGE_. */
    bool shields_rsh_daemon;
};

/* TEXT holds the output of qconf -help, perhaps after other lines. Never NULL. */
const struct ge_flavour *ge_flavour_of(const char *text);
