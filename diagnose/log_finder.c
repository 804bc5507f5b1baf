#include "diagnose/log_finder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "diagnose/journal_report.h"
#include "lib/job/eventlog.h"
#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "plugin/scheduler.h"

enum {
    LOG_SIZE_MAX = 256 << 20
};

struct log_finder {
    struct eventlog_history *history;
    char *directory;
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

static void read_log(struct log_finder *r, const char *path, const struct stat *st)
{
    struct buf text = {0};
    struct log_notes notes;
    struct error err;

    if (seen_before(r, st))
        return;
    if (io_read_file(path, LOG_SIZE_MAX, &text, &err) < 0) {
        fail(r, &err);
    } else {
        eventlog_history_add(r->history, path, text.data, text.len, &notes);
        tell_notes(r, path, &notes);
    }
    buf_free(&text);
}

static bool is_log_of(const char *name, const char *job)
{
    const char *dot = strrchr(name, '.');

    return dot && !strcmp(dot, LOG_SUFFIX) && (!job || statedir_name_is_of(name, job));
}

/* Reads the logs of JOB, or of all jobs, and returns how many there were. */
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
        char *path = xasprintf("%s/%s", directory, entries[i]->d_name);
        struct stat st;

        /* In a directory that users share, anybody can leave a pipe or a link. */
        if (is_log_of(entries[i]->d_name, job) && lstat(path, &st) == 0 && S_ISREG(st.st_mode)) {
            read_log(r, path, &st);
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
    bool is_path = strchr(name, '/') || is_log_of(name, NULL);
    struct error err;
    struct stat st;

    if (!is_path && *name && read_directory(r, r->directory, name))
        return;
    bool exists = stat(name, &st) == 0;

    if (!exists && is_path) {
        error_sys(&err, errno, "read %s", name);
        fail(r, &err);
    } else if (!exists) {
        error_set(&err,
                  "job %s has no log in %s. A job keeps one only if something failed or was "
                  "retried, and only if it could write there",
                  name, r->directory);
        fail(r, &err);
    } else if (S_ISDIR(st.st_mode)) {
        read_directory(r, name, NULL);
    } else {
        read_log(r, name, &st);
    }
}

static bool read_logs(char *const *names, struct eventlog_history *h)
{
    struct settings settings;
    struct error err;

    if (settings_load(&settings, scheduler_pe(), &err) < 0) {
        error_prefix(&err, "looking in the default place");
        error_print(&err);
        settings_defaults(&settings);
    }
    struct log_finder r = {h, statedir_logs(&settings), xcheck(json_object()), false};

    if (!*names)
        read_directory(&r, r.directory, NULL);
    for (; *names; names++)
        read_named(&r, *names);
    json_decref(r.seen);
    free(r.directory);
    return !r.failed;
}

bool log_finder_read(char *const *names, struct eventlog_history *h, json_t *farms)
{
    struct strv logs = {0};
    struct error err;
    bool well = true;

    for (char *const *name = names; *name; name++) {
        if (!journal_report_is_journal(*name)) {
            strv_add(&logs, *name);
        } else if (journal_report_read(*name, farms, &err) < 0) {
            error_print(&err);
            well = false;
        }
    }
    if (logs.count || !*names)
        well &= read_logs(logs.count ? logs.v : names, h);
    strv_free(&logs);
    return well;
}
