#include <string.h>

#include "farm/controller/task_table.h"
#include "tests/fuzz/fuzz.h"

static void count_task(void *count, const struct farm_task *t)
{
    FUZZ_REQUIRE(t->id && *t->command && t->shape.cpus && !strchr(t->spec->name, '\033'));
    ++*(uint64_t *)count;
}

/* Every task of a file that is accepted gets its turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct resume past;
    char *path = fuzz_file(data, size);
    struct farm_options o = {
        .taskfile = path, .is_graph = true, .defaults.cpus = 1, .slots_each = 1};
    uint64_t count = 0;
    struct error err;

    struct task_table *t = task_table_open(&o, &past, &err);
    if (t)
        FUZZ_REQUIRE(task_table_preview(t, count_task, &count, &err) == 0 &&
                     count == task_table_last_id(t) && !task_table_has_more(t));
    else
        FUZZ_REQUIRE(!strncmp(err.text, path, strlen(path)) && !strchr(err.text, '\033'));
    task_table_free(t);
    return 0;
}
