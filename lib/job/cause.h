/* The cause codes of docs/causes.md. Their names are a contract with users, and their numbers
 * travel on the wire: add new ones at the end. */
#pragma once

#include <stdbool.h>

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_HOST_NOT_GRANTED,
    CAUSE_NAME_UNRESOLVED,
    CAUSE_NAME_MISMATCH,
    CAUSE_HOST_UNREACHABLE,
    CAUSE_CONNECT_TIMEOUT,
    CAUSE_CONNECT_REFUSED,
    CAUSE_CONNECTION_RESET,
    CAUSE_DAEMON_STALLED,
    CAUSE_LARGE_PACKETS_LOST,
    CAUSE_TASK_REFUSED,
    CAUSE_CALLBACK_BLOCKED,
    CAUSE_AGENT_MISSING,
    CAUSE_VERSION_MISMATCH,
    CAUSE_AUTH_FAILED,
    CAUSE_LINK_BLOCKED,
    CAUSE_LINK_LOST,
    CAUSE_AGENT_STALLED,
    CAUSE_AGENT_DIED,
    CAUSE_EXEC_FAILED,
    CAUSE_CWD_MISSING,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_LIMIT_REACHED,
    CAUSE_ACCOUNT_DENIED,
    CAUSE_HOST_BUSY,
    CAUSE_COUNT
};

enum at_fault {
    FAULT_USER = 1,   /* a mistake in what was asked for, which says nothing of the cluster */
    FAULT_JOB = 2,    /* the job's limits, owner or PE, or a kill, on a host that works */
    FAULT_HOST = 4,   /* the one that the report is about */
    FAULT_SENDER = 8, /* the one that tried to reach it */
    FAULT_NETWORK = 16
};

const char *cause_name(enum cause cause);

/* Whether WHOM can be at fault. One report seldom tells which of several it is. */
bool cause_may_lie_with(enum cause cause, enum at_fault whom);

/* Whether a host or the network can be at fault, as opposed to the job or its owner. */
static inline bool cause_points_at_cluster(enum cause cause)
{
    return cause_may_lie_with(cause, FAULT_HOST | FAULT_SENDER | FAULT_NETWORK);
}

/* Whether another try can end otherwise. Whoever saw the failure may know that it cannot. */
bool cause_worth_retry(enum cause cause);

/* A name that this release does not know is CAUSE_UNKNOWN. */
enum cause cause_from_name(const char *name);

/* For a call that failed for want of memory, processes, descriptors or space; else CAUSE_UNKNOWN.
 */
enum cause cause_of_errno(int errnum);
