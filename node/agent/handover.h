/* Descriptors of a step's ranks on their way from the agent to the step's helper, over a
 * SOCK_SEQPACKET socket. Nothing here blocks. */
#pragma once

#include <sys/types.h>

enum {
    HANDOVER_FD = 3,     /* the helper's end */
    HANDOVER_BATCH = 250 /* the kernel passes at most 253 descriptors in a message */
};

enum handed_kind {
    HANDED_PMI,  /* the server's end of a rank's socket */
    HANDED_PMIX, /* the step's listener */

    /* For a rank with output files, in this order. First the write ends of the agent's own pipes:
     * the rank lasts while they are open. Then the read end of each stream that goes to a file. */
    HANDED_AGENT_STDOUT,
    HANDED_AGENT_STDERR,
    HANDED_STDOUT,
    HANDED_STDERR
};

struct handed_fd {
    enum handed_kind kind;
    unsigned rank;
    int fd;
};

/* Sends copies of the first of FDS. Returns how many, or -1 with errno. */
ssize_t handover_send(int socket, const struct handed_fd *fds, size_t count);

/* Returns how many it has put in FDS, 0 at the end, or -1 with errno: EMFILE if a batch is lost. */
ssize_t handover_receive(int socket, struct handed_fd fds[HANDOVER_BATCH]);
