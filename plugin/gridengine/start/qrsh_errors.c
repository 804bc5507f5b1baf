#include "plugin/gridengine/start/qrsh_errors.h"

#include <string.h>

#include "lib/util/text.h"

/* The first match counts. "can't find connection" follows most of them, and alone it says nothing.
 */
static const struct {
    const char *words;
    enum cause cause;
    enum task_fate task;
    bool may_pass;
} meanings[] = {
    {"No route to host", CAUSE_HOST_UNREACHABLE, TASK_NOT_STARTED, true},
    {"Network is unreachable", CAUSE_HOST_UNREACHABLE, TASK_NOT_STARTED, true},
    {"Connection refused", CAUSE_CONNECT_REFUSED, TASK_NOT_STARTED, true},
    {"commlib error: access denied", CAUSE_NAME_MISMATCH, TASK_NOT_STARTED, false},
    {"can't resolve host name", CAUSE_NAME_UNRESOLVED, TASK_NOT_STARTED, false},
    {"Connection reset by peer", CAUSE_CONNECTION_RESET, TASK_UNKNOWN, true},
    {"got no connection within", CAUSE_CALLBACK_BLOCKED, TASK_NOT_STARTED, true},
    {"certificate verify failed", CAUSE_AUTH_FAILED, TASK_NOT_STARTED, true},
    {"didn't accept task", CAUSE_TASK_REFUSED, TASK_UNKNOWN, true},
    {"executing task of job", CAUSE_UNKNOWN, TASK_UNKNOWN, true},
    {"commlib error", CAUSE_UNKNOWN, TASK_UNKNOWN, true},
};

/* The lines that are qrsh's own, joined. */
static void collect_complaints(const char *output, struct buf *out)
{
    for (const char *line = output; *line; line += *line == '\n') {
        size_t len = strcspn(line, "\n");

        if (text_starts_with(line, "error: "))
            buf_printf(out, "%s%.*s", out->len ? " " : "", (int)len, line);
        line += len;
    }
}

bool qrsh_errors_explain(const char *output, const char *host, struct report *r, bool *may_pass)
{
    struct buf complaints = {0};
    bool found =
        report_parse(output, host, r); /* from qtether-rsh-command, which knows the cause */

    *may_pass = !found || cause_worth_retry(r->cause);
    collect_complaints(output, &complaints);
    for (size_t i = 0; !found && i < COUNT_OF(meanings); i++) {
        if (!(found = strstr(buf_str(&complaints), meanings[i].words)))
            continue;
        report_init(r, meanings[i].cause, host, "qrsh said: %s", buf_str(&complaints));
        r->task = meanings[i].task;
        if (r->cause == CAUSE_AUTH_FAILED)
            r->step_code = STEP_SECURE_EXECD;
        *may_pass = meanings[i].may_pass;
    }
    buf_free(&complaints);
    return found;
}
