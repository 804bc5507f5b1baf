#include "diagnose/log_finder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diagnose/job_verdict.h"
#include "diagnose/journal_report.h"
#include "diagnose/syslog_envelope.h"
#include "lib/job/eventlog.h"
#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/scheduler.h"

enum {
    LOG_SIZE_MAX = 256 << 20,
    PIECE = 1 << 16
};

struct log_finder {
    struct found_logs *found;
    struct syslog_reader *syslog;
    json_t *seen; /* files, so that one named twice counts once */
    bool failed;
};

static void fail(struct log_finder *r, struct error *err)
{
    error_print(err);
    r->failed = true;
}

static void tell_notes(struct log_finder *r, const char *path, const struct log_notes *notes)
{
    struct error err;

    if (notes->version > EVENTLOG_VERSION) {
        error_set(&err, "%s: written in format %" PRIu64 "; only what format %d has is read", path,
                  notes->version, EVENTLOG_VERSION);
        error_print(&err);
    }
    if (notes->torn) {
        error_set(&err, "%s: the last line stops short, and is left out", path);
        error_print(&err);
    }
    if (!notes->events && notes->bad_lines) {
        error_set(&err, "%s: not an event log: line %zu is not an event in JSON, nor is any other",
                  path, notes->first_bad_line);
        fail(r, &err);
    } else if (notes->bad_lines) {
        error_set(&err, "%s:%zu: not an event; lines left out: %zu", path, notes->first_bad_line,
                  notes->bad_lines);
        error_print(&err);
    } else if (!notes->events) {
        error_set(&err, "%s: holds no events", path);
        error_print(&err);
    }
}

static bool seen_before(struct log_finder *r, const struct stat *st)
{
    char key[48];

    snprintf(key, sizeof key, "%ju:%ju", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
    bool seen = json_object_get(r->seen, key);

    json_object_set_new(r->seen, key, json_true());
    return seen;
}

static bool is_named_as_log(const char *name)
{
    return text_ends_with(name, LOG_SUFFIX) || text_ends_with(name, RECORD_SUFFIX);
}

/* TEXT has its start. Returns -1 with errno if the rest cannot be read. */
static int read_events(struct log_finder *r, const char *path, int fd, uid_t owner,
                       struct buf *text)
{
    struct eventlog_history *h = &r->found->history;
    size_t first = h->count;
    struct log_notes notes;
    ssize_t n;

    while ((n = io_read_some(fd, text, PIECE)) > 0 && text->len <= LOG_SIZE_MAX)
        continue;
    if (n) {
        errno = n > 0 ? EFBIG : errno;
        return -1;
    }
    eventlog_history_add(h, path, text->data, text->len, &notes);
    tell_notes(r, path, &notes);
    for (size_t i = h->count; i-- > first;) {
        h->jobs[i].owner = owner;
        if (h->jobs[i].events[h->jobs[i].count - 1].ms < r->found->since_ms)
            eventlog_history_remove(h, i);
    }
    return 0;
}

static uint64_t lines_understood(const struct syslog_counts *c)
{
    return c->used + c->early + c->foreign;
}

static int read_syslog(struct log_finder *r, const char *path, int fd, struct buf *text)
{
    struct syslog_counts before = *syslog_reader_counts(r->syslog);
    const struct syslog_counts *after = syslog_reader_counts(r->syslog);
    struct error err;
    ssize_t n;

    do
        syslog_reader_take(r->syslog, text, false);
    while ((n = io_read_some(fd, text, PIECE)) > 0);

    int errnum = errno;
    syslog_reader_take(r->syslog, text, true);
    if (lines_understood(after) > lines_understood(&before) || after->damaged == before.damaged) {
        r->found->has_syslog = true;
    } else {
        error_set(&err,
                  "%s: not an event log, a farm's journal, or lines from syslog or from "
                  "journalctl -o json",
                  path);
        fail(r, &err);
    }
    errno = errnum;
    return n < 0 ? -1 : 0;
}

/* How the file must be turned into text first, or NULL. */
static const char *packing_of(const struct buf *start)
{
    static const struct {
        const char *magic, *advice;
    } known[] = {
        {"\x1f\x8b", "compressed; use zcat FILE | qtether why -"},
        {"\xfd"
         "7zXZ",
         "compressed; use xzcat FILE | qtether why -"},
        {"\x28\xb5\x2f\xfd", "compressed; use zstdcat FILE | qtether why -"},
        {"BZh", "compressed; use bzcat FILE | qtether why -"},
        {"LPKSHHRH", "journald's own; use journalctl --file FILE -o json | qtether why -"},
        {"\xff\xfe", "in UTF-16; convert it with iconv -f UTF-16 -t UTF-8"},
        {"\xfe\xff", "in UTF-16; convert it with iconv -f UTF-16 -t UTF-8"},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (start->len >= strlen(known[i].magic) &&
            !memcmp(start->data, known[i].magic, strlen(known[i].magic)))
            return known[i].advice;
    return NULL;
}

/* Any user can put such text into a message, but not at the start of a file. */
static bool begins_with_event(const struct buf *start)
{
    size_t at = 0;

    while (at < start->len && ((unsigned char)start->data[at] <= ' ' || start->data[at] & 0x80))
        at++;

    const char *end = memchr(start->data + at, '\n', start->len - at);
    size_t len = end ? (size_t)(end - start->data) - at : start->len - at;
    return len && start->data[at] == '{' && memmem(start->data + at, len, "\"version\"", 9);
}

static void read_open_file(struct log_finder *r, const char *path, int fd, const struct stat *st)
{
    struct buf text = {0};
    struct error err;
    ssize_t n;

    while ((n = io_read_some(fd, &text, PIECE)) > 0 && text.len < PIECE)
        continue;
    if (packing_of(&text)) {
        error_set(&err, "%s: the file is %s", path, packing_of(&text));
        fail(r, &err);
    } else if (n < 0 || (is_named_as_log(path) || begins_with_event(&text)
                             ? read_events(r, path, fd, st->st_uid, &text)
                             : read_syslog(r, path, fd, &text)) < 0) {
        error_sys(&err, errno, "read %s", path);
        fail(r, &err);
    }
    buf_free(&text);
}

static void read_file(struct log_finder *r, const char *path, const struct stat *st)
{
    struct error err;

    if (seen_before(r, st))
        return;

    int fd = io_open_to_read(path, &err);
    if (fd < 0)
        fail(r, &err);
    else
        read_open_file(r, path, fd, st);
    io_close(&fd);
}

/* Reads the logs of JOB, or those of all jobs that had trouble, and returns how many there were. */
static size_t read_directory(struct log_finder *r, const char *directory, const char *job)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, versionsort);
    size_t found = 0;
    struct error err;

    if (count < 0 && errno != ENOENT) {
        error_sys(&err, errno, "list %s", directory);
        fail(r, &err);
    }
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = xasprintf("%s/%s", directory, name);
        struct stat st;

        /* In a directory that users share, anybody can leave a pipe or a link. */
        if ((job ? is_named_as_log(name) && statedir_name_is_of(name, job)
                 : text_ends_with(name, LOG_SUFFIX)) &&
            lstat(path, &st) == 0 && S_ISREG(st.st_mode)) {
            read_file(r, path, &st);
            found++;
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    return found;
}

static void read_named(struct log_finder *r, const char *name)
{
    bool is_path = strchr(name, '/') || is_named_as_log(name);
    struct found_logs *f = r->found;
    size_t before = f->history.count;
    struct error err;
    struct stat st;

    if (!is_path && *name && read_directory(r, f->directory, name)) {
        if (f->history.count == before + 1)
            strv_add(&f->jobs, f->history.jobs[before].job);
    } else if (stat(name, &st) == 0 && S_ISDIR(st.st_mode)) {
        read_directory(r, name, NULL);
    } else if (stat(name, &st) == 0) {
        read_file(r, name, &st);
    } else if (!is_path) {
        strv_add(&f->jobs, name);
    } else {
        error_sys(&err, errno, "read %s", name);
        fail(r, &err);
    }
}

static char *own_directory(void)
{
    struct settings settings;
    struct error err;

    if (settings_load(&settings, scheduler_pe(), &err) < 0) {
        error_prefix(&err, "looking in the default place");
        error_print(&err);
        settings_defaults(&settings);
    }
    return statedir_logs(&settings);
}

static void rate_run(void *rates, const struct job_report *log, const struct job_digest *run)
{
    rates_add_digest(rates, run, log->owner, log->owner == geteuid());
}

bool log_finder_read(char *const *names, struct found_logs *found)
{
    struct log_finder r = {.found = found, .seen = xcheck(json_object())};
    struct job_digest last;
    struct error err;

    found->farms = xcheck(json_array());
    found->rates = rates_create();
    found->directory = own_directory();
    r.syslog = syslog_reader_create(found->rates, found->since_ms);
    if (!*names)
        read_directory(&r, found->directory, NULL);
    for (; *names; names++) {
        if (!journal_report_is_journal(*names))
            read_named(&r, strcmp(*names, "-") ? *names : "/dev/stdin");
        else if (journal_report_read(*names, found->farms, &err) < 0)
            fail(&r, &err);
    }
    found->lines = *syslog_reader_counts(r.syslog);
    syslog_reader_finish(r.syslog);
    for (size_t i = 0; i < found->history.count; i++) {
        job_verdict_digest(&found->history.jobs[i], &last, rate_run, found->rates);
        job_digest_free(&last);
    }
    json_decref(r.seen);
    return !r.failed;
}

bool log_finder_is_input(const char *path)
{
    struct buf start = {0};
    struct buf scratch = {0};
    struct envelope envelope;
    struct error ignored;
    struct stat st;
    int fd = stat(path, &st) == 0 && S_ISREG(st.st_mode) ? io_open_to_read(path, &ignored) : -1;
    char *line = fd >= 0 && io_read_some(fd, &start, PIECE) > 0 ? text_take_line(&start) : NULL;
    bool is_syslog = line && envelope_open(line, 0, &scratch, &envelope) != ENVELOPE_DAMAGED;

    io_close(&fd);
    buf_free(&scratch);
    buf_free(&start);
    return is_syslog || is_named_as_log(path) || journal_report_is_journal(path);
}

const struct job_report *found_logs_find(const struct found_logs *found, const char *id)
{
    for (size_t i = 0; i < found->history.count; i++)
        if (!strcmp(found->history.jobs[i].job, id))
            return &found->history.jobs[i];
    return NULL;
}

void found_logs_free(struct found_logs *found)
{
    eventlog_history_free(&found->history);
    json_decref(found->farms);
    strv_free(&found->jobs);
    free(found->directory);
    rates_destroy(found->rates);
}
