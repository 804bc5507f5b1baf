#include "cmd/run_args.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "lib/job/hostrange.h"
#include "lib/job/job.h"
#include "lib/job/output_name.h"
#include "lib/util/duration.h"
#include "lib/util/option.h"
#include "lib/util/text.h"
#include "lib/wire/proto.h"
#include "pe/placement.h"

enum {
    MPI_TIMEOUT_MS = 600000
};

enum {
    OPT_PER_HOST = 256,
    OPT_RULE,
    OPT_OVERSUBSCRIBE,
    OPT_OVERLAP,
    OPT_DRY_RUN,
    OPT_BIND,
    OPT_LOCAL_HOSTS,
    OPT_COLLAPSE,
    OPT_PTY,
    OPT_MPI,
    OPT_MPI_TIMEOUT,
    OPT_TIMEOUT,
    OPT_KILL_ON_FAIL,
    OPT_NO_KILL_ON_FAIL,
    OPT_BCAST,
};

static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"hosts", required_argument, NULL, 'N'},
    {"per-host", required_argument, NULL, OPT_PER_HOST},
    {"cpus-per-task", required_argument, NULL, 'c'},
    {"rule", required_argument, NULL, OPT_RULE},
    {"include", required_argument, NULL, 'w'},
    {"exclude", required_argument, NULL, 'x'},
    {"oversubscribe", no_argument, NULL, OPT_OVERSUBSCRIBE},
    {"overlap", no_argument, NULL, OPT_OVERLAP},
    {"dry-run", no_argument, NULL, OPT_DRY_RUN},
    {"bind", required_argument, NULL, OPT_BIND},
    {"local-hosts", required_argument, NULL, OPT_LOCAL_HOSTS},
    {"label", no_argument, NULL, 'l'},
    {"collapse", no_argument, NULL, OPT_COLLAPSE},
    {"output", required_argument, NULL, 'o'},
    {"error", required_argument, NULL, 'e'},
    {"stdin", required_argument, NULL, 'i'},
    {"pty", no_argument, NULL, OPT_PTY},
    {"mpi", required_argument, NULL, OPT_MPI},
    {"mpi-timeout", required_argument, NULL, OPT_MPI_TIMEOUT},
    {"timeout", required_argument, NULL, OPT_TIMEOUT},
    {"kill-on-fail", no_argument, NULL, OPT_KILL_ON_FAIL},
    {"no-kill-on-fail", no_argument, NULL, OPT_NO_KILL_ON_FAIL},
    {"bcast", no_argument, NULL, OPT_BCAST},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

void run_options_help(void)
{
    fputs("Usage: qtether run [OPTIONS] COMMAND [ARG...] [: [-n N] COMMAND [ARG...]]...\n\n"
          "Starts ranks on the job's hosts, one a slot by default. MPI programs need no mpirun.\n\n"
          "Placement:\n"
          "  -n, --ranks N            N ranks\n"
          "  -N, --hosts H            on exactly H hosts\n"
          "      --per-host K         K ranks on each host; with -n, at most K\n"
          "  -c, --cpus-per-task C    each rank takes C slots\n"
          "      --rule RULE          round_robin or fill_up\n"
          "  -w, --include HOSTS      only on these hosts, such as n[1-4,7]\n"
          "  -x, --exclude HOSTS      not on these hosts\n"
          "      --oversubscribe      allow more ranks than slots\n"
          "      --overlap            share slots with other steps instead of waiting\n"
          "      --bind WHEN          bind ranks to CPUs: auto, slots or none\n"
          "      --dry-run            print the map and start nothing\n"
          "      --local-hosts H[xS]  use H hosts of S slots, made on this machine\n"
          "Input and output:\n"
          "  -l, --label              put the rank before each line\n"
          "      --collapse           print identical output once, under its hosts\n"
          "  -o, --output PATTERN     write stdout to files: %r rank, %h host, %j job\n"
          "  -e, --error PATTERN      the same for stderr\n"
          "  -i, --stdin WHO          give stdin to a rank (0), all or none\n"
          "      --pty                one rank on a terminal; without COMMAND, a shell\n"
          "Control:\n"
          "      --mpi KIND           auto, pmi, pmix or none\n"
          "      --mpi-timeout TIME   how long ranks may take to reach MPI_Init (10m)\n"
          "      --timeout TIME       end the step after TIME, such as 90s or 2h\n"
          "      --[no-]kill-on-fail  end the step when a rank fails (default for MPI)\n"
          "      --bcast              copy the program to each host first\n\n"
          "Examples:\n"
          "  qtether run ./solver input.dat\n"
          "  qtether run --per-host 1 --collapse uname -r\n"
          "  qtether run --local-hosts 4x2 -l hostname\n",
          stdout);
}

static int parse_count(const char *name, const char *text, unsigned *count, struct error *err)
{
    uint64_t value;

    if (!text_uint(text, QT_RANKS_MAX, &value) || !value)
        return error_set(err, "%s takes a number from 1 to %d, not '%s'", name, QT_RANKS_MAX, text);
    *count = (unsigned)value;
    return 0;
}

static int parse_hosts(const char *name, const char *text, struct strv *hosts, struct error *err)
{
    size_t before = hosts->count;

    if (hostrange_expand(text, hosts, err) < 0)
        return error_prefix(err, "%s", name);
    return hosts->count > before ? 0 : error_set(err, "%s names no host", name);
}

static int parse_rule(struct run_options *o, const char *text, struct error *err)
{
    if (!strcmp(text, "round_robin"))
        o->rule = PLACE_ROUND_ROBIN;
    else if (!strcmp(text, "fill_up"))
        o->rule = PLACE_FILL_UP;
    else
        return error_set(err, "--rule takes round_robin or fill_up, not '%s'", text);
    return 0;
}

static int parse_bind(struct run_options *o, const char *text, struct error *err)
{
    if (!strcmp(text, "auto"))
        o->bind = BIND_AUTO;
    else if (!strcmp(text, "slots"))
        o->bind = BIND_SLOTS;
    else if (!strcmp(text, "none"))
        o->bind = BIND_NONE;
    else
        return error_set(err, "--bind takes auto, slots or none, not '%s'", text);
    return 0;
}

static int parse_mpi(struct run_options *o, const char *text, struct error *err)
{
    if (!strcmp(text, "auto"))
        o->mpi = QT_MPI_PMI | QT_MPI_PMIX;
    else if (!strcmp(text, "pmi"))
        o->mpi = QT_MPI_PMI;
    else if (!strcmp(text, "pmix"))
        o->mpi = QT_MPI_PMIX;
    else if (!strcmp(text, "none"))
        o->mpi = 0;
    else
        return error_set(err, "--mpi takes auto, pmi, pmix or none, not '%s'", text);
#ifndef HAVE_PMIX
    if (o->mpi == QT_MPI_PMIX)
        return error_set(err, "--mpi pmix: this qtether was built without libpmix");
#endif
    return 0;
}

static int parse_stdin(struct run_options *o, const char *text, struct error *err)
{
    uint64_t rank;

    if (!strcmp(text, "all"))
        o->stdin_to = STDIN_ALL;
    else if (!strcmp(text, "none"))
        o->stdin_to = STDIN_NONE;
    else if (text_uint(text, QT_RANKS_MAX, &rank))
        o->stdin_to = (int)rank;
    else
        return error_set(err, "--stdin takes a rank, all or none, not '%s'", text);
    return 0;
}

static int parse_pattern(const char *name, const char *text, const char **pattern,
                         struct error *err)
{
    *pattern = text;
    return output_name_check(text, 'r', err) < 0 ? error_prefix(err, "%s", name) : 0;
}

/* The leader knows how many it can make. */
static int take_value(struct run_options *o, int option, const char *text, struct error *err)
{
    switch (option) {
    case 'n':
        return parse_count("-n", text, &o->ranks, err);
    case 'N':
        return parse_count("-N", text, &o->hosts, err);
    case OPT_PER_HOST:
        return parse_count("--per-host", text, &o->per_host, err);
    case 'c':
        return parse_count("--cpus-per-task", text, &o->cpus_per_task, err);
    case OPT_RULE:
        return parse_rule(o, text, err);
    case 'w':
        return parse_hosts("-w", text, &o->include, err);
    case 'x':
        return parse_hosts("-x", text, &o->exclude, err);
    case OPT_BIND:
        return parse_bind(o, text, err);
    case 'o':
        return parse_pattern("--output", text, &o->output, err);
    case 'e':
        return parse_pattern("--error", text, &o->error, err);
    case 'i':
        return parse_stdin(o, text, err);
    case OPT_MPI:
        return parse_mpi(o, text, err);
    case OPT_MPI_TIMEOUT:
        return duration_option("--mpi-timeout", text, &o->mpi_timeout_ms, err);
    case OPT_TIMEOUT:
        return duration_option("--timeout", text, &o->timeout_ms, err);
    default:
        o->local_hosts = text;
        return job_local_hosts(text, &(uint64_t){0}, &(uint64_t){0}, err);
    }
}

static void take_flag(struct run_options *o, int option)
{
    o->oversubscribe |= option == OPT_OVERSUBSCRIBE;
    o->overlap |= option == OPT_OVERLAP || option == OPT_PTY;
    o->dry_run |= option == OPT_DRY_RUN;
    o->label |= option == 'l';
    o->collapse |= option == OPT_COLLAPSE;
    o->pty |= option == OPT_PTY;
    o->bcast |= option == OPT_BCAST;
    o->help |= option == 'h';
    if (option == OPT_KILL_ON_FAIL)
        o->kill_on_fail = KILL_ALWAYS;
    if (option == OPT_NO_KILL_ON_FAIL)
        o->kill_on_fail = KILL_NEVER;
}

static int parse_flags(struct run_options *o, int argc, char **argv, struct error *err)
{
    optind = 0;
    for (;;) {
        int option = option_next(argc, argv, "+n:N:c:w:x:lo:e:i:h", long_options, err);

        if (option == OPTION_END)
            return 0;
        if (option == OPTION_BAD)
            return -1;
        if (!optarg)
            take_flag(o, option);
        else if (take_value(o, option, optarg, err) < 0)
            return -1;
    }
}

static struct program *add_program(struct run_options *o)
{
    o->programs = xreallocarray(o->programs, o->program_count + 1, sizeof *o->programs);
    o->programs[o->program_count] = (struct program){0};
    return &o->programs[o->program_count++];
}

/* Reads the -n that may follow a colon, and moves *WORDS past it. */
static int parse_later_options(struct program *p, char ***words, struct error *err)
{
    for (char **w = *words; *w && **w == '-'; w = *words) {
        *words = w + 1;
        if (!strcmp(*w, "--"))
            break;
        if (!text_starts_with(*w, "-n"))
            return error_set(err, "only -n can follow ':', not '%s'", *w);

        const char *count = *w + 2;
        if (!*count && w[1])
            count = *(*words)++;
        if (parse_count("-n", count, &p->ranks, err) < 0)
            return -1;
    }
    return 0;
}

static int parse_programs(struct run_options *o, char **words, struct error *err)
{
    struct program *p = add_program(o);
    const char *shell = getenv("SHELL");

    p->ranks = o->ranks;
    if (o->pty && !*words)
        strv_add(&p->argv, shell && *shell ? shell : "/bin/sh");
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
    if (o->pty && (o->ranks > 1 || o->hosts > 1))
        return error_set(err, "--pty runs one rank");
    if (o->pty && (o->label || o->collapse || o->output || o->error || o->stdin_to))
        return error_set(err, "--pty goes with no other option for input or output");
    if (o->collapse && (o->label || o->output))
        return error_set(err, "--collapse goes with neither --label nor --output");
    if (o->ranks && o->hosts > o->ranks)
        return error_set(err, "-N %u needs at least %u ranks, not %u", o->hosts, o->hosts,
                         o->ranks);
    return 0;
}

int run_options_parse(struct run_options *o, int argc, char **argv, struct error *err)
{
    *o = (struct run_options){
        .cpus_per_task = 1,
        .rule = RULE_OF_THE_JOB,
        .mpi = QT_MPI_PMI | QT_MPI_PMIX,
        .mpi_timeout_ms = MPI_TIMEOUT_MS,
    };
    if (parse_flags(o, argc, argv, err) < 0)
        return -1;
    if (o->help)
        return 0;
    if (parse_programs(o, argv + optind, err) < 0 || add_up_ranks(o, err) < 0)
        return -1;
    if (o->pty)
        o->mpi = 0; /* a shell's commands are no ranks */
    return check_together(o, err);
}

void run_options_free(struct run_options *o)
{
    for (unsigned i = 0; i < o->program_count; i++)
        strv_free(&o->programs[i].argv);
    free(o->programs);
    strv_free(&o->include);
    strv_free(&o->exclude);
}
