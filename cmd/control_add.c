#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/control_verbs.h"
#include "farm/control/awaited_task.h"
#include "farm/control/task_batch.h"
#include "farm/controller/farm_options.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

struct add_args {
    const char *journal, *file;
    char **command;
    enum task_format format;
    bool json, wait;
    json_t *keys; /* each option with this field sets the key of its own name */
};

static int read_text(const struct option_use *use, void *field, struct error *err)
{
    return json_object_set_new(*(json_t **)field, use->row->name, task_batch_text(use->text, err));
}

static int read_integer(const struct option_use *use, void *field, struct error *err)
{
    bool is_negative = *use->text == '-';
    uint64_t size;

    if (!text_uint(use->text + is_negative, INT64_MAX, &size))
        return error_set(err, "%s takes a whole number, not '%s'", use->spelling, use->text);
    return json_object_set_new(*(json_t **)field, use->row->name,
                               json_integer(is_negative ? -(json_int_t)size : (json_int_t)size));
}

static json_t *collection(const struct option_use *use, void *field, json_t *(*make)(void))
{
    json_t *keys = *(json_t **)field;

    if (!json_object_get(keys, use->row->name))
        json_object_set_new(keys, use->row->name, xcheck(make()));
    return json_object_get(keys, use->row->name);
}

static int read_after(const struct option_use *use, void *field, struct error *err)
{
    return json_array_append_new(collection(use, field, json_array),
                                 task_batch_text(use->text, err));
}

static int read_variable(const struct option_use *use, void *field, struct error *err)
{
    const char *equals = strchrnul(use->text, '=');
    char *name = xstrndup(use->text, (size_t)(equals - use->text));
    const char *value = *equals ? equals + 1 : getenv(name);
    int result =
        error_set(err, "%s takes NAME=VALUE or the name of a variable that is set, not '%s'",
                  use->spelling, use->text);

    if (*name && value)
        result = json_object_set_new(collection(use, field, json_object), name,
                                     task_batch_text(value, err));
    free(name);
    return result;
}

static const struct option_choice formats[] = {
    {"plain", FORMAT_PLAIN}, {"jsonl", FORMAT_JSONL}, {0}};

#define FIELD(name) offsetof(struct add_args, name)
#define KEY(name, value, read, help) OPTION(name, 0, value, read, FIELD(keys), help)

static const struct option_row rows[] = {
    OPTION_JOURNAL(FIELD(journal)),
    OPTION_JSON(FIELD(json)),
    OPTION("format", 0, "NAME", option_one_of, FIELD(format),
           "plain, or jsonl, as a file named *.jsonl is", .choices = formats),
    OPTION("wait", 0, NULL, option_flag, FIELD(wait),
           "wait for COMMAND, print its output and exit with its status"),
    OPTION_HEADING("The task's keys, or for a file their defaults:"),
    KEY("name", "NAME", read_text, "what --after, cancel, list and wait can call it"),
    KEY("after", "NAME", read_after, "start once this task has succeeded; may be repeated"),
    KEY("cpus", "C", read_integer, "it takes C slots"),
    KEY("gpus", "G", read_integer, "... and G GPUs of its own"),
    KEY("memory", "SIZE", read_text, "... and is ended above this much memory"),
    KEY("time", "TIME", read_text, "... or after TIME, such as 90, 90s or 2h"),
    KEY("ranks", "N", read_integer, "it is a step of N such ranks"),
    KEY("retries", "N", read_integer, "if it fails, run it up to N more times"),
    KEY("priority", "N", read_integer, "higher numbers start first (0)"),
    KEY("env", "NAME[=VALUE]", read_variable, "set a variable, or pass on ours; may be repeated"),
    KEY("cwd", "DIR", read_text, "run it there (the current directory)"),
    KEY("stdout", "PATTERN", read_text, "write its stdout to a file: %t task, %h host, %j job"),
    KEY("stderr", "PATTERN", read_text, "the same for stderr"),
};

static int finish(void *target, const struct option_operands *operands, struct error *err)
{
    struct add_args *a = target;

    if (!operands->count || (operands->before_dashes && operands->count > 1))
        return error_set(err, "expected a command after --, or else one task file or - for stdin");
    a->file = operands->before_dashes ? *operands->words : NULL;
    a->command = operands->words;
    if (a->file && (a->wait || json_object_get(a->keys, "name")))
        return error_set(err, "--%s is for a command after --, and not for a file",
                         a->wait ? "wait" : "name");
    if (a->wait && a->json)
        return error_set(err, "--wait prints the task's output, and so does not go with --json");
    return control_need_journal(a->journal, err);
}

static const struct option_table table = {
    .usage =
        "Usage: qtether farm add --journal FILE [OPTIONS] -- COMMAND [ARG...]\n"
        "       qtether farm add --journal FILE [OPTIONS] TASKFILE\n\n"
        "Adds a command, or all tasks of TASKFILE (- for stdin), to a running farm. It prints\n"
        "their ids once they are in the journal.\n",
    .examples = "  qtether farm add --journal run.journal --cpus 4 --after mesh -- ./fit 7\n"
                "  seq -f './fit %g' 100 | qtether farm add --journal run.journal -\n",
    OPTION_ROWS(rows),
    .hint = "the command goes after --",
    .finish = finish,
};

static void print_ids(const struct add_args *a, uint64_t first, size_t count)
{
    json_t *answer = xcheck(json_pack("{s:[]}", "ids"));

    for (uint64_t id = first; id < first + count; id++) {
        if (a->json)
            json_array_append_new(json_object_get(answer, "ids"), json_integer((json_int_t)id));
        else
            printf("%" PRIu64 "\n", id);
    }
    if (a->json)
        json_print(answer);
    json_decref(answer);
}

/* Returns the exit status, or -1. */
static int send_batch(const struct add_args *a, const struct task_batch *batch,
                      struct awaited_task *awaited, struct error *err)
{
    struct control_call *call = control_call_new(a->journal);
    json_t *request = xcheck(json_pack("{s:s, s:O}", "verb", "add", "tasks", batch->tasks));
    int status = 0;

    if (a->wait)
        control_call_catch_signals(call);

    json_t *reply = control_call_change(call, request, err);
    if (!reply) {
        task_batch_locate(batch, err);
        status = -1;
    } else if (a->wait) {
        status = awaited_task_follow(awaited, call, json_get_count(reply, "first_id"), err);
    } else {
        print_ids(a, json_get_count(reply, "first_id"), json_array_size(batch->tasks));
    }
    json_decref(reply);
    json_decref(request);
    control_call_free(call);
    return status;
}

static int add(const struct add_args *a, const char *verb)
{
    bool is_jsonl = a->format == FORMAT_JSONL ||
                    (a->format == FORMAT_BY_NAME && a->file && text_ends_with(a->file, ".jsonl"));
    struct awaited_task awaited = {0};
    struct task_batch batch;
    struct error err;
    int status = task_batch_init(&batch, a->keys, &err);

    if (status == 0 && a->file)
        status = task_batch_take_file(&batch, a->file, is_jsonl, &err);
    else if (status == 0 && task_batch_take_command(&batch, a->command, &err) < 0)
        status = option_explain(&table, verb, -1, &err);
    if (status == 0 && a->wait)
        status = awaited_task_prepare(&awaited, a->journal, json_array_get(batch.tasks, 0), &err);
    if (status == 0)
        status = send_batch(a, &batch, &awaited, &err);
    awaited_task_free(&awaited);
    task_batch_free(&batch);
    return finish_output(status < 0 ? control_fail(&err) : status);
}

int control_add_main(char **argv, const char *verb)
{
    struct add_args a = {.keys = xcheck(json_object())};
    struct error err;
    int parsed = option_parse(&table, argv, &a, &err);
    int status = parsed ? option_explain(&table, verb, parsed, &err) : add(&a, verb);

    json_decref(a.keys);
    return status;
}
