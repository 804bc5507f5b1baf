/* qtether alloc: submits a job, and runs one command in it as its script would. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/run_args.h"
#include "cmd/verbs.h"
#include "guest/held_job.h"
#include "lib/util/paths.h"
#include "ssh/x11_display.h"
#include "step/controller/step_setup.h"

static const char help[] =
    "Usage: qtether alloc [--pty] [--x11] QSUB_OPTIONS... [-- COMMAND [ARG...]]\n\n"
    "Submits a job, and runs COMMAND or a shell on its master host. The job ends with it.\n\n"
    "      --pty  run COMMAND on a terminal; a shell gets one anyway\n"
    "      --x11  forward this host's display\n\n"
    "Examples:\n"
    "  qtether alloc -pe mpi 16 -l h_rt=1:00:00\n"
    "  qtether alloc -l select=2:ncpus=8:mpiprocs=8 -- qtether run ./solver\n";

struct alloc_request {
    bool pty, x11;
    struct strv qsub_args;
    struct strv job_variables; /* the names that -v gives */
    char **command;
};

static void note_variables(struct alloc_request *r, char *const *word)
{
    if (!strncmp(*word, "-v", 2) && strcmp(*word, "-verify") != 0)
        strv_split(&r->job_variables, (*word)[2] || !word[1] ? *word + 2 : word[1], ",");
}

static int read_arguments(struct alloc_request *r, char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        bool is_pty = !strcmp(*words, "--pty");
        bool is_x11 = !strcmp(*words, "--x11");

        if (!strcmp(*words, "--help"))
            return OPTION_HELP;
        r->pty |= is_pty;
        r->x11 |= is_x11;
        note_variables(r, words);
        if (!is_pty && !is_x11)
            strv_add(&r->qsub_args, *words);
    }
    r->command = *words ? words + 1 : words;
    return 0;
}

/* As the arguments of qtether run, but for the user's words, which that must not read. Wrapped, the
 * command finds the shims and the MPI variables. */
static void describe_step(const struct alloc_request *r, const char *job, struct strv *argv)
{
    const char *shell = getenv("SHELL");

    strv_add_all(argv, (char *[]){"run", "--job", (char *)job, "--mpi", "none", NULL});
    if (r->pty || (!*r->command && isatty(STDIN_FILENO)))
        strv_add(argv, "--pty");
    if (r->x11)
        strv_add(argv, "--x11");
    strv_add_all(argv, (char *[]){PATH_QTETHER, "wrap", "--", NULL});
    if (!*r->command)
        strv_add(argv, shell && *shell ? shell : "/bin/sh");
}

static int run_in(const struct held_job *h, const struct alloc_request *r)
{
    struct run_options options;
    struct strv argv = {0};
    struct error err;
    bool released = false;
    int status = EXIT_QTETHER;

    describe_step(r, h->job.id, &argv);
    if (run_options_parse(&options, argv.v, &err) == 0) {
        strv_add_all(&options.programs[0].argv, r->command);
        options.claim = &(struct job_claim){&r->job_variables, &released};
        status = step_setup_and_run(&options, NULL);
    } else {
        error_print(&err);
    }
    if (!released)
        held_job_delete(h);
    run_options_free(&options);
    strv_free(&argv);
    return status;
}

/* What can be known to fail is found before a job is submitted. */
static int check(const struct alloc_request *r, struct error *err)
{
    struct x11_display display;

    if (submit_refuse_unusual(r->qsub_args.v, "an allocation", err) < 0)
        return EXIT_USAGE;
    if (r->x11 && x11_display_open(&display, err) < 0)
        return EXIT_QTETHER;
    if (r->x11)
        x11_display_close(&display);
    return 0;
}

int alloc_main(char **argv)
{
    struct alloc_request r = {0};
    struct held_job held;
    struct error err;
    int status;

    strv_unpack(&r.qsub_args, "", 0);
    if (read_arguments(&r, argv + 1) == OPTION_HELP)
        status = fputs(help, stdout) < 0;
    else if ((status = check(&r, &err)))
        error_print(&err);
    else
        status = held_job_obtain(&held, r.qsub_args.v) ?: run_in(&held, &r);
    strv_free(&r.qsub_args);
    strv_free(&r.job_variables);
    return status;
}
