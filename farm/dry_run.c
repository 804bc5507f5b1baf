#include "farm/dry_run.h"

#include <inttypes.h>
#include <string.h>

#include "lib/util/table.h"
#include "lib/util/text.h"

static void print_task(void *arg, const struct farm_task *t)
{
    struct buf needs = {0};
    struct buf command = {0};

    ++*(uint64_t *)arg;
    task_shape_describe(&t->shape, &needs);
    buf_printf(&command, "%s", t->command);
    text_make_printable(command.data, command.len);
    printf("%" PRIu64 "\t%s\t%s\t%s\n", t->id, t->spec && *t->spec->name ? t->spec->name : "-",
           buf_str(&needs), buf_str(&command));
    buf_free(&needs);
    buf_free(&command);
}

int farm_dry_run(struct task_table *tasks)
{
    uint64_t done = task_table_counts(tasks).done_before;
    uint64_t count = 0;
    struct error err;

    if (task_table_preview(tasks, print_task, &count, &err) < 0) {
        error_print(&err);
        return EXIT_QTETHER;
    }

    int status = finish_output(0);
    fprintf(stderr, "qtether: %" PRIu64 " would run, %" PRIu64 " done before\n", count, done);
    return status;
}
