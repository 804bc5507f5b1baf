#include "lib/job/cause.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

static const char *const names[CAUSE_COUNT] = {
    [CAUSE_UNKNOWN] = "unknown",
    [CAUSE_HOST_NOT_GRANTED] = "host-not-granted",
    [CAUSE_NAME_UNRESOLVED] = "name-unresolved",
    [CAUSE_NAME_MISMATCH] = "name-mismatch",
    [CAUSE_HOST_UNREACHABLE] = "host-unreachable",
    [CAUSE_CONNECT_TIMEOUT] = "connect-timeout",
    [CAUSE_CONNECT_REFUSED] = "connect-refused",
    [CAUSE_CONNECTION_RESET] = "connection-reset",
    [CAUSE_DAEMON_STALLED] = "daemon-stalled",
    [CAUSE_LARGE_PACKETS_LOST] = "large-packets-lost",
    [CAUSE_TASK_REFUSED] = "task-refused",
    [CAUSE_CALLBACK_BLOCKED] = "callback-blocked",
    [CAUSE_AGENT_MISSING] = "agent-missing",
    [CAUSE_VERSION_MISMATCH] = "version-mismatch",
    [CAUSE_AUTH_FAILED] = "auth-failed",
    [CAUSE_LINK_BLOCKED] = "link-blocked",
    [CAUSE_LINK_LOST] = "link-lost",
    [CAUSE_AGENT_STALLED] = "agent-stalled",
    [CAUSE_AGENT_DIED] = "agent-died",
    [CAUSE_EXEC_FAILED] = "exec-failed",
    [CAUSE_CWD_MISSING] = "cwd-missing",
    [CAUSE_OUT_OF_MEMORY] = "out-of-memory",
    [CAUSE_LIMIT_REACHED] = "limit-reached",
    [CAUSE_ACCOUNT_DENIED] = "account-denied",
};

const char *cause_name(enum cause cause)
{
    return names[(unsigned)cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN];
}

enum cause cause_from_name(const char *name)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        if (!strcmp(name, names[cause]))
            return cause;
    return CAUSE_UNKNOWN;
}

enum cause cause_of_errno(int errnum)
{
    bool limit = errnum == EAGAIN || errnum == EMFILE || errnum == ENFILE || errnum == ENOSPC ||
                 errnum == EDQUOT || errnum == EFBIG;

    return limit ? CAUSE_LIMIT_REACHED : errnum == ENOMEM ? CAUSE_OUT_OF_MEMORY : CAUSE_UNKNOWN;
}
