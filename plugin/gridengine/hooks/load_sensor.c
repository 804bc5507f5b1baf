/* qtether-load-sensor: tells execd how many users lately failed to launch on this host.
 *
 * A failure is seen by the job's leader, on another host, so it comes here by way of syslog: the
 * sensor follows the file that sensor.file names. A line counts from when it is read, which spares
 * us syslog's many forms of date.
 *
 * It runs as Grid Engine's admin user or as root, in whatever environment execd was started. So it
 * reads no settings but the site's, and runs no program. */
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/job/faillog.h"
#include "lib/job/settings.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/hooks/failure_count.h"

enum {
    READ_MAX = 4 << 20
};

struct follower {
    bool started;
    ino_t inode;
    off_t offset; /* of the first line not yet read */
    struct failures failures;
};

/* What was there before the sensor started is of unknown age. A rotated file is new throughout. */
static void find_place(struct follower *f, const struct stat *file)
{
    if (!f->started)
        f->offset = file->st_size;
    else if (file->st_ino != f->inode || file->st_size < f->offset)
        f->offset = 0;
    f->offset = MAX(f->offset, file->st_size - READ_MAX);
    f->inode = file->st_ino;
}

/* A user with subordinate ids, as for rootless containers, can send under thousands of them. */
static bool is_of_no_account(const char *line)
{
    uint32_t uid;

    /* Most lines only tell of a job's end, and are not worth a question to the name service. */
    return faillog_message(line, &uid) && (!strstr(line, " code=") || !getpwuid(uid));
}

static void follow(struct follower *f, const char *path, const char *host)
{
    struct buf text = {0};
    struct stat file;
    struct error ignored; /* doctor tells of it */
    int fd = faillog_open(path, &file, &ignored);
    char before = '\n';

    if (fd >= 0) {
        find_place(f, &file);
        if ((!f->offset || pread(fd, &before, 1, f->offset - 1) == 1) &&
            lseek(fd, f->offset, SEEK_SET) >= 0 && file.st_size > f->offset)
            io_read_some(fd, &text, (size_t)(file.st_size - f->offset));
    }
    f->started = *path != '\0';

    size_t total = text.len;
    if (before != '\n') /* the middle of a line is its sender's own text */
        text_take_line(&text);
    for (const char *line; (line = text_take_line(&text));)
        if (!is_of_no_account(line))
            failures_note(&f->failures, line, host, clock_ms());
    f->offset += (off_t)(total - text.len);
    buf_free(&text);
    io_close(&fd);
}

int main(void)
{
    static struct follower follower;
    char own_name[HOST_NAME_MAX + 1] = "";
    char request[256];

    gethostname(own_name, sizeof own_name - 1);

    const char *host = getenv("HOST"); /* the name by which Grid Engine knows this host */
    if (!host || !*host)
        host = own_name;
    while (fgets(request, sizeof request, stdin) && !text_starts_with(request, "quit")) {
        struct settings settings;
        struct error ignored; /* the settings are usable even so */

        settings_load_site(&settings, &ignored);
        follow(&follower, settings.sensor_file, host);
        printf("begin\n%s:" GESITE_COMPLEX ":%zu\nend\n", host,
               failures_recent(&follower.failures, settings.sensor_window, clock_ms()));
        fflush(stdout);
    }
    return 0;
}
