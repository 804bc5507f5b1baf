#include <string.h>

#include "cmd/control_verbs.h"
#include "cmd/job_options.h"
#include "cmd/verbs.h"
#include "farm/control/detach.h"
#include "farm/dry_run.h"
#include "farm/farm.h"
#include "lib/job/output_name.h"
#include "lib/util/text.h"
#include "plugin/common/submit.h"

enum {
    COUNT_MAX = 1 << 20,
    BLOCKS_MAX = 4096,
    BLOCK_TIME_MS = 3600000,
    PATTERN_MAX = 4095,
};

static int read_pattern(const struct option_use *use, void *field, struct error *err)
{
    if (option_text(use, field, err) < 0)
        return -1;
    if (output_name_check(use->text, 't', err) < 0)
        return error_prefix(err, "%s", use->spelling);
    if (!output_name_has(use->text, 't') && strcmp(use->text, "/dev/null") != 0)
        return error_set(err, "%s %s: each task needs a file of its own, so the name needs %%t",
                         use->spelling, use->text);
    return 0;
}

static int read_scheduler(const struct option_use *use, void *field, struct error *err)
{
    if (scheduler_named(use->text) == SCHEDULER_LOCAL)
        return error_set(err, "%s takes gridengine or pbs, not '%s'", use->spelling, use->text);
    return option_text(use, field, err);
}

static int read_memory(const struct option_use *use, void *field, struct error *err)
{
    int64_t bytes;

    if (option_size(use, &bytes, err) < 0)
        return -1;
    if (bytes < SHAPE_MEMORY_MIN || (uint64_t)bytes > SHAPE_MEMORY_MAX)
        return error_set(err, "%s takes a size from 1M to 16T (a bare number is bytes), not '%s'",
                         use->spelling, use->text);
    *(uint64_t *)field = (uint64_t)bytes;
    return 0;
}

static const struct option_choice formats[] = {
    {"plain", FORMAT_PLAIN}, {"jsonl", FORMAT_JSONL}, {0}};

#define FIELD(name) offsetof(struct farm_options, name)
#define SOME .min = 1, .max = COUNT_MAX
#define TEXT .min = 1, .max = PATTERN_MAX
#define TIME .min = 1, .max = 400 * 86400000ULL
#define FOR_BLOCKS .needs = "submit"

static const struct option_row rows[] = {
    OPTION_HEADING("Tasks:"),
    OPTION("format", 0, "NAME", option_one_of, FIELD(format),
           "plain, or jsonl, as a file named *.jsonl is", .choices = formats),
    OPTION("cpus-per-task", 'c', "C", option_number, FIELD(defaults.cpus),
           "each task takes C slots", SOME),
    OPTION("gpus-per-task", 0, "G", option_number, FIELD(defaults.gpus),
           "... and G GPUs of its own", .max = COUNT_MAX),
    OPTION("memory", 0, "SIZE", read_memory, FIELD(defaults.memory),
           "... and is ended above this much memory"),
    OPTION("ranks", 0, "N", option_number, FIELD(defaults.ranks),
           "each task is a step of N such ranks", SOME),
    OPTION("timeout", 0, "TIME", option_time, FIELD(timeout),
           "end a task after TIME, such as 90, 90s or 2h", TIME),
    OPTION("retries", 0, "N", option_number, FIELD(retries),
           "run a task that failed up to N more times", .max = COUNT_MAX),
    OPTION("halt", 0, "N", option_number, FIELD(halt), "start no more tasks once N have failed",
           SOME),
    OPTION("shell", 0, "PROGRAM", option_text, FIELD(shell),
           "give every line to this shell (bash, or sh)", TEXT),
    OPTION("min-free", 0, "SIZE", option_size, FIELD(min_free),
           "a host with less memory gets no task; 0 for no check"),
    OPTION("keep-open", 0, NULL, option_flag, FIELD(keep_open),
           "wait for added tasks, until it is drained", .needs = "journal"),
    OPTION("detach", 0, NULL, option_flag, FIELD(detach),
           "go on in the background, also after a logout", .needs = "journal"),
    OPTION("dry-run", 0, NULL, option_flag, FIELD(dry_run), "check all, and list what would run"),
    OPTION_LOCAL_HOSTS(FIELD(local_hosts)),
    OPTION_HEADING("Output and records:"),
    OPTION("keep-order", 'k', NULL, option_flag, FIELD(keep_order),
           "print the tasks' output in the order of the file"),
    OPTION("tag", 0, NULL, option_flag, FIELD(tag),
           "begin each line with the task's name or number"),
    OPTION("output", 'o', "PATTERN", read_pattern, FIELD(output),
           "write stdout to files: %t task, %h host, %j job", TEXT),
    OPTION("error", 'e', "PATTERN", read_pattern, FIELD(error), "the same for stderr", TEXT),
    OPTION("journal", 0, "FILE", option_text, FIELD(journal), "record each task's end", TEXT),
    OPTION("resume", 0, NULL, option_flag, FIELD(resume),
           "run only what the journal has no success for", .needs = "journal"),
    OPTION("accept-changes", 0, NULL, option_flag, FIELD(accept_changes),
           "... also if the task file has changed", .needs = "resume"),
    OPTION("accept-move", 0, NULL, option_flag, FIELD(accept_move),
           "... also in another directory or array task", .needs = "resume"),
    OPTION("joblog", 0, "FILE", option_text, FIELD(joblog),
           "write a log with GNU parallel's columns", TEXT),
    OPTION("stall", 0, "TIME", option_time, FIELD(stall),
           "say why, if nothing starts or ends for TIME (1m)", TIME),
    OPTION("progress", 0, "TIME", option_time, FIELD(progress),
           "how often a log gets a line of progress", TIME),
    OPTION("quiet", 0, NULL, option_flag, FIELD(quiet),
           "no progress, and a summary only if something failed"),
    OPTION_HEADING("Blocks:"),
    OPTION("submit", 0, NULL, option_flag, FIELD(submit), "submit blocks with qsub"),
    OPTION("scheduler", 0, "NAME", read_scheduler, FIELD(scheduler),
           "gridengine or pbs, on a host that has both", FOR_BLOCKS),
    OPTION("pe", 0, "NAME", option_text, FIELD(pe), "Grid Engine's parallel environment", TEXT,
           FOR_BLOCKS),
    OPTION("max-blocks", 0, "N", option_number, FIELD(max_blocks), "the most blocks at a time (4)",
           .min = 1, .max = BLOCKS_MAX, FOR_BLOCKS),
    OPTION("block-slots", 0, "N", option_number, FIELD(block_slots),
           "slots in each (8, or what a task needs)", SOME, FOR_BLOCKS),
    OPTION("block-time", 0, "TIME", option_time, FIELD(block_time),
           "its time limit (1h, or what a task needs)", TIME, FOR_BLOCKS),
    OPTION("task-time", 0, "TIME", option_time, FIELD(task_time),
           "start a task only where this much time is left", TIME, FOR_BLOCKS),
    OPTION("idle-timeout", 0, "TIME", option_time, FIELD(idle_timeout),
           "release a block that has had no task for TIME (30s)", TIME, FOR_BLOCKS),
};

static int finish(void *target, const struct option_operands *operands, struct error *err)
{
    struct farm_options *o = target;

    bool has_file = operands->count && (operands->before_dashes || !o->keep_open);

    if (!has_file && !o->keep_open)
        return error_set(err, "expected a task file, or - for stdin");
    if (operands->before_dashes > 1)
        return error_set(err, "one task file is enough; is '%s' for qsub, after --?",
                         operands->words[1]);
    o->taskfile = has_file ? operands->words[0] : NULL;
    o->qsub_args = operands->words + has_file;
    o->is_graph = !has_file || o->format == FORMAT_JSONL ||
                  (o->format == FORMAT_BY_NAME && text_ends_with(o->taskfile, ".jsonl"));
    o->slots_each = o->is_graph ? 1 : o->defaults.cpus;
    if (!o->submit && *o->qsub_args)
        return error_set(err, "'%s' would be for qsub, which needs --submit", *o->qsub_args);
    if (o->submit && o->local_hosts)
        return error_set(err, "--submit and --local-hosts do not go together");
    o->limits_block_slots = o->block_slots;
    o->limits_block_time = o->block_time;
    o->block_time = o->block_time ? o->block_time : BLOCK_TIME_MS;
    o->block_slots = o->block_slots ? o->block_slots : MAX(8 / o->slots_each, 1) * o->slots_each;
    if (o->block_slots < o->slots_each)
        return error_set(err, "a block of %u slots cannot hold a task of %u", o->block_slots,
                         o->slots_each);
    return 0;
}

static const struct option_table table = {
    .usage =
        "Usage: qtether farm [OPTIONS] TASKFILE\n"
        "       qtether farm --submit [OPTIONS] TASKFILE [-- QSUB_ARG...]\n"
        "       qtether farm list|add|cancel|drain|wait|stop --journal FILE ...\n\n"
        "Runs one shell command for each line of TASKFILE (- for stdin) on the job's slots, or\n"
        "on blocks, parallel jobs that it submits. A task gets its number in QTETHER_TASK_ID.\n"
        "In a .jsonl file, each line is an object that can also say what the task needs and\n"
        "which tasks it comes after.\n",
    .examples = "  qtether farm --journal run.journal --resume tasks.txt\n"
                "  seq -f './fit %g' 1000 | qtether farm -o 'out/%4t.txt' -\n"
                "  qtether farm --submit --pe mpi --block-slots 32 tasks.txt -- -q short.q\n",
    OPTION_ROWS(rows),
    .hint = "arguments for qsub go after --",
    .finish = finish,
};

static int run_farm(char **argv)
{
    struct farm_options o = {
        .defaults.cpus = 1, .min_free = -1, .stall = 60000, .max_blocks = 4, .idle_timeout = 30000};
    struct farm_setup setup;
    struct error err;
    int parsed = option_parse(&table, argv, &o, &err);
    int status = EXIT_QTETHER;

    if (parsed)
        return option_explain(&table, *argv, parsed, &err);
    if (o.detach && !o.dry_run && detach_begin(&o, &err) < 0)
        return control_fail(&err);
    if (farm_setup_open(&setup, &o, &err) < 0)
        error_print(&err);
    else
        status = o.dry_run ? farm_dry_run(setup.tasks) : farm_run(&setup);
    farm_setup_close(&setup);
    return status;
}

int farm_main(char **argv)
{
    return control_verb_is_meant(argv) ? farm_control_main(argv) : run_farm(argv);
}
