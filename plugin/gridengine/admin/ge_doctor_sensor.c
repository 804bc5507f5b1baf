/* Whether the load sensor has a log that it can believe. */
#include <string.h>
#include <unistd.h>

#include "lib/job/faillog.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/admin/ge_doctor.h"
#include "plugin/gridengine/gesite.h"

enum {
    TAIL_MAX = 65536
};

/* The last line tells how the log is written now. Returns the number of lines seen, or -1. */
static int examine_log(const char *path, struct error *err)
{
    struct stat st;
    struct buf text = {0};
    const char *last = NULL;
    uint32_t uid;
    int lines = 0;

    if (!*path)
        return error_set(err, "sensor.file is not set");

    int fd = faillog_open(path, &st, err);
    if (fd < 0)
        return -1;
    if (lseek(fd, MAX(st.st_size - TAIL_MAX, 0), SEEK_SET) >= 0)
        io_read_some(fd, &text, TAIL_MAX);
    for (const char *line; (line = text_take_line(&text)); lines++)
        last = line;
    if (last && !faillog_message(last, &uid))
        lines = error_set(err,
                          "the last line of %s does not begin with sender=UID, so any user could "
                          "have written it in another's name",
                          path);
    buf_free(&text);
    close(fd);
    return lines;
}

void gridengine_check_sensor(struct exam *exam, const struct geobject *global)
{
    struct settings site;
    struct error err;

    if (global && !strstr(geobject_get_or(global, "load_sensor", ""), GESITE_SENSOR_MARK))
        return;

    int lines = settings_load_site(&site, &err);
    if (!global && !*site.sensor_file)
        return;
    if (lines == 0)
        lines = examine_log(site.sensor_file, &err);
    if (lines < 0)
        json_put_text(findings_add(exam->findings, LEVEL_FAILURE, "load-sensor", NULL,
                                   "publishes 0: %s", err.text),
                      "fix",
                      "set up rsyslog as in \"Keeping jobs off a failing host\" in admin.md");
    else if (lines == 0)
        findings_add(exam->findings, LEVEL_NOTE, "load-sensor", NULL,
                     "%s is empty; 'logger -t qtether test' should add a line", site.sensor_file);
    else
        findings_add(exam->findings, LEVEL_OK, "load-sensor", NULL,
                     "%s names each line's sender on this host", site.sensor_file);
}
