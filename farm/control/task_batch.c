#include "farm/control/task_batch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/control/control_protocol.h"
#include "farm/controller/stated_task.h"
#include "farm/controller/taskfile.h"
#include "lib/util/io.h"

enum {
    CHUNK = 64 * 1024
};

/* Under these, a task is refused only for what any farm would refuse it for. */
static const struct farm_options any_farm = {.shell = "any"};

json_t *task_batch_text(const char *text, struct error *err)
{
    json_t *string = json_string(text);

    if (!string)
        error_set(err, "an added task can have only UTF-8, and '%.100s' is not", text);
    return string;
}

static int anchor_directory(const struct task_batch *b, json_t *task, struct error *err)
{
    const char *cwd = json_get_text(task, "cwd");

    if (*cwd == '/')
        return 0;

    char *path = xasprintf("%s%s%s", b->cwd, *cwd ? "/" : "", cwd);
    int result = json_object_set_new(task, "cwd", task_batch_text(path, err));
    free(path);
    return result;
}

static int check(struct stated_task *spec)
{
    int result = spec ? 0 : -1;

    stated_task_free(spec);
    return result;
}

/* Takes TASK. */
static int take_task(struct task_batch *b, json_t *task, struct error *err)
{
    json_t *env = json_object_get(task, "env");

    json_array_append_new(b->tasks, task);
    if (json_array_size(b->tasks) > CONTROL_ADDED_MAX)
        return error_set(err, "one call can add %d tasks", CONTROL_ADDED_MAX);
    if (json_is_object(env))
        json_object_update_missing(env, json_object_get(b->defaults, "env"));
    json_object_update_missing(task, (json_t *)b->defaults);
    return check(stated_task_read(task, &any_farm, err)) < 0 ? -1 : anchor_directory(b, task, err);
}

int task_batch_take_command(struct task_batch *b, char *const *words, struct error *err)
{
    json_t *command = xcheck(json_array());

    for (; *words; words++) {
        if (json_array_append_new(command, task_batch_text(*words, err)) < 0) {
            json_decref(command);
            return -1;
        }
    }
    return take_task(b, xcheck(json_pack("{s:o}", "command", command)), err);
}

static int take_line(struct task_batch *b, const char *line, bool is_jsonl, struct error *err)
{
    if (is_jsonl)
        return check(stated_task_parse(line, &any_farm, err)) < 0
                   ? -1
                   : take_task(b, xcheck(json_loads(line, 0, NULL)), err);

    json_t *command = task_batch_text(line, err);
    return command ? take_task(b, xcheck(json_pack("{s:o}", "command", command)), err) : -1;
}

static int take_lines(struct task_batch *b, struct taskfile *f, bool is_jsonl, struct error *err)
{
    struct error inner;
    const char *line;
    int got;

    while ((got = taskfile_next(f, &line, &inner)) > 0) {
        buf_add(&b->lines, &f->line, sizeof f->line);
        if (take_line(b, line, is_jsonl, err) < 0)
            return error_prefix(err, "%s:%" PRIu64, b->file, f->line);
    }
    return got < 0 ? error_set(err, "%s:%s", b->file, inner.text) : 0;
}

int task_batch_take_file(struct task_batch *b, const char *path, bool is_jsonl, struct error *err)
{
    bool is_stdin = !strcmp(path, "-");
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct taskfile f = {.foreign = true}; /* the farm knows its shell, and judges for it */
    int result = 0;

    b->file = is_stdin ? "stdin" : path;
    if (fd < 0)
        return error_sys(err, errno, "open the task file %s", b->file);
    for (size_t total = 0; result == 0 && !f.at_end;) {
        ssize_t n = io_read_some(fd, &f.raw, CHUNK);

        f.at_end = !n;
        if (n < 0)
            result = error_sys(err, errno, "read %s", b->file);
        else if ((total += (size_t)n) > CONTROL_LINE_MAX)
            result =
                error_set(err, "%s: one call can carry %d MiB", b->file, CONTROL_LINE_MAX >> 20);
        else
            result = take_lines(b, &f, is_jsonl, err);
    }
    buf_free(&f.raw);
    close(fd);
    return result;
}

void task_batch_locate(const struct task_batch *b, struct error *err)
{
    struct error said = *err;
    char *rest;
    uint64_t number = strtoull(said.text, &rest, 10);

    if (!number || number > json_array_size(b->tasks) || strncmp(rest, ": ", 2) != 0)
        return;
    error_set(err, "%s", rest + 2);
    if (b->file)
        error_prefix(err, "%s:%" PRIu64, b->file, ((uint64_t *)(void *)b->lines.data)[number - 1]);
}

int task_batch_init(struct task_batch *b, const json_t *defaults, struct error *err)
{
    *b = (struct task_batch){xcheck(json_array()), defaults, .cwd = get_current_dir_name()};
    return b->cwd ? 0 : error_sys(err, errno, "find the current directory");
}

void task_batch_free(struct task_batch *b)
{
    json_decref(b->tasks);
    buf_free(&b->lines);
    free(b->cwd);
}
