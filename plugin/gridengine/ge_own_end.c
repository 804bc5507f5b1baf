#include "plugin/gridengine/ge_own_end.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_messages.h"
#include "plugin/gridengine/ge_queued_job.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/gevalue.h"

enum {
    USAGE_WAIT_MS = 1000,
    START_SLACK_S = 10, /* between the start of the clock and that of the script */
    RECENT_BYTES = 256 << 10
};

/* The shepherd writes "usage" once it has reaped the script and killed what that has left. */
static void read_status(bool script_is_over, struct job_end *e)
{
    uint64_t give_up = clock_ms() + (script_is_over && gespool_has("job_pid") ? USAGE_WAIT_MS : 0);
    struct strv usage = {0};
    uint64_t status;

    while (!(gespool_read("usage", &usage) && strv_get(usage.v, "start_time")) &&
           clock_ms() < give_up) {
        strv_free(&usage);
        usleep(1000);
    }
    if (text_uint(strv_get(usage.v, "exit_status") ?: "", UINT16_MAX, &status)) {
        e->kind = strcmp(strv_get(usage.v, "signal") ?: "0", "0") ? END_KILLED : END_EXITED;
        e->has_status = true;
        e->status = (int)status;
    }
    strv_free(&usage);
}

/* Another HOST's log is beside ours where the spool directories are shared. */
static bool read_execd(const char *host, const struct ge_log_search *search, struct job_end *e)
{
    char *name = host ? xasprintf("../../../%.*s", (int)hostname_short_length(host), host) : NULL;
    char *directory = gespool_path(name ? name : "../..");
    struct error ignored;
    bool read = ge_messages_read(directory, search, e, &ignored) == 0;

    free(directory);
    free(name);
    return read;
}

/* The shepherd has every limit but those on time. */
static char *value_of(const char *limit, const char *job, uint64_t deadline)
{
    char *value = gespool_setting(limit);
    char *queue = gespool_setting("queue");
    char *host = gespool_setting("host");
    struct strv options = {0};
    struct buf xml = {0};
    struct error ignored;

    if (!value && queue && host && ge_queued_job_ask(job, deadline, &xml, &ignored) == 1) {
        char *instance = xasprintf("%s@%s", queue, host);

        ge_queued_job_restate(buf_str(&xml), &options);
        value = ge_limit_of(limit, options.v, instance, deadline);
        free(instance);
    }
    strv_free(&options);
    buf_free(&xml);
    free(host);
    free(queue);
    return value;
}

static bool has_run_for(const char *limit)
{
    char *path = gespool_path("job_pid");
    struct stat st;
    double seconds;
    bool known = stat(path, &st) == 0;

    free(path);
    return limit && gevalue_number(limit, &seconds) &&
           (!known || difftime(time(NULL), st.st_mtime) >= seconds - START_SLACK_S);
}

/* Son of Grid Engine kills at s_rt, and logs that as the hard limit. */
static void add_value(const struct end_question *q, struct job_end *e)
{
    char *value = value_of(e->limit, q->job.id, q->deadline);
    char *soft = !strcmp(e->limit, "h_rt") && !has_run_for(value)
                     ? value_of("s_rt", q->job.id, q->deadline)
                     : NULL;

    if (soft)
        ge_end_at_limit(e, "s_rt");
    REPORT_SET(e->limit_value, "%s", soft ? soft : value ? value : "");
    free(soft);
    free(value);
}

static void read_end(const struct end_question *q, struct job_end *e)
{
    const struct ge_log_search search = {q->job.id, RECENT_BYTES, q->began_ms};
    struct error ignored;

    read_status(q->script_is_over, e);
    if (!e->status)
        return;

    bool by_execd = gespool_was_sent_kill();
    struct job_end unexplained = *e;
    bool limits_known = read_execd(NULL, &search, e);

    if (*q->lost_host && e->kind != END_AT_LIMIT)
        read_execd(q->lost_host, &search, e);
    if (*e->limit == 's' && !ge_died_of_warning(&search, &unexplained))
        *e = unexplained;
    if (by_execd && e->kind != END_AT_LIMIT)
        ge_messages_read_qmaster(&search, e, &ignored);
    if (by_execd && limits_known && e->kind < END_DELETED && !*e->words)
        e->kind = END_DELETED;
    if (e->kind == END_AT_LIMIT)
        add_value(q, e);
}

/* Unless the job named its files, a PE's procedures have NAME.peJOB where it has NAME.eJOB. */
static char *find_stderr(const struct job *job)
{
    const char *own = getenv("SGE_STDERR_PATH");
    char *mark = xasprintf("%s.p", getenv("JOB_NAME") ?: "");
    char *path = own ? xstrdup(own) : NULL;
    char *name = path ? basename(path) : NULL;

    if (name && text_starts_with(name, mark) && name[strlen(mark)] &&
        !strcmp(name + strlen(mark) + 1, job->id))
        memmove(name + strlen(mark) - 1, name + strlen(mark), strlen(name + strlen(mark)) + 1);
    free(mark);
    return path;
}

const struct end_reader ge_end_reader = {read_end, find_stderr};
