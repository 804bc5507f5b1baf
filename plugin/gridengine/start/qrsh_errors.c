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
    {"didn't accept task", CAUSE_TASK_REFUSED, TASK_UNKNOWN, true},
    {"executing task of job", CAUSE_UNKNOWN, TASK_UNKNOWN, true},
    {"commlib error", CAUSE_UNKNOWN, TASK_UNKNOWN, true},
};

/* qtether-rsh-command knows the cause. Its report is "qtether: HOST: CODE: what", and then a step.
 */
static bool quote_our_command(const char *output, const char *host, struct report *r)
{
    const char *step = strstr(output, "\n  step: ");
    const char *line = step ? memrchr(output, '\n', (size_t)(step - output)) : NULL;
    char code[32];
    int start = 0;

    line = line ? line + 1 : output;
    if (!step || sscanf(line, "qtether: %*[^:\n]: %31[a-z-]:%n", code, &start) != 1 || !start ||
        line[start++] != ' ')
        return false;
    report_init(r, cause_from_name(code), host, "%.*s", (int)strcspn(line + start, "\n"),
                line + start);
    r->task = strstr(step, "task:   not started") ? TASK_NOT_STARTED : TASK_UNKNOWN;
    return true;
}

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
    bool found = quote_our_command(output, host, r);

    *may_pass = !found || cause_worth_retry(r->cause);
    collect_complaints(output, &complaints);
    for (size_t i = 0; !found && i < COUNT_OF(meanings); i++) {
        if (!(found = strstr(buf_str(&complaints), meanings[i].words)))
            continue;
        report_init(r, meanings[i].cause, host, "qrsh said: %s", buf_str(&complaints));
        r->task = meanings[i].task;
        *may_pass = meanings[i].may_pass;
    }
    buf_free(&complaints);
    return found;
}
