#include "cmd/verbs.h"
#include "diagnose/examination.h"
#include "lib/job/hostrange.h"
#include "lib/util/option.h"
#include "lib/util/table.h"

enum {
    EXIT_FINDINGS = 1,
    BURST_MAX = 256,
    WAIT_PRESET_MS = 300000
};

struct doctor_options {
    struct exam exam;
    bool json, trial, here;
};

#define FIELD(name) offsetof(struct doctor_options, name)

static const struct option_row rows[] = {
    OPTION("json", 0, NULL, option_flag, FIELD(json), "print the findings as JSON"),
    OPTION("burst", 0, "N", option_number, FIELD(exam.burst),
           "also open N connections (up to 256) to each host's daemon at once", .min = 1,
           .max = BURST_MAX),
    OPTION("no-jobs", 0, NULL, option_flag, FIELD(exam.no_jobs),
           "do not try the rsh pair, which takes a short job on each host"),
    OPTION("job", 0, NULL, option_flag, FIELD(trial),
           "also submit a small job, and report on it from end to end"),
    OPTION("pe", 0, "NAME", option_text, FIELD(exam.pe), "the parallel environment of that job",
           .needs = "job"),
    OPTION("wait", 0, "TIME", option_time, FIELD(exam.wait_ms),
           "delete that job if it has not ended by then (5m)", .min = 1, .needs = "job"),
    OPTION("here", 0, NULL, option_flag, FIELD(here),
           "check only what this host can see of itself"),
};

static int take_hosts(void *target, const struct option_operands *operands, struct error *err)
{
    struct doctor_options *o = target;
    struct exam *exam = &o->exam;
    struct strv named = {0};
    int result = 0;

    if (exam->no_jobs && o->trial)
        return error_set(err, "--job and --no-jobs exclude each other");
    if (o->here && (o->trial || exam->burst || operands->count))
        return error_set(err, "--here goes with --json alone");
    for (size_t i = 0; i < operands->count && result == 0; i++)
        result = hostrange_expand(operands->words[i], &named, err);
    for (size_t i = 0; i < named.count && result == 0; i++)
        if (!strv_has(&exam->hosts, named.v[i]))
            strv_add(&exam->hosts, named.v[i]);
    strv_free(&named);
    exam->hosts_named = exam->hosts.count > 0;
    if (result == 0 && operands->count && !exam->hosts_named)
        return error_set(err, "the list of hosts is empty");
    return result;
}

static const struct option_table options = {
    .usage =
        "Usage: qtether doctor [--json] [--burst N] [--no-jobs | --job [--pe NAME] [--wait TIME]]\n"
        "                      [HOST...]\n\n"
        "Tests each step of a launch to each host, and the site's settings. Inside a job it also\n"
        "starts a task on each host. A HOST may be a range; the default is every host.\n",
    .examples = "  qtether doctor\n"
                "  qtether doctor --burst 40 'n[1-8]'\n"
                "  qtether doctor --job --pe mpi\n",
    OPTION_ROWS(rows),
    .finish = take_hosts,
};

static int examine(const struct doctor_options *o)
{
    struct exam exam = o->exam;
    struct job job;

    exam.findings = findings_create();
    exam.job = job_from_environment(&job) ? &job : NULL;
    if (o->here)
        doctor_examine_here(&exam);
    else
        doctor_examine(&exam, o->trial);
    (o->json ? findings_print_json : findings_print)(exam.findings);

    int status = findings_failed(exam.findings) ? EXIT_FINDINGS : 0;
    findings_destroy(exam.findings);
    strv_free(&exam.hosts);
    return finish_output(status);
}

int doctor_main(char **argv)
{
    struct doctor_options o = {.exam.wait_ms = WAIT_PRESET_MS};
    struct error err;
    int parsed = option_parse(&options, argv, &o, &err);

    if (!parsed)
        return examine(&o);
    strv_free(&o.exam.hosts);
    return option_explain(&options, *argv, parsed, &err);
}
