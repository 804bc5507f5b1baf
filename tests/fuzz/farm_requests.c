/* What the requests of control_protocol.h carry, one a line, to a farm that began without tasks.
 * Any verb but add and cancel is a list, and an empty line ends a task. At the end every task has
 * had its turn, once. */
#include <string.h>

#include "farm/control/live_states.h"
#include "lib/util/text.h"
#include "tests/fuzz/fuzz.h"

static void on_changed(void *arg)
{
    (void)arg;
}

static void on_added(void *added, uint64_t id, const json_t *object)
{
    FUZZ_REQUIRE(id == ++*(uint64_t *)added && json_is_object(object));
}

static void serve(const struct farm_core *core, const json_t *request)
{
    const char *verb = json_get_text(request, "verb");
    const json_t *tasks = json_object_get(request, "tasks");
    struct live_states states;
    struct buf ids = {0};
    struct error err;
    uint64_t first_id;

    live_states_take(&states, core);
    if (!strcmp(verb, "add")) {
        size_t added =
            task_table_add(core->tasks, tasks, &first_id, &err) < 0 ? 0 : json_array_size(tasks);

        FUZZ_REQUIRE(task_table_last_id(core->tasks) == states.view.last_id + added);
    } else if (strcmp(verb, "cancel") != 0) {
        json_decref(state_list_reply(&states.view, request, &err));
    } else if (state_list_resolve(&states.view, tasks, &ids, &err) == 0 && ids.len) {
        task_table_cancel(core->tasks, (uint64_t *)(void *)ids.data, ids.len / sizeof(uint64_t));
    }
    buf_free(&ids);
    live_states_free(&states);
}

static bool end_next(struct task_table *table)
{
    enum task_outcome outcome = OUTCOME_SUCCEEDED;
    struct farm_task *t = task_table_next_dropped(table, &outcome) ?: task_table_next(table) ?: task_table_next_placed(table, 0);

    if (!t)
        return false;
    task_table_ended(table, t->id, outcome);
    free(t);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct task_table_ops ops = {on_changed, on_added};
    static const struct resume past;
    struct farm_options o = {.taskfile = fuzz_file("", 0),
                             .journal = "journal",
                             .is_graph = true,
                             .keep_open = true,
                             .defaults.cpus = 1,
                             .slots_each = 1};
    struct error err;
    struct farm_core core = {.tasks = task_table_open(&o, &past, &err),
                             .dispatch = dispatch_new(&o, NULL, NULL, NULL)};
    struct buf in = {0};
    uint64_t added = 0;
    uint64_t ended = 0;

    FUZZ_REQUIRE(core.tasks);
    task_table_start(core.tasks, NULL, &ops, &added);
    buf_add(&in, data, size);
    for (const char *line; (line = text_take_line(&in));) {
        json_t *request = json_loads(line, 0, NULL);

        if (*line)
            serve(&core, request);
        else
            ended += end_next(core.tasks);
        json_decref(request);
    }
    while (end_next(core.tasks))
        ended++;
    FUZZ_REQUIRE(ended == added && !task_table_has_more(core.tasks));
    buf_free(&in);
    dispatch_free(core.dispatch);
    task_table_free(core.tasks);
    return 0;
}
