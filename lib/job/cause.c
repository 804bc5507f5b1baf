#include "lib/job/cause.h"

#include <errno.h>
#include <string.h>

enum {
    EITHER_END = FAULT_HOST | FAULT_SENDER,
    ANYWHERE = EITHER_END | FAULT_NETWORK
};

static const struct cause_row {
    const char *name;
    unsigned faults;
    bool worth_retry;
} causes[CAUSE_COUNT] = {
    [CAUSE_UNKNOWN] = {"unknown", FAULT_HOST, true},
    [CAUSE_HOST_NOT_GRANTED] = {"host-not-granted", FAULT_USER, false},
    [CAUSE_NAME_UNRESOLVED] = {"name-unresolved", FAULT_SENDER, true},
    [CAUSE_NAME_MISMATCH] = {"name-mismatch", EITHER_END, false},
    [CAUSE_HOST_UNREACHABLE] = {"host-unreachable", ANYWHERE, true},
    [CAUSE_CONNECT_TIMEOUT] = {"connect-timeout", ANYWHERE, true},
    [CAUSE_CONNECT_REFUSED] = {"connect-refused", EITHER_END, true},
    [CAUSE_CONNECTION_RESET] = {"connection-reset", ANYWHERE, true},
    [CAUSE_DAEMON_STALLED] = {"daemon-stalled", FAULT_HOST, true},
    [CAUSE_LARGE_PACKETS_LOST] = {"large-packets-lost", ANYWHERE, true},
    [CAUSE_TASK_REFUSED] = {"task-refused", FAULT_JOB, true},
    [CAUSE_CALLBACK_BLOCKED] = {"callback-blocked", ANYWHERE, true},
    [CAUSE_AGENT_MISSING] = {"agent-missing", FAULT_HOST, false},
    [CAUSE_VERSION_MISMATCH] = {"version-mismatch", FAULT_HOST, false},
    [CAUSE_AUTH_FAILED] = {"auth-failed", EITHER_END, true},
    [CAUSE_LINK_BLOCKED] = {"link-blocked", ANYWHERE, true},
    [CAUSE_LINK_LOST] = {"link-lost", ANYWHERE, true},
    [CAUSE_AGENT_STALLED] = {"agent-stalled", FAULT_HOST, true},
    [CAUSE_AGENT_DIED] = {"agent-died", FAULT_JOB, true},
    [CAUSE_EXEC_FAILED] = {"exec-failed", FAULT_USER, false},
    [CAUSE_CWD_MISSING] = {"cwd-missing", FAULT_USER, false},
    [CAUSE_OUT_OF_MEMORY] = {"out-of-memory", FAULT_JOB, true},
    [CAUSE_LIMIT_REACHED] = {"limit-reached", FAULT_JOB, true},
    [CAUSE_ACCOUNT_DENIED] = {"account-denied", FAULT_JOB, false},
    [CAUSE_HOST_BUSY] = {"host-busy", FAULT_JOB, true},
};

static const struct cause_row *row_of(enum cause cause)
{
    return &causes[(unsigned)cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN];
}

const char *cause_name(enum cause cause)
{
    return row_of(cause)->name;
}

bool cause_may_lie_with(enum cause cause, enum at_fault whom)
{
    return row_of(cause)->faults & whom;
}

bool cause_worth_retry(enum cause cause)
{
    return row_of(cause)->worth_retry;
}

enum cause cause_from_name(const char *name)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        if (!strcmp(name, causes[cause].name))
            return cause;
    return CAUSE_UNKNOWN;
}

enum cause cause_of_errno(int errnum)
{
    bool limit = errnum == EAGAIN || errnum == EMFILE || errnum == ENFILE || errnum == ENOSPC ||
                 errnum == EDQUOT || errnum == EFBIG;

    return limit ? CAUSE_LIMIT_REACHED : errnum == ENOMEM ? CAUSE_OUT_OF_MEMORY : CAUSE_UNKNOWN;
}
