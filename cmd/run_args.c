#include "cmd/run_args.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/job_options.h"
#include "cmd/srun_options.h"
#include "config.h"
#include "lib/job/hostrange.h"
#include "lib/job/job.h"
#include "lib/job/output_name.h"
#include "lib/util/signal_name.h"
#include "lib/util/text.h"
#include "lib/wire/proto.h"
#include "pe/placement.h"

enum {
    MPI_TIMEOUT_MS = 600000
};

static const struct option_choice rules[] = {
    {"round_robin", PLACE_ROUND_ROBIN}, {"fill_up", PLACE_FILL_UP}, {0}};
static const struct option_choice distributions[] = {
    {"cyclic", PLACE_ROUND_ROBIN}, {"block", PLACE_FILL_UP}, {0}};
static const struct option_choice bindings[] = {
    {"auto", BIND_AUTO}, {"slots", BIND_SLOTS}, {"none", BIND_NONE}, {0}};
static const struct option_choice mpi_kinds[] = {{"auto", QT_MPI_PMI | QT_MPI_PMIX},
                                                 {"pmi", QT_MPI_PMI},
                                                 {"pmix", QT_MPI_PMIX},
                                                 {"none", 0},
                                                 {0}};

static int read_hosts(const struct option_use *use, void *field, struct error *err)
{
    struct strv *hosts = field;
    size_t before = hosts->count;

    if (hostrange_expand(use->text, hosts, err) < 0)
        return error_prefix(err, "%s", use->spelling);
    return hosts->count > before ? 0 : error_set(err, "%s names no host", use->spelling);
}

static int read_mpi(const struct option_use *use, void *field, struct error *err)
{
#ifndef HAVE_PMIX
    if (!strcmp(use->text, "pmix"))
        return error_set(err, "--mpi pmix: this qtether was built without libpmix");
#endif
    return option_one_of(use, field, err);
}

static int read_stdin(const struct option_use *use, void *field, struct error *err)
{
    int *to = field;
    uint64_t rank;

    if (!strcmp(use->text, "all"))
        *to = STDIN_ALL;
    else if (!strcmp(use->text, "none"))
        *to = STDIN_NONE;
    else if (text_uint(use->text, QT_RANKS_MAX, &rank))
        *to = (int)rank;
    else
        return error_set(err, "%s takes a rank, all or none, not '%s'", use->spelling, use->text);
    return 0;
}

static int read_pattern(const struct option_use *use, void *field, struct error *err)
{
    *(const char **)field = use->text;
    return output_name_check(use->text, 'r', err) < 0 ? error_prefix(err, "%s", use->spelling) : 0;
}

static int read_signal(const struct option_use *use, void *field, struct error *err)
{
    *(int *)field = signal_named(use->text);
    return *(int *)field ? 0
                         : error_set(err, "%s takes a signal such as USR1 or 10, not '%s'",
                                     use->spelling, use->text);
}

#define FIELD(name) offsetof(struct run_options, name)
#define RANKS .min = 1, .max = QT_RANKS_MAX

static const struct option_row rows[] = {
    OPTION_HEADING("Placement:"),
    OPTION("ranks", 'n', "N", option_number, FIELD(ranks), "N ranks", RANKS),
    OPTION("hosts", 'N', "H", option_number, FIELD(hosts), "on exactly H hosts", RANKS),
    OPTION("per-host", 0, "K", option_number, FIELD(per_host),
           "K ranks on each host; with -n, at most K", RANKS),
    OPTION("cpus-per-task", 'c', "C", option_number, FIELD(cpus_per_task),
           "each rank takes C slots, and gets as many OpenMP threads", RANKS),
    OPTION("gpus-per-task", 0, "G", option_number, FIELD(gpus_per_task),
           "each rank gets G of the job's GPUs", .min = 1, .max = QT_TASKS_MAX),
    OPTION("rule", 0, "RULE", option_one_of, FIELD(rule), "round_robin or fill_up",
           .choices = rules),
    OPTION("include", 'w', "HOSTS", read_hosts, FIELD(include),
           "only on these hosts, such as n[1-4,7]"),
    OPTION("exclude", 'x', "HOSTS", read_hosts, FIELD(exclude), "not on these hosts"),
    OPTION("oversubscribe", 0, NULL, option_flag, FIELD(oversubscribe),
           "allow more ranks than slots"),
    OPTION("overlap", 0, NULL, option_flag, FIELD(overlap),
           "share slots with other steps instead of waiting"),
    OPTION("bind", 0, "WHEN", option_one_of, FIELD(bind), "bind ranks to CPUs: auto, slots or none",
           .choices = bindings),
    OPTION("dry-run", 0, NULL, option_flag, FIELD(dry_run), "print the map and start nothing"),
    OPTION_LOCAL_HOSTS(FIELD(local_hosts)),
    OPTION_HEADING("A running job:"),
    OPTION("job", 0, "JOB", option_text, FIELD(job),
           "enter it; one rank beside its steps, by default", .min = 1, .max = JOB_ID_BYTES - 1),
    OPTION("attach", 0, "STEP", option_number, FIELD(attach),
           "follow that step's output, and start nothing", .min = 1, .max = UINT32_MAX),
    OPTION("signal", 0, "SIG", read_signal, FIELD(signal), "signal that step's ranks instead",
           .needs = "attach"),
    OPTION_HEADING("Environment:"),
    OPTION("chdir", 'D', "DIR", option_text, FIELD(directory), "start the ranks in DIR", .min = 1,
           .max = PATH_MAX),
    OPTION("export", 0, "LIST", srun_export, FIELD(exported),
           "pass on ALL, NONE or named variables, and set NAME=VALUE"),
    OPTION("torch", 0, NULL, option_flag, FIELD(torch), "set the variables of torch.distributed"),
    OPTION_HEADING("Input and output:"),
    OPTION("label", 'l', NULL, option_flag, FIELD(label), "put the rank before each line"),
    OPTION("collapse", 0, NULL, option_flag, FIELD(collapse),
           "print identical output once, under its hosts"),
    OPTION("unbuffered", 'u', NULL, option_flag, FIELD(unbuffered),
           "pass output on without waiting for a line's end"),
    OPTION("output", 'o', "PATTERN", read_pattern, FIELD(output),
           "write stdout to files: %r rank, %h host, %j job"),
    OPTION("error", 'e', "PATTERN", read_pattern, FIELD(error), "the same for stderr"),
    OPTION("stdin", 'i', "WHO", read_stdin, FIELD(stdin_to),
           "give stdin to a rank (0), all or none"),
    OPTION("pty", 0, NULL, option_flag, FIELD(pty),
           "one rank on a terminal; without COMMAND, a shell"),
    OPTION("x11", 0, NULL, option_flag, FIELD(x11), "forward this host's display to the ranks"),
    OPTION_HEADING("Control:"),
    OPTION("mpi", 0, "KIND", read_mpi, FIELD(mpi), "auto, pmi, pmix or none", .choices = mpi_kinds),
    OPTION("mpi-timeout", 0, "TIME", option_time, FIELD(mpi_timeout_ms),
           "how long ranks may take to reach MPI_Init (10m)"),
    OPTION("timeout", 0, "TIME", option_time, FIELD(timeout_ms),
           "end the step after TIME, such as 90s or 2h"),
    OPTION("kill-on-fail", 0, NULL, option_set_min, FIELD(kill_on_fail),
           "end the step when a rank fails (default for MPI)", .min = KILL_ALWAYS),
    OPTION("no-kill-on-fail", 0, NULL, option_set_min, FIELD(kill_on_fail),
           "let the other ranks go on", .min = KILL_NEVER),
    OPTION("bcast", 0, NULL, option_flag, FIELD(bcast), "copy the program to each host first"),
    OPTION_HEADING("As in srun:"),
    OPTION("jobid", 0, "JOB", option_text, FIELD(job), "--job", .min = 1, .max = JOB_ID_BYTES - 1),
    OPTION("ntasks", 0, "N", option_number, FIELD(ranks), "-n", RANKS),
    OPTION("ntasks-per-node", 0, "K", option_number, FIELD(per_host), "--per-host", RANKS),
    OPTION("nodelist", 0, "HOSTS", read_hosts, FIELD(include), "-w"),
    OPTION("distribution", 'm', "RULE", option_one_of, FIELD(rule), "--rule: cyclic or block",
           .choices = distributions),
    OPTION("time", 't', "MINUTES", srun_time, FIELD(timeout_ms),
           "--timeout, also as M:S or D-H:M:S"),
    OPTION("kill-on-bad-exit", 'K', NULL, option_set_min, FIELD(kill_on_fail), "--kill-on-fail",
           .min = KILL_ALWAYS),
};

static struct program *add_program(struct run_options *o)
{
    o->programs = xreallocarray(o->programs, o->program_count + 1, sizeof *o->programs);
    o->programs[o->program_count] = (struct program){0};
    return &o->programs[o->program_count++];
}

/* What follows a colon. */
struct later_program {
    unsigned ranks;
    char **words;
};

static int take_later_words(void *target, const struct option_operands *operands, struct error *err)
{
    (void)err;
    ((struct later_program *)target)->words = operands->words;
    return 0;
}

/* Reads the -n that may follow a colon, and moves *WORDS past it. */
static int parse_later_options(struct program *p, char ***words, struct error *err)
{
    static const struct option_row count[] = {
        OPTION(NULL, 'n', "N", option_number, offsetof(struct later_program, ranks), NULL, RANKS)};
    static const struct option_table table = {OPTION_ROWS(count), .operands_end_options = true,
                                              .hint = "only -n can follow ':'",
                                              .finish = take_later_words};
    struct later_program later = {0};
    int result = option_parse(&table, *words - 1, &later, err);

    p->ranks = later.ranks;
    *words = later.words;
    return result == OPTION_HELP ? error_set(err, "%s", table.hint) : result;
}

static int parse_programs(struct run_options *o, char **words, struct error *err)
{
    struct program *p = add_program(o);
    const char *shell = getenv("SHELL");

    p->ranks = o->ranks;
    if ((o->pty || o->job) && !*words)
        strv_add(&p->argv, shell && *shell ? shell : "/bin/sh");
    while (o->reserved.number && *words) /* a farm's task is one program, whatever its words */
        strv_add(&p->argv, *words++);
    while (*words) {
        const char *word = *words++;

        if (strcmp(word, ":") != 0) {
            strv_add(&p->argv, strcmp(word, "\\:") ? word : ":");
            continue;
        }
        if (!p->argv.count)
            return error_set(err, "no command before ':'");
        p = add_program(o);
        if (parse_later_options(p, &words, err) < 0)
            return -1;
    }
    if (p->argv.count)
        return 0;
    if (o->program_count == 1)
        return error_set(err, "no command to run");
    return error_set(err, "no command after ':'; to pass a colon as an argument, write '\\:'");
}

static int add_up_ranks(struct run_options *o, struct error *err)
{
    uint64_t ranks = 0;

    for (unsigned i = 0; i < o->program_count; i++) {
        if (o->program_count > 1 || o->pty)
            o->programs[i].ranks = MAX(o->programs[i].ranks, 1);
        ranks += o->programs[i].ranks;
    }
    if (ranks > QT_RANKS_MAX)
        return error_set(err, "a step has at most %d ranks", QT_RANKS_MAX);
    o->ranks = (unsigned)ranks;
    return 0;
}

static int check_together(const struct run_options *o, struct error *err)
{
    if (o->job && o->local_hosts)
        return error_set(err, "--job does not go with --local-hosts");
    if (o->pty && (o->ranks > 1 || o->hosts > 1))
        return error_set(err, "--pty runs one rank");
    if (o->pty && (o->label || o->collapse || o->output || o->error || o->stdin_to))
        return error_set(err, "--pty goes with no other option for input or output");
    if (o->collapse && (o->label || o->output))
        return error_set(err, "--collapse goes with neither --label nor --output");
    if (o->unbuffered && (o->label || o->collapse))
        return error_set(err, "--unbuffered goes with neither --label nor --collapse");
    if (o->ranks && o->hosts > o->ranks)
        return error_set(err, "-N %u needs at least %u ranks, not %u", o->hosts, o->hosts,
                         o->ranks);
    return 0;
}

static int check_attach(const struct run_options *o, bool has_command, struct error *err)
{
    if (has_command || o->local_hosts || o->ranks || o->hosts || o->include.count ||
        o->exclude.count || o->pty || o->x11 || o->collapse || o->output || o->error ||
        o->timeout_ms || o->dry_run)
        return error_set(err, "--attach takes no command, and only --job, --signal, -l and -u");
    return check_together(o, err);
}

/* Unless it says otherwise, a step that enters a job has one rank on each host that it names. */
static void size_for_entering(struct run_options *o, bool has_command)
{
    o->pty |= !has_command && isatty(STDIN_FILENO);
    o->shares_slots = true;
    if (!has_command)
        o->mpi = 0;
    if (o->ranks || o->per_host)
        return;
    if (has_command && !o->pty && (o->hosts || o->include.count > 1))
        o->per_host = 1;
    else
        o->ranks = 1;
}

static int finish(void *target, const struct option_operands *operands, struct error *err)
{
    struct run_options *o = target;

    if (o->attach)
        return check_attach(o, operands->count, err);
    if (o->job)
        size_for_entering(o, operands->count);
    if (parse_programs(o, operands->words, err) < 0 || add_up_ranks(o, err) < 0)
        return -1;
    o->sets_threads = o->cpus_per_task;
    o->cpus_per_task = MAX(o->cpus_per_task, 1);
    if (o->pty) {
        o->shares_slots = true;
        o->mpi = 0; /* a shell's commands are no ranks */
    }
    return check_together(o, err);
}

const struct option_table run_option_table = {
    .usage =
        "Usage: qtether run [OPTIONS] COMMAND [ARG...] [: [-n N] COMMAND [ARG...]]...\n\n"
        "Starts ranks on the job's hosts, one a slot by default. MPI programs need no mpirun.\n",
    .examples = "  qtether run ./solver input.dat\n"
                "  qtether run --per-host 1 --collapse uname -r\n"
                "  qtether run --job 42 -w n3 --pty top\n"
                "  qtether run --local-hosts 4x2 -l hostname\n",
    OPTION_ROWS(rows),
    .operands_end_options = true,
    .advice = srun_advice,
    .finish = finish,
};

int run_options_parse(struct run_options *o, char **argv, struct error *err)
{
    *o = (struct run_options){
        .rule = RULE_OF_THE_JOB,
        .mpi = QT_MPI_PMI | QT_MPI_PMIX,
        .mpi_timeout_ms = MPI_TIMEOUT_MS,
        .reserved = reserved_step_take(),
    };
    o->shares_slots = o->reserved.shares_slots;
    return option_parse(&run_option_table, argv, o, err);
}

void run_options_free(struct run_options *o)
{
    for (unsigned i = 0; i < o->program_count; i++)
        strv_free(&o->programs[i].argv);
    free(o->programs);
    strv_free(&o->include);
    strv_free(&o->exclude);
    strv_free(&o->exported.names);
    strv_free(&o->exported.values);
}
