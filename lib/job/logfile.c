#include "lib/job/logfile.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/statedir.h"
#include "lib/util/io.h"

enum {
    LOGS_MAX_BYTES = 256 << 20,
    RECORDS_MAX_BYTES = 64 << 20
};

struct logfile {
    char *directory;
    char *job_id;
    struct statedir_bound bound;
    bool opened, adopted, has_earlier_run;
    char *_Atomic short_record;
};

static bool is_own(int fd, struct stat *st)
{
    /* The directory may be one that all users share. */
    return fstat(fd, st) == 0 && S_ISREG(st->st_mode) && st->st_uid == geteuid() &&
           st->st_nlink == 1;
}

static char *path_of(const struct logfile *file, const char *suffix)
{
    return xasprintf("%s/%s%s", file->directory, file->job_id, suffix);
}

static int open_own(const struct logfile *file, const char *suffix, int flags, struct stat *st)
{
    char *path = path_of(file, suffix);
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

    if (fd >= 0 && !is_own(fd, st))
        io_close(&fd);
    free(path);
    return fd;
}

static void remove_file(const struct logfile *file, const char *suffix)
{
    char *path = path_of(file, suffix);

    unlink(path);
    free(path);
}

/* Opened for each batch: NFS shows other hosts what was written once the file is closed. */
static void write_lines(void *arg, struct buf *text)
{
    struct logfile *file = arg;
    struct error err;
    struct stat st;
    char last = '\n';

    if (!file->opened && statedir_make(file->directory, &err) < 0)
        return;

    int fd = open_own(file, LOG_SUFFIX, O_RDWR | O_CREAT | O_APPEND, &st);
    if (fd < 0)
        return;
    if (st.st_size && pread(fd, &last, 1, st.st_size - 1) == 1 && last != '\n')
        io_write_all(fd, "\n", 1);
    io_write_all(fd, text->data, text->len);
    close(fd);
    if (file->opened)
        return;
    file->opened = true;
    file->has_earlier_run = st.st_size && !file->adopted;
    remove_file(file, RECORD_SUFFIX); /* of an earlier run, which this one outdates */
    statedir_prune(file->directory, LOG_SUFFIX, &file->bound);
}

static void shorten(struct logfile *file, const char *lines)
{
    struct stat st;
    int fd = *lines ? open_own(file, RECORD_SUFFIX, O_WRONLY | O_CREAT | O_EXCL, &st) : -1;

    if (fd >= 0) {
        io_write_all(fd, lines, strlen(lines));
        close(fd);
    }
    remove_file(file, LOG_SUFFIX);
    file->bound.bytes = RECORDS_MAX_BYTES;
    statedir_prune(file->directory, RECORD_SUFFIX, &file->bound);
}

static void finish(void *arg)
{
    struct logfile *file = arg;
    char *lines = file->short_record;

    if (file->opened && lines && !file->has_earlier_run)
        shorten(file, lines);
    free(lines);
    free(file->directory);
    free(file->job_id);
    free(file);
}

const struct io_thread_ops logfile_ops = {write_lines, finish};

struct logfile *logfile_create(const char *job_id, const struct settings *s)
{
    struct logfile *file = xcalloc(1, sizeof *file);

    file->directory = statedir_logs(s);
    file->job_id = xstrdup(job_id);
    file->bound = (struct statedir_bound){s->log_keep_days, s->log_keep_count, LOGS_MAX_BYTES};
    return file;
}

void logfile_shorten(struct logfile *file, char *lines)
{
    file->short_record = lines;
}

void logfile_adopt(struct logfile *file)
{
    file->adopted = true;
}

void logfile_read(const char *job_id, const struct settings *s, size_t last_bytes, struct buf *text)
{
    struct logfile *file = logfile_create(job_id, s);
    struct stat st;
    int fd = open_own(file, LOG_SUFFIX, O_RDONLY, &st);

    if (fd >= 0)
        io_read_tail(fd, last_bytes, text);
    io_close(&fd);
    finish(file);
}
