#include "lib/job/eventlog.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "lib/job/report_json.h"
#include "lib/job/statedir.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/io_thread.h"
#include "lib/util/text.h"

/* Past a limit events are dropped, and counted. Failures may use twice as much, so that a flood of
 * retries cannot push them out. */
enum {
    QUEUE_MAX = 1 << 20,
    FILE_MAX = 16 << 20,
    CLOSE_WAIT_MS = 1000
};

/* Belongs to the writer's thread. */
struct logfile {
    char *directory;
    char *path;
    unsigned keep_days;
    unsigned keep_count;
    bool opened;
    atomic_bool keep;
};

struct eventlog {
    char *scheduler;
    char *job_id;
    struct logfile *file;
    struct io_thread *to_file;
    struct io_thread *to_syslog; /* apart, so that a hung home directory does not silence it */
    size_t posted;
    uint64_t dropped;
};

/* The directory may be one that all users share, so the file must be plain and ours. */
static int open_own(const char *path, struct stat *st)
{
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

    if (fd >= 0 &&
        (fstat(fd, st) < 0 || !S_ISREG(st->st_mode) || st->st_uid != geteuid() || st->st_nlink > 1))
        io_close(&fd);
    return fd;
}

/* Opened for each batch: NFS shows other hosts what was written once the file is closed. */
static void write_lines(void *arg, struct buf *text)
{
    struct logfile *file = arg;
    struct error err;
    struct stat st;
    char last = '\n';

    int fd = statedir_make(file->directory, &err) == 0 ? open_own(file->path, &st) : -1;

    if (fd < 0)
        return;
    if (st.st_size && pread(fd, &last, 1, st.st_size - 1) == 1 && last != '\n')
        io_write_all(fd, "\n", 1);
    io_write_all(fd, text->data, text->len);
    close(fd);
    if (file->opened)
        return;
    file->opened = true;
    if (st.st_size) /* an earlier run of this job had trouble */
        file->keep = true;
    statedir_prune(file->directory, LOG_SUFFIX, file->keep_days, file->keep_count);
}

static void finish_file(void *arg)
{
    struct logfile *file = arg;

    if (file->opened && !file->keep)
        unlink(file->path);
    free(file->directory);
    free(file->path);
    free(file);
}

static void write_syslog(void *arg, struct buf *text)
{
    (void)arg;
    openlog("qtether", LOG_PID, LOG_USER);
    for (const char *line = text_take_line(text); line; line = text_take_line(text))
        syslog(LOG_WARNING, "%s", line);
    closelog();
}

static const struct io_thread_ops file_ops = {write_lines, finish_file};
static const struct io_thread_ops syslog_ops = {write_syslog, NULL};

struct eventlog *eventlog_open(const char *scheduler, const char *job_id, const struct settings *s)
{
    struct eventlog *log = xcalloc(1, sizeof *log);
    struct logfile *file = xcalloc(1, sizeof *file);

    file->directory = statedir_logs(s);
    file->path = xasprintf("%s/%s" LOG_SUFFIX, file->directory, job_id);
    file->keep_days = s->log_keep_days;
    file->keep_count = s->log_keep_count;
    log->scheduler = xstrdup(scheduler);
    log->job_id = xstrdup(job_id);
    log->file = file;
    log->to_file = io_thread_start(&file_ops, file);
    return log;
}

static json_t *new_event(const struct eventlog *log, const char *name)
{
    json_t *event = xcheck(json_object());
    struct timespec now;
    struct tm utc;
    char time[40];

    clock_gettime(CLOCK_REALTIME, &now);
    size_t len = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &utc));

    snprintf(time + len, sizeof time - len, ".%03ldZ", now.tv_nsec / 1000000);
    json_put_count(event, "version", EVENTLOG_VERSION);
    json_put_text(event, "time", time);
    json_put_text(event, "scheduler", log->scheduler);
    json_put_text(event, "job", log->job_id);
    json_put_text(event, "event", name);
    return event;
}

/* Takes EVENT. */
static void post(struct eventlog *log, json_t *event, bool vital)
{
    size_t share = vital ? 2 : 1;

    if (log->dropped)
        json_put_count(event, "dropped_before", log->dropped);
    char *json = xcheck(json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII));
    char *line = xasprintf("%s\n", json);

    if (log->posted < share * FILE_MAX && io_thread_send(log->to_file, line, share * QUEUE_MAX)) {
        log->posted += strlen(line);
        log->dropped = 0;
    } else {
        log->dropped++;
    }
    free(line);
    free(json);
    json_decref(event);
}

void eventlog_step(struct eventlog *log, const char *event, const char *host, const char *from)
{
    json_t *step = new_event(log, event);

    json_put_text(step, "host", host);
    json_put_text(step, "from", from);
    post(log, step, !strcmp(event, "job-end"));
}

/* A host's name may be a user's mistake, and must not be able to pose as another field. */
static void add_word(struct buf *line, const char *key, const char *value)
{
    buf_printf(line, "%s=", key);
    for (const char *p = *value ? value : "-"; *p; p++)
        buf_add(line, *p == ' ' || *p == '=' ? "?" : p, 1);
    buf_add(line, " ", 1);
}

static void tell_syslog(struct eventlog *log, const char *event, const struct report *r)
{
    struct buf line = {0};

    add_word(&line, "host", r->host);
    add_word(&line, "code", cause_name(r->cause));
    add_word(&line, "event", event);
    add_word(&line, "from", r->from);
    add_word(&line, "job", log->job_id);
    buf_printf(&line, "uid=%u %s", (unsigned)geteuid(), r->observed);
    text_make_printable(line.data, line.len);
    buf_add(&line, "\n", 1);
    if (!log->to_syslog)
        log->to_syslog = io_thread_start(&syslog_ops, NULL);
    io_thread_send(log->to_syslog, buf_str(&line), QUEUE_MAX);
    buf_free(&line);
}

void eventlog_trouble(struct eventlog *log, const char *event, const struct report *r)
{
    json_t *trouble = new_event(log, event);
    bool failure = strcmp(event, "retry") != 0 && strcmp(event, "link-down") != 0;

    log->file->keep = true;
    json_put_report(trouble, r);
    post(log, trouble, failure);
    if (failure)
        tell_syslog(log, event, r);
}

void eventlog_close(struct eventlog *log)
{
    uint64_t deadline = clock_ms() + CLOSE_WAIT_MS;

    if (!log)
        return;
    if (!log->to_file)
        finish_file(log->file);
    io_thread_finish(log->to_file, deadline);
    io_thread_finish(log->to_syslog, deadline);
    free(log->scheduler);
    free(log->job_id);
    free(log);
}
