/* What differs between the releases and forks of Grid Engine. Code asks a row, never a name. */
#pragma once

#include <stdbool.h>

/* The form of execd's task request, which commlib.c writes. */
enum ge_task_request {
    GE_REQUEST_UNKNOWN, /* so the real qrsh starts the agents */
    GE_REQUEST_8_1,
    GE_REQUEST_9_0,
    GE_REQUEST_9_1
};

/* What a cell's security_mode lists. */
enum ge_security {
    GE_SECURITY_MUNGE = 1,
    GE_SECURITY_TLS = 2,    /* only the daemons show certificates */
    GE_SECURITY_TOKENS = 4, /* afs, dce or kerberos, which leave the handshake as it is */
    GE_SECURITY_OPAQUE = 8  /* csp, or one that we do not know: execd cannot be greeted */
};

struct ge_flavour {
    const char *release; /* how the first line of qconf -help begins; "" for any other */
    enum ge_task_request task_request;
    unsigned request_security; /* the modes in which it takes that request, besides none */

    /* It passes on to rsh_daemon, which runs as root, only variables that begin with SGE_. */
    bool shields_rsh_daemon;

    bool accounts_no_status; /* qacct has the exit_status 0 for any job whose PE controls slaves */
    bool merges_queues;      /* a -q adds to those of the default files and the script */

    /* The lines that a PE of ours has in place of its template's qsort_args, or NULL. */
    const char *pe_keys;
};

/* TEXT holds the output of qconf -help, perhaps after other lines. Never NULL. */
const struct ge_flavour *ge_flavour_of(const char *text);
