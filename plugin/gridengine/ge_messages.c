#include "plugin/gridengine/ge_messages.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/job/report.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gecell.h"

enum {
    CLOCK_SLACK_S = 2
};

void ge_end_at_limit(struct job_end *e, const char *name)
{
    const char *what = name + strcspn(name, "_");

    e->kind = END_AT_LIMIT;
    e->limited = !strcmp(what, "_rt")                              ? LIMITED_TIME
                 : !strcmp(what, "_cpu")                           ? LIMITED_CPU
                 : !strcmp(what, "_vmem") || !strcmp(what, "_rss") ? LIMITED_MEMORY
                                                                   : LIMITED_OTHER;
    REPORT_SET(e->limit, "%s", name);
}

/* The text after START and JOB in MESSAGE, or NULL. A job that is no array may be "42.1" there. */
static const char *about(const char *message, const char *start, const char *job)
{
    if (!text_starts_with(message, start) || !text_starts_with(message + strlen(start), job))
        return NULL;
    message += strlen(start) + strlen(job);
    message += !strchr(job, '.') && text_starts_with(message, ".1 ") ? strlen(".1") : 0;
    return *message == ' ' ? message + 1 : NULL;
}

/* A soft limit is only a warning, so a hard one goes before it. */
static void take_excess(const char *text, const char *host, struct job_end *e)
{
    struct job_end found = {0};
    const char *figures = strchr(text, '(');
    char name[32];

    if (text_starts_with(text, "exceeded hard wallclock time")) {
        ge_end_at_limit(&found, "h_rt");
    } else if (text_starts_with(text, "exceeded soft wallclock time")) {
        ge_end_at_limit(&found, "s_rt");
    } else if (figures && sscanf(text, "exceeds job %*s limit \"%31[a-z_]\"", name) == 1) {
        ge_end_at_limit(&found, name);
        REPORT_SET(found.host, "%s", host);
    }
    if (found.limited == LIMITED_MEMORY && strchr(figures, ':')) {
        found.peak_bytes = strtoull(figures + 1, NULL, 10);
        found.allowed_bytes = strtoull(strchr(figures, ':') + 1, NULL, 10);
    }
    if (found.kind && (e->kind != END_AT_LIMIT || (*e->limit == 's' && *found.limit == 'h'))) {
        found.has_status = e->has_status;
        found.status = e->status;
        *e = found;
    }
}

static bool deletes(const char *text, const char *job)
{
    static const char *const ways[] = {
        " has registered the job ",     " has deleted job ",
        " has deleted job-array task ", " has registered the job-array task ",
        " forced the deletion of job ", " forced the deletion of job-array task "};
    char *line = xasprintf("%s ", text);
    bool found = false;

    for (size_t i = 0; i < COUNT_OF(ways); i++)
        found |= about(line, ways[i], job) != NULL;
    free(line);
    return found;
}

/* A line is TIME|THREAD|HOST|LEVEL|MESSAGE, in later releases with a number before HOST. */
void ge_messages_take(char *line, const char *job, struct job_end *e)
{
    const char *host = "";
    const char *field;
    const char *text;

    while ((field = strsep(&line, "|")) && line &&
           !(*field && strchr("CEWIN", *field) && !field[1]))
        host = field;
    if (!line)
        return;
    line += text_starts_with(line, "warning: ") ? strlen("warning: ") : 0;
    if ((text = about(line, "job ", job))) {
        take_excess(text, host, e);
    } else if (e->kind >= END_DELETED) {
        return;
    } else if ((text = about(line, "tightly integrated parallel task ", job))) {
        e->kind = END_KILLED;
        REPORT_SET(e->words, "Grid Engine ended it because its %.*s died",
                   (int)((strstr(text, " failed") ?: text) - text), text);
    } else if (deletes(line + strcspn(line, " "), job)) {
        e->kind = END_DELETED;
        REPORT_SET(e->by, "%.*s", (int)strcspn(line, " "), line);
    }
}

/* As if the daemon's time zone were UTC. Returns 0 for a line without a time. */
static time_t time_of(const char *line)
{
    struct tm tm = {0};

    return strptime(line, "%m/%d/%Y %T", &tm) || strptime(line, "%Y-%m-%d %T", &tm) ? timegm(&tm)
                                                                                    : 0;
}

/* The caller's TZ need not be the daemon's, so times are reckoned back from the last line's, which
 * is that of the file. */
static time_t earliest_wanted(const struct ge_log_search *s, struct buf *text, time_t written_at)
{
    const char *end = text->len ? memrchr(buf_str(text), '\n', text->len - 1) : NULL;
    time_t last = time_of(end ? end + 1 : buf_str(text));

    return last ? last - (written_at - s->since_ms / 1000) - CLOCK_SLACK_S : 0;
}

int ge_messages_read(const char *directory, const struct ge_log_search *s, struct job_end *e,
                     struct error *err)
{
    char *path = xasprintf("%s/messages", directory);
    int fd = io_open_to_read(path, err);
    struct buf text = {0};
    struct stat st;

    free(path);
    if (fd < 0)
        return -1;
    io_read_tail(fd, s->bytes, &text);

    time_t earliest = fstat(fd, &st) == 0 ? earliest_wanted(s, &text, st.st_mtime) : 0;
    for (char *line; (line = text_take_line(&text));)
        if (strstr(line, s->job) && (time_of(line) ?: earliest) >= earliest)
            ge_messages_take(line, s->job, e);
    buf_free(&text);
    close(fd);
    return 0;
}

int ge_messages_read_qmaster(const struct ge_log_search *s, struct job_end *e, struct error *err)
{
    char *directory = gecell_bootstrap("qmaster_spool_dir");
    int result = ge_messages_read(directory, s, e, err);

    free(directory);
    return result;
}

bool ge_died_of_warning(const struct ge_log_search *s, const struct job_end *e)
{
    int sig = e->status - EXIT_SIGNAL_BASE;
    struct job_end logged = *e;
    struct error ignored;

    if (sig != SIGKILL)
        return sig == SIGUSR1 || sig == SIGXCPU;
    ge_messages_read_qmaster(s, &logged, &ignored);
    return logged.kind != END_DELETED;
}
