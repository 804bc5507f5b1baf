#include <stdlib.h>

#include "cmd/verbs.h"
#include "diagnose/examination.h"
#include "lib/job/hostrange.h"
#include "lib/util/duration.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    EXIT_FINDINGS = 1,
    BURST_MAX = 256,
    WAIT_PRESET_MS = 300000
};

static const char usage[] =
    "Usage: qtether doctor [--json] [--burst N] [--no-jobs | --job [--pe NAME] [--wait TIME]]\n"
    "                      [HOST...]\n\n"
    "Tests each step of a launch to each host, and the site's settings. Inside a job it also\n"
    "starts a task on each host. A HOST may be a range; the default is every host.\n\n"
    "  --json       print the findings as JSON\n"
    "  --burst N    also open N connections (up to 256) to each host's daemon at once\n"
    "  --no-jobs    do not try the rsh pair, which takes a short job on each host\n"
    "  --job        also submit a small job, and report on it from end to end\n"
    "  --pe NAME    the parallel environment of that job\n"
    "  --wait TIME  delete that job if it has not ended by then (5m)\n"
    "  --here       check only what this host can see of itself\n\n"
    "Examples:\n"
    "  qtether doctor\n"
    "  qtether doctor --burst 40 'n[1-8]'\n"
    "  qtether doctor --job --pe mpi\n";

struct doctor_flags {
    bool json, trial, here, help;
};

static int take_option(int option, struct doctor_flags *flags, struct exam *exam, struct error *err)
{
    uint64_t burst;

    flags->json |= option == 'j';
    flags->trial |= option == 'J';
    flags->here |= option == 'H';
    flags->help |= option == 'h';
    exam->no_jobs |= option == 'N';
    if (option == 'p')
        exam->pe = optarg;
    if (option == 'w' && (!duration_parse(optarg, &exam->wait_ms) || !exam->wait_ms))
        return error_set(err, "--wait is '%s': expected a duration such as 10m", optarg);
    if (option == 'b') {
        if (!text_uint(optarg, BURST_MAX, &burst) || !burst)
            return error_set(err, "--burst is '%s': expected 1 to %d", optarg, BURST_MAX);
        exam->burst = (unsigned)burst;
    }
    return option == OPTION_BAD ? -1 : 0;
}

static int parse(int argc, char **argv, struct doctor_flags *flags, struct exam *exam,
                 struct error *err)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"burst", required_argument, NULL, 'b'},
                                            {"job", no_argument, NULL, 'J'},
                                            {"pe", required_argument, NULL, 'p'},
                                            {"wait", required_argument, NULL, 'w'},
                                            {"here", no_argument, NULL, 'H'},
                                            {"no-jobs", no_argument, NULL, 'N'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct strv named = {0};
    int result = 0;

    for (int option; (option = option_next(argc, argv, "h", options, err)) != OPTION_END;)
        if (take_option(option, flags, exam, err) < 0)
            return -1;
    if ((exam->pe || exam->wait_ms) && !flags->trial)
        return error_set(err, "--pe and --wait go with --job");
    if (exam->no_jobs && flags->trial)
        return error_set(err, "--job and --no-jobs exclude each other");
    if (flags->here && (flags->trial || exam->burst || optind < argc))
        return error_set(err, "--here goes with --json alone");
    exam->wait_ms = exam->wait_ms ? exam->wait_ms : WAIT_PRESET_MS;
    for (int i = optind; i < argc && result == 0; i++)
        result = hostrange_expand(argv[i], &named, err);
    for (size_t i = 0; i < named.count && result == 0; i++)
        if (!strv_has(&exam->hosts, named.v[i]))
            strv_add(&exam->hosts, named.v[i]);
    strv_free(&named);
    exam->hosts_named = exam->hosts.count > 0;
    if (result == 0 && optind < argc && !exam->hosts_named)
        return error_set(err, "the list of hosts is empty");
    return result;
}

int doctor_main(int argc, char **argv)
{
    struct doctor_flags flags = {0};
    struct exam exam = {0};
    struct error err;
    struct job job;
    int status = 0;

    if (parse(argc, argv, &flags, &exam, &err) < 0) {
        error_print(&err);
        status = EXIT_USAGE;
    } else if (flags.help) {
        fputs(usage, stdout);
    } else {
        exam.findings = findings_create();
        exam.job = job_from_environment(&job) ? &job : NULL;
        if (flags.here)
            doctor_examine_here(&exam);
        else
            doctor_examine(&exam, flags.trial);
        (flags.json ? findings_print_json : findings_print)(exam.findings);
        status = findings_failed(exam.findings) ? EXIT_FINDINGS : 0;
        findings_destroy(exam.findings);
    }
    strv_free(&exam.hosts);
    return finish_output(status);
}
