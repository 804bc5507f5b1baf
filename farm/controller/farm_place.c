#include "farm/controller/farm_place.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/report.h"
#include "lib/util/text.h"
#include "plugin/scheduler.h"

void farm_place_of_this_process(struct farm_place *p, const char *directory)
{
    char *real = getcwd(NULL, 0);
    struct buf ascii = {0};
    struct stat st;

    /* JSON cannot hold bytes that are not UTF-8. */
    for (const unsigned char *b = (const unsigned char *)(real ? real : directory); *b; b++)
        buf_printf(&ascii, *b < 0x80 && *b != '%' ? "%c" : "%%%02X", *b);
    REPORT_SET(p->directory, "%s", directory);
    REPORT_SET(p->real, "%s", buf_str(&ascii));
    REPORT_SET(p->array_task, "%s", scheduler_array_task());
    p->inode = stat(".", &st) == 0 ? st.st_ino & INT64_MAX : 0;
    buf_free(&ascii);
    free(real);
}

void farm_place_put(json_t *record, const struct farm_place *p)
{
    json_put_text(record, "directory", p->directory);
    json_put_text(record, "real_directory", p->real);
    json_put_count(record, "inode", p->inode);
    json_put_text(record, "array_task", p->array_task);
}

void farm_place_get(const json_t *record, struct farm_place *p)
{
    if (!*json_get_text(record, "directory"))
        return;
    REPORT_SET(p->directory, "%s", json_get_text(record, "directory"));
    REPORT_SET(p->real, "%s", json_get_text(record, "real_directory"));
    REPORT_SET(p->array_task, "%s", json_get_text(record, "array_task"));
    p->inode = json_get_count(record, "inode");
}

/* Another host may have it mounted elsewhere behind the same link. A link may also have been turned
 * to another directory. */
static bool is_same_directory(const struct farm_place *then, const struct farm_place *here)
{
    struct stat old;
    struct stat own;

    return !strcmp(then->real, here->real) ||
           (then->inode == here->inode && stat(then->directory, &old) == 0 &&
            stat(".", &own) == 0 && old.st_dev == own.st_dev && old.st_ino == own.st_ino);
}

int farm_place_check(const struct farm_place *then, const struct farm_place *here,
                     struct error *err)
{
    bool same_name = !strcmp(then->directory, here->directory);

    if (!*then->directory)
        return 0;
    if (strcmp(then->array_task, here->array_task) != 0)
        return error_set(err,
                         "it was written %s%s, and this is %s%s; give each array task a journal "
                         "of its own",
                         *then->array_task ? "by array task " : "outside an array",
                         then->array_task, *here->array_task ? "array task " : "no array task",
                         here->array_task);
    if (!is_same_directory(then, here))
        return error_set(err,
                         "it was written in the directory %.300s, and this is %.300s; give "
                         "each directory a journal of its own",
                         same_name ? then->real : then->directory,
                         same_name ? here->real : here->directory);
    return 0;
}
