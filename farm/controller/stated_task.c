#include "farm/controller/stated_task.h"

#include <stdlib.h>
#include <string.h>

#include "farm/controller/shellline.h"
#include "lib/job/output_name.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"
#include "lib/util/units.h"
#include "lib/wire/farm.h"

enum {
    PATH_LENGTH_MAX = 4095,
    PRIORITY_MAX = 1000000000
};

/* A spec while its keys are read. */
struct spec_draft {
    struct task_shape stated;
    bool states_gpus;
    unsigned retries;
    int priority;
    const char *name;
    struct buf command, after;
    struct task_extras extras;
};

/* Each says in ERR what its key takes. */
typedef int key_reader(struct spec_draft *d, const json_t *value, struct error *err);

static int read_whole(const json_t *value, int min, int max, int *number, struct error *err)
{
    double given = json_number_value(value);

    if (!json_is_number(value) || given < min || given > max || given != (int)given)
        return error_set(err, "a whole number from %d to %d", min, max);
    *number = (int)given;
    return 0;
}

static int read_count(const json_t *value, int min, unsigned *count, struct error *err)
{
    return read_whole(value, min, SHAPE_COUNT_MAX, (int *)count, err);
}

static int read_cpus(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_count(value, 1, &d->stated.cpus, err);
}

static int read_gpus(struct spec_draft *d, const json_t *value, struct error *err)
{
    d->states_gpus = true;
    return read_count(value, 0, &d->stated.gpus, err);
}

static int read_ranks(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_count(value, 1, &d->stated.ranks, err);
}

static int read_retries(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_count(value, 0, &d->retries, err);
}

static int read_priority(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_whole(value, -PRIORITY_MAX, PRIORITY_MAX, &d->priority, err);
}

/* A number reads as its digits would. */
static bool read_amount(const json_t *value, bool (*parse)(const char *text, uint64_t *amount),
                        uint64_t *amount)
{
    char digits[64];

    snprintf(digits, sizeof digits, "%.15g", json_number_value(value));
    return parse(json_is_number(value) ? digits : json_string_value(value) ?: "", amount);
}

static int read_memory(struct spec_draft *d, const json_t *value, struct error *err)
{
    uint64_t *bytes = &d->stated.memory;

    if (!read_amount(value, size_parse, bytes) || *bytes < SHAPE_MEMORY_MIN ||
        *bytes > SHAPE_MEMORY_MAX)
        return error_set(err, "a size from \"1M\" to \"16T\" (a bare number is bytes)");
    return 0;
}

static int read_time(struct spec_draft *d, const json_t *value, struct error *err)
{
    uint64_t *ms = &d->stated.time_ms;

    if (!read_amount(value, duration_parse, ms) || !*ms || *ms > SHAPE_TIME_MAX)
        return error_set(err, "a time such as 30 (seconds), \"90s\", \"2h\" or \"1:30:00\"");
    return 0;
}

static bool is_name(const json_t *value)
{
    size_t len = json_string_length(value);
    char printable[TASK_NAME_MAX];

    if (!len || len > TASK_NAME_MAX)
        return false;
    text_make_printable(memcpy(printable, json_string_value(value), len), len);
    return !memcmp(printable, json_string_value(value), len);
}

static int read_name(struct spec_draft *d, const json_t *value, struct error *err)
{
    if (!is_name(value))
        return error_set(err, "a string of 1 to %d bytes with no control character", TASK_NAME_MAX);
    d->name = json_string_value(value);
    if (!d->name[strspn(d->name, "0123456789")])
        return error_set(err, "more than digits, which stand for a task's number");
    return 0;
}

static int read_after(struct spec_draft *d, const json_t *value, struct error *err)
{
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *name = json_is_array(value) ? json_array_get(value, i) : value;

        if (!is_name(name))
            return error_set(err, "a task's name, or an array of names");
        buf_add_word(&d->after, json_string_value(name));
    }
    return 0;
}

static int read_command(struct spec_draft *d, const json_t *value, struct error *err)
{
    const char *text = json_string_value(value) ?: "";
    bool sound = json_is_array(value) ? json_string_length(json_array_get(value, 0)) > 0
                                      : text[strspn(text, " \t\r\n")] != '\0';

    buf_printf(&d->command, "%s", text + strspn(text, " \t\r\n"));
    for (size_t i = 0; sound && i < json_array_size(value); i++) {
        const char *word = json_string_value(json_array_get(value, i));

        if (!(sound = word))
            break;
        buf_add_word(&d->extras.argv, word);
        buf_printf(&d->command, "%s", i ? " " : "");
        text_shell_quote(&d->command, word);
    }
    return sound
               ? 0
               : error_set(err, "a shell command, or an array of strings: a program and its words");
}

static int read_env(struct spec_draft *d, const json_t *value, struct error *err)
{
    struct strv entries = {0};
    bool sound = json_is_object(value);
    const char *name;
    json_t *text;

    json_object_foreach((json_t *)value, name, text)
    {
        sound &= *name && !strchr(name, '=') && json_is_string(text);
        strv_addf(&entries, "%s=%s", name, json_string_value(text) ?: "");
    }
    if (entries.count) {
        strv_sort(&entries);
        strv_pack(entries.v, &d->extras.variables);
    }
    strv_free(&entries);
    return sound ? 0 : error_set(err, "an object of variables' names and strings");
}

static int read_path(const json_t *value, char **path, struct error *err)
{
    if (!json_string_length(value) || json_string_length(value) > PATH_LENGTH_MAX)
        return error_set(err, "a path of 1 to %d bytes", PATH_LENGTH_MAX);
    *path = xstrdup(json_string_value(value));
    return 0;
}

static int read_cwd(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_path(value, &d->extras.cwd, err);
}

static int read_pattern(const json_t *value, char **path, struct error *err)
{
    if (read_path(value, path, err) < 0)
        return -1;
    if (output_name_check(*path, 't', err) < 0)
        return error_set(err, "a path in which %% begins only %%t, %%4t, %%h, %%j or %%%%");
    return 0;
}

static int read_stdout(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_pattern(value, &d->extras.output, err);
}

static int read_stderr(struct spec_draft *d, const json_t *value, struct error *err)
{
    return read_pattern(value, &d->extras.error, err);
}

static const struct spec_key {
    const char *name;
    key_reader *read;
    const char *elsewhere; /* what other tools call it, each between spaces */
} keys[] = {
    {"command", read_command, " cmd run shell script argv args exec "},
    {"name", read_name, " id label "},
    {"after", read_after, " deps depends depends_on dependencies needs requires parents "},
    {"cpus", read_cpus, " cores threads slots ncpus cpus_per_task "},
    {"gpus", read_gpus, " devices gpus_per_task "},
    {"memory", read_memory, " mem mem_mb ram h_vmem "},
    {"time", read_time, " timeout walltime runtime time_limit h_rt "},
    {"ranks", read_ranks, " np ntasks nprocs mpi "},
    {"retries", read_retries, " retry attempts "},
    {"priority", read_priority, " prio "},
    {"env", read_env, " environment vars "},
    {"cwd", read_cwd, " dir directory workdir chdir "},
    {"stdout", read_stdout, " out output "},
    {"stderr", read_stderr, " err error "},
};

static int refuse_key(const char *name, struct error *err)
{
    const struct spec_key *nearest = keys;
    char *spaced = xasprintf(" %s ", name);

    for (const struct spec_key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (text_distance(k->name, name) < text_distance(nearest->name, name))
            nearest = k;
    for (const struct spec_key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (strcasestr(k->elsewhere, spaced))
            nearest = k;
    free(spaced);
    return error_set(err, "no key \"%.60s\"; the nearest is \"%s\"", name, nearest->name);
}

static int refuse_value(const char *name, const json_t *value, struct error *err)
{
    char *shown = xcheck(json_dumps(value, JSON_ENCODE_ANY));
    struct error takes = *err;

    error_set(err, "\"%s\" takes %s, not %.80s%s", name, takes.text, shown,
              strlen(shown) > 80 ? "..." : "");
    free(shown);
    return -1;
}

static int read_keys(struct spec_draft *d, const json_t *object, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return error_set(err, "expected one object on each line, such as {\"command\": \"date\"}");
    json_object_foreach((json_t *)object, name, value)
    {
        const struct spec_key *k = keys;

        while (k < keys + COUNT_OF(keys) && strcmp(k->name, name) != 0)
            k++;
        if (k == keys + COUNT_OF(keys))
            return refuse_key(name, err);
        if (!json_is_null(value) && k->read(d, value, err) < 0)
            return refuse_value(name, value, err);
    }
    return 0;
}

/* A command of several lines is a script, in which what shellline.h finds can make sense. */
static int check_command(struct spec_draft *d, const struct farm_options *o, struct error *err)
{
    const char *command = buf_str(&d->command);
    bool is_line = !d->extras.argv.len && !strchr(command, '\n') && shellline_is_shell(o->shell);
    const char *fault = is_line && *command ? shellline_fault(command) : NULL;

    if (!*command)
        return error_set(err, "the task has no \"command\"");
    if (d->command.len + d->extras.variables.len > QT_COMMAND_MAX)
        return error_set(err, "the command has over %d bytes, more than a kernel can run",
                         QT_COMMAND_MAX);
    return fault ? error_set(err, "%s", fault) : 0;
}

static uint64_t hash_part(uint64_t hash, char key, const void *data, size_t len)
{
    return len ? text_hash_more(text_hash_more(hash, (char[]){0, key}, 2), data, len) : hash;
}

static uint64_t hash_text(uint64_t hash, char key, const char *text)
{
    return hash_part(hash, key, text, text ? strlen(text) : 0);
}

static uint64_t hash_count(uint64_t hash, char key, unsigned count)
{
    char digits[16];

    return count
               ? hash_part(hash, key, digits, (size_t)snprintf(digits, sizeof digits, "%u", count))
               : hash;
}

/* Journals store it. A bare command has the hash that it has in a plain file. Tasks without a name
 * are told apart by their sizes and places in the graph too. */
static uint64_t hash_of(const struct spec_draft *d)
{
    uint64_t hash = text_hash_more(TEXT_HASH_START, d->command.data, d->command.len);

    hash = hash_text(hash, 'n', d->name);
    hash = hash_part(hash, 'v', d->extras.variables.data, d->extras.variables.len);
    hash = hash_text(hash, 'd', d->extras.cwd);
    hash = hash_text(hash, 'o', d->extras.output);
    hash = hash_text(hash, 'e', d->extras.error);
    if (*d->name)
        return hash;
    hash = hash_count(hash, 'r', d->stated.ranks);
    hash = hash_count(hash, 'c', d->stated.cpus);
    hash = hash_count(hash, 'g', d->stated.gpus);
    return hash_part(hash, 'a', d->after.data, d->after.len);
}

static struct stated_task *finish(struct spec_draft *d, const struct farm_options *o)
{
    const struct task_shape *stated = &d->stated;
    const struct task_extras *x = &d->extras;
    size_t name_at = d->command.len + 1;
    size_t after_at = name_at + strlen(d->name) + 1;
    struct stated_task *s = xcalloc(1, sizeof *s + after_at + d->after.len + 1);

    s->shape = (struct task_shape){
        stated->cpus ?: o->defaults.cpus, d->states_gpus ? stated->gpus : o->defaults.gpus,
        stated->ranks ?: o->defaults.ranks, stated->memory ?: o->defaults.memory, stated->time_ms};
    s->reserves =
        stated->cpus || task_shape_exceeds_slots(&s->shape) || s->shape.cpus != o->slots_each;
    s->hash = hash_of(d);
    s->retries = d->retries;
    s->priority = d->priority;
    memcpy(s->command, d->command.data, d->command.len);
    s->name = memcpy(s->command + name_at, d->name, after_at - name_at);
    s->after = memcpy(s->command + after_at, buf_str(&d->after), d->after.len + 1);
    if (x->argv.len || x->variables.len || x->cwd || x->output || x->error) {
        s->extras = memcpy(xcalloc(1, sizeof *x), x, sizeof *x);
        d->extras = (struct task_extras){0};
    }
    return s;
}

static void free_extras(struct task_extras *x)
{
    buf_free(&x->argv);
    buf_free(&x->variables);
    free(x->cwd);
    free(x->output);
    free(x->error);
}

struct stated_task *stated_task_read(const json_t *object, const struct farm_options *o,
                                     struct error *err)
{
    struct spec_draft d = {.name = "", .retries = o->retries};
    struct stated_task *s =
        read_keys(&d, object, err) < 0 || check_command(&d, o, err) < 0 ? NULL : finish(&d, o);

    if (!s)
        text_make_printable(err->text, strlen(err->text));
    free_extras(&d.extras);
    buf_free(&d.command);
    buf_free(&d.after);
    return s;
}

struct stated_task *stated_task_parse(const char *line, const struct farm_options *o,
                                      struct error *err)
{
    json_error_t why;
    json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, &why);
    struct stated_task *s = object || *line != '{' ? stated_task_read(object, o, err) : NULL;

    if (!object && *line == '{') {
        error_set(err, "not JSON at byte %d: %s%s", why.position, why.text,
                  strchr(line, '}') ? "" : "; each task must stand on one line");
        text_make_printable(err->text, strlen(err->text));
    }
    json_decref(object);
    return s;
}

void stated_task_free(struct stated_task *s)
{
    if (s && s->extras) {
        free_extras(s->extras);
        free(s->extras);
    }
    free(s);
}
