#include "cmd/farm_args.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "lib/job/job.h"
#include "lib/job/output_name.h"
#include "lib/util/duration.h"
#include "lib/util/option.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gevalue.h"

enum {
    COUNT_MAX = 1 << 20,
    BLOCKS_MAX = 4096,
    TIME_MAX_S = 400 * 86400,
    PATTERN_MAX = 4095,
    FIRST_CODE = 256,
};

enum kind {
    FLAG,
    TEXT,
    COUNT, /* from 0 */
    SOME,  /* from 1 */
    TIME,
    SIZE
};

#define FIELD(name) offsetof(struct farm_options, name)

static const struct row {
    const char *name;
    size_t field;
    enum kind kind;
    char letter;
    bool for_blocks;
} rows[] = {
    {"cpus-per-task", FIELD(slots_each), SOME, 'c', false},
    {"timeout", FIELD(timeout), TIME, 0, false},
    {"retries", FIELD(retries), COUNT, 0, false},
    {"halt", FIELD(halt), SOME, 0, false},
    {"shell", FIELD(shell), TEXT, 0, false},
    {"min-free", FIELD(min_free), SIZE, 0, false},
    {"local-hosts", FIELD(local_hosts), TEXT, 0, false},
    {"output", FIELD(output), TEXT, 'o', false},
    {"error", FIELD(error), TEXT, 'e', false},
    {"journal", FIELD(journal), TEXT, 0, false},
    {"resume", FIELD(resume), FLAG, 0, false},
    {"accept-changes", FIELD(accept_changes), FLAG, 0, false},
    {"accept-move", FIELD(accept_move), FLAG, 0, false},
    {"joblog", FIELD(joblog), TEXT, 0, false},
    {"stall", FIELD(stall), TIME, 0, false},
    {"progress", FIELD(progress), TIME, 0, false},
    {"quiet", FIELD(quiet), FLAG, 0, false},
    {"submit", FIELD(submit), FLAG, 0, false},
    {"scheduler", FIELD(scheduler), TEXT, 0, true},
    {"pe", FIELD(pe), TEXT, 0, true},
    {"max-blocks", FIELD(max_blocks), SOME, 0, true},
    {"block-slots", FIELD(block_slots), SOME, 0, true},
    {"block-time", FIELD(block_time), TIME, 0, true},
    {"task-time", FIELD(task_time), TIME, 0, true},
    {"idle-timeout", FIELD(idle_timeout), TIME, 0, true},
    {"help", FIELD(help), FLAG, 'h', false},
};

void farm_options_help(void)
{
    fputs("Usage: qtether farm [OPTIONS] TASKFILE\n"
          "       qtether farm --submit [OPTIONS] TASKFILE [-- QSUB_ARG...]\n\n"
          "Runs one shell command for each line of TASKFILE (- for stdin) on the job's slots, or\n"
          "on blocks, parallel jobs that it submits. A task gets its number in QTETHER_TASK_ID.\n\n"
          "Tasks:\n"
          "  -c, --cpus-per-task C    each task takes C slots\n"
          "      --timeout TIME       end a task after TIME, such as 90, 90s or 2h\n"
          "      --retries N          run a task that failed up to N more times\n"
          "      --halt N             start no more tasks once N have failed\n"
          "      --shell PROGRAM      give every line to this shell (bash, or sh)\n"
          "      --min-free SIZE      a host with less memory gets no task; 0 for no check\n"
          "      --local-hosts H[xS]  use H hosts of S slots, made on this machine\n"
          "Output and records:\n"
          "  -o, --output PATTERN     write stdout to files: %t task, %h host, %j job\n"
          "  -e, --error PATTERN      the same for stderr\n"
          "      --journal FILE       record each task's end\n"
          "      --resume             run only what the journal has no success for\n"
          "      --accept-changes     ... also if the task file has changed\n"
          "      --accept-move        ... also in another directory or array task\n"
          "      --joblog FILE        write a log with GNU parallel's columns\n"
          "      --stall TIME         say why, if nothing starts or ends for TIME (1m)\n"
          "      --progress TIME      how often a log gets a line of progress\n"
          "      --quiet              no progress, and a summary only if something failed\n"
          "Blocks:\n"
          "      --submit             submit blocks with qsub\n"
          "      --scheduler NAME     gridengine or pbs, on a host that has both\n"
          "      --pe NAME            Grid Engine's parallel environment\n"
          "      --max-blocks N       the most blocks at a time (4)\n"
          "      --block-slots N      slots in each (8)\n"
          "      --block-time TIME    its time limit, or the queue's if that is less (1h)\n"
          "      --task-time TIME     start a task only where this much time is left\n"
          "      --idle-timeout TIME  release a block that has had no task for TIME (30s)\n\n"
          "Examples:\n"
          "  qtether farm --journal run.journal --resume tasks.txt\n"
          "  seq -f './fit %g' 1000 | qtether farm -o 'out/%4t.txt' -\n"
          "  qtether farm --submit --pe mpi --block-slots 32 tasks.txt -- -q short.q\n",
          stdout);
}

static int read_time(const char *name, const char *text, uint64_t *ms, struct error *err)
{
    char option[32];

    snprintf(option, sizeof option, "--%s", name);
    if (duration_option(option, text, ms, err) < 0)
        return -1;
    if (!*ms || *ms / 1000 > TIME_MAX_S)
        return error_set(err, "%s takes a time above 0 and up to %d days, not '%s'", option,
                         TIME_MAX_S / 86400, text);
    return 0;
}

static int set(struct farm_options *o, const struct row *row, const char *text, struct error *err)
{
    void *field = (char *)o + row->field;
    uint64_t number;
    double size;

    if (row->kind == FLAG) {
        *(bool *)field = true;
    } else if (row->kind == TEXT) {
        if (!*text || strlen(text) > PATTERN_MAX)
            return error_set(err, "--%s takes from 1 to %d bytes", row->name, PATTERN_MAX);
        *(const char **)field = text;
    } else if (row->kind == TIME) {
        return read_time(row->name, text, field, err);
    } else if (row->kind == SIZE) {
        if (!gevalue_number(text, &size) || size < 0 || size > 0x1p60 || strchr(text, ':'))
            return error_set(err, "--%s takes a size such as 500M or 2G, not '%s'", row->name,
                             text);
        *(int64_t *)field = (int64_t)size;
    } else {
        if (!text_uint(text, COUNT_MAX, &number) || (row->kind == SOME && !number))
            return error_set(err, "--%s takes a number from %d to %d, not '%s'", row->name,
                             row->kind == SOME, COUNT_MAX, text);
        *(unsigned *)field = (unsigned)number;
    }
    return 0;
}

static int check_pattern(const char *name, const char *pattern, struct error *err)
{
    if (!pattern || !strcmp(pattern, "/dev/null"))
        return 0;
    if (output_name_check(pattern, 't', err) < 0)
        return error_prefix(err, "%s", name);
    if (!filename_has(pattern, 't'))
        return error_set(err, "%s %s: each task needs a file of its own, so the name needs %%t",
                         name, pattern);
    return 0;
}

static int check(struct farm_options *o, const char *block_option, struct error *err)
{
    if (!o->taskfile)
        return error_set(err, "expected a task file, or - for stdin");
    if (o->resume && !o->journal)
        return error_set(err, "--resume needs --journal FILE");
    if ((o->accept_changes || o->accept_move) && !o->resume)
        return error_set(err, "--accept-%s needs --resume", o->accept_move ? "move" : "changes");
    if (!o->submit && block_option)
        return error_set(err, "--%s needs --submit", block_option);
    if (!o->submit && *o->qsub_args)
        return error_set(err, "'%s' would be for qsub, which needs --submit", *o->qsub_args);
    if (o->submit && o->local_hosts)
        return error_set(err, "--submit and --local-hosts do not go together");
    if (o->local_hosts && job_local_hosts(o->local_hosts, &(uint64_t){0}, &(uint64_t){0}, err) < 0)
        return -1;
    if (o->scheduler && strcmp(o->scheduler, "gridengine") != 0 && strcmp(o->scheduler, "pbs") != 0)
        return error_set(err, "--scheduler takes gridengine or pbs, not '%s'", o->scheduler);
    if (o->max_blocks > BLOCKS_MAX)
        return error_set(err, "--max-blocks takes at most %d", BLOCKS_MAX);
    o->block_slots = o->block_slots ? o->block_slots : MAX(8 / o->slots_each, 1) * o->slots_each;
    if (o->block_slots < o->slots_each)
        return error_set(err, "a block of %u slots cannot hold a task of %u", o->block_slots,
                         o->slots_each);
    if (check_pattern("--output", o->output, err) < 0)
        return -1;
    return check_pattern("--error", o->error, err);
}

static const struct row *row_of(int code)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (code == FIRST_CODE + (int)i || code == rows[i].letter)
            return &rows[i];
    return NULL;
}

int farm_options_parse(struct farm_options *o, int argc, char **argv, struct error *err)
{
    struct option longs[COUNT_OF(rows) + 1] = {0};
    const char *block_option = NULL;

    *o = (struct farm_options){.slots_each = 1,
                               .min_free = -1,
                               .stall = 60000,
                               .max_blocks = 4,
                               .block_time = 3600000,
                               .idle_timeout = 30000};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        longs[i] = (struct option){rows[i].name, rows[i].kind != FLAG, NULL, FIRST_CODE + (int)i};
    optind = 0;
    for (int code; (code = option_next(argc, argv, "-c:o:e:h", longs, err)) != OPTION_END;) {
        const struct row *row = row_of(code);

        if (code == OPTION_BAD && optopt)
            return error_set(err, "no option -%c; arguments for qsub go after --", optopt);
        if (code == 1 && o->taskfile)
            return error_set(err, "one task file is enough; is '%s' for qsub, after --?", optarg);
        if (code == 1)
            o->taskfile = optarg;
        else if (!row || set(o, row, optarg, err) < 0)
            return -1;
        block_option = row && row->for_blocks ? row->name : block_option;
    }
    if (!o->taskfile && optind < argc)
        o->taskfile = argv[optind++];
    o->qsub_args = argv + optind;
    return o->help ? 0 : check(o, block_option, err);
}
