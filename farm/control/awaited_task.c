#include "farm/control/awaited_task.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/control/journal_tail.h"
#include "farm/control/task_batch.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"

static const char *const streams[] = {"stdout", "stderr"};

static json_t *as_pattern(const char *path, struct error *err)
{
    struct buf escaped = {0};

    for (const char *p = path; *p; p++)
        buf_printf(&escaped, "%s%c", *p == '%' ? "%" : "", *p);

    json_t *pattern = task_batch_text(buf_str(&escaped), err);
    buf_free(&escaped);
    return pattern;
}

int awaited_task_prepare(struct awaited_task *t, const char *journal, json_t *task,
                         struct error *err)
{
    char *real = realpath(journal, NULL);
    char host[256] = "";
    int result = 0;

    *t = (struct awaited_task){.journal = journal};
    if (!real)
        return error_sys(err, errno, "%s", journal);
    gethostname(host, sizeof host - 1);

    char *unique = xasprintf("%s %d %" PRIu64, host, (int)getpid(), clock_calendar_ms());
    for (size_t i = 0; i < COUNT_OF(streams) && result == 0; i++) {
        if (json_object_get(task, streams[i]))
            continue;
        t->files[i] = xasprintf("%s.%016" PRIx64 ".%s", real, text_hash(unique), streams[i]);
        result = json_object_set_new(task, streams[i], as_pattern(t->files[i], err));
    }
    free(unique);
    free(real);
    return result;
}

static json_t *request_about(const char *verb, uint64_t id)
{
    char word[24];

    snprintf(word, sizeof word, "%" PRIu64, id);
    return xcheck(json_pack("{s:s, s:[s]}", "verb", verb, "tasks", word));
}

static int cancel(struct control_call *call, uint64_t id, struct error *err)
{
    json_t *request = request_about("cancel", id);
    json_t *reply = control_call_change(call, request, err);
    int result = reply ? 0 : error_prefix(err, "cancel task %" PRIu64, id);

    json_decref(reply);
    json_decref(request);
    return result;
}

/* Only a task that has succeeded is known to have made its files. */
static int pass_on_output(const struct awaited_task *t, bool is_certain, struct error *err)
{
    for (int i = 0; i < (int)COUNT_OF(streams); i++) {
        int fd = t->files[i] ? open(t->files[i], O_RDONLY | O_CLOEXEC) : -1;

        if (fd < 0 && t->files[i] && (is_certain || errno != ENOENT))
            return error_sys(err, errno,
                             "the task's host must share the journal's directory; read %s",
                             t->files[i]);

        bool failed = fd >= 0 && io_copy(fd, STDOUT_FILENO + i, UINT64_MAX) < 0;
        int errnum = errno;

        io_close(&fd);
        if (failed)
            return error_sys(err, errnum, "pass on the task's %s", streams[i]);
    }
    return 0;
}

static bool is_last_attempt_of(const json_t *record, const void *id)
{
    return json_get_count(record, "id") == *(const uint64_t *)id &&
           !strcmp(json_get_text(record, "event"), "task") && !json_object_get(record, "again");
}

/* A plain exit needs no words, as in a shell. */
static int explain_failure(const struct awaited_task *t, uint64_t id, const char *state,
                           struct error *err)
{
    char mark[32];
    int fd = open(t->journal, O_RDONLY | O_CLOEXEC);

    snprintf(mark, sizeof mark, "\"id\":%" PRIu64 ",", id);

    json_t *record = journal_tail_find(fd, (const char *[]){mark, NULL}, is_last_attempt_of, &id);
    uint64_t status = json_get_count(record, "status");
    const char *cause = json_get_text(record, "cause");

    if (strcmp(state, "failed") != 0 || !status || status > UINT8_MAX) {
        status = 0;
        error_set(err, "task %" PRIu64 " has not succeeded: its state is %s", id, state);
    } else if (*cause || json_get_count(record, "signal") || status == EXIT_QTETHER) {
        error_set(err, "%s%s%s", json_get_text(record, "failure"), *cause ? "; " : "", cause);
        text_make_printable(err->text, strlen(err->text));
        error_print(err);
    }
    json_decref(record);
    io_close(&fd);
    return status ? (int)status : -1;
}

int awaited_task_follow(struct awaited_task *t, struct control_call *call, uint64_t id,
                        struct error *err)
{
    json_t *request = request_about("wait", id);
    json_t *reply = control_call_look(call, request, err);
    int sig = reply ? 0 : control_call_take_signal(call);

    if (sig && cancel(call, id, err) == 0) /* once it has ended, it writes no more files */
        reply = control_call_look(call, request, err);

    const char *state = json_get_text(json_array_get(json_object_get(reply, "tasks"), 0), "state");
    bool succeeded = !strcmp(state, listed_state_name(OUTCOME_SUCCEEDED));
    int status = !reply || pass_on_output(t, succeeded, err) < 0 ? -1
                 : sig                                           ? EXIT_SIGNAL_BASE + sig
                 : succeeded                                     ? 0
                             : explain_failure(t, id, state, err);

    json_decref(reply);
    json_decref(request);
    return status;
}

void awaited_task_free(struct awaited_task *t)
{
    for (size_t i = 0; i < COUNT_OF(t->files); i++) {
        if (t->files[i])
            unlink(t->files[i]);
        free(t->files[i]);
    }
}
