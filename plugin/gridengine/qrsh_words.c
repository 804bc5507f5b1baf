#include "plugin/gridengine/qrsh_words.h"

#include <string.h>

#include "lib/base/text.h"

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

/* The line of qtether-rsh-command, which knows the cause: "qtether: HOST: CODE: what". */
static bool quote_our_command(const char *output, const char *host, struct report *r)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        char start[300];

        snprintf(start, sizeof start, ": %s: ", cause_name(cause));

        const char *line = strstr(output, "qtether: ");
        const char *at = line ? strstr(line, start) : NULL;
        if (at && strstr(at, "rsh_daemon") && strstr(at, "  step:")) {
            at += strlen(start);
            report_init(r, cause, host, "%.*s", (int)strcspn(at, "\n"), at);
            r->task = strstr(at, "task:   not started") ? TASK_NOT_STARTED : TASK_UNKNOWN;
            return true;
        }
    }
    return false;
}

bool qrsh_words_explain(const char *output, const char *host, struct report *r, bool *may_pass)
{
    const char *complaint = strstr(output, "error: ");

    if (quote_our_command(output, host, r)) {
        *may_pass = true;
        return true;
    }
    for (size_t i = 0; complaint && i < COUNT_OF(meanings); i++) {
        if (!strstr(complaint, meanings[i].words))
            continue;
        report_init(r, meanings[i].cause, host, "qrsh said: %s", complaint);
        for (char *end; (end = strchr(r->observed, '\n'));)
            *end = end[1] ? ' ' : '\0';
        text_make_printable(r->observed, strlen(r->observed));
        r->task = meanings[i].task;
        *may_pass = meanings[i].may_pass;
        return true;
    }
    return false;
}
