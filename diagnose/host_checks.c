/* What any host can check of itself. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "config.h"
#include "diagnose/examination.h"
#include "lib/job/statedir.h"
#include "lib/util/clock.h"
#include "lib/util/paths.h"
#include "lib/util/table.h"
#include "plugin/common/ask.h"
#include "plugin/scheduler.h"

enum {
    PMIX_LOAD_MS = 20000
};

static void check_settings(struct exam *exam)
{
    struct error err;

    if (settings_load(&exam->settings, exam->pe ? exam->pe : scheduler_pe(), &err) < 0)
        findings_add(exam->findings, LEVEL_FAILURE, "settings", NULL, "%s", err.text);
    else
        findings_add(exam->findings, LEVEL_OK, "settings", NULL, "are valid");
}

/* PROGRAMS may be NULL. Returns whether all are there. */
static bool find_programs(struct exam *exam, const char *const *programs)
{
    bool complete = true;

    for (; programs && *programs; programs++) {
        if (access(*programs, X_OK) == 0)
            continue;
        findings_add(exam->findings, LEVEL_FAILURE, "programs", NULL, "%s: %s", *programs,
                     strerror(errno));
        complete = false;
    }
    return complete;
}

static void check_programs(struct exam *exam)
{
    static const char *const common[] = {PATH_KEEPER, PATH_AGENT,        PATH_LEADER,
                                         PATH_RSH,    PATH_SHIMS "/ssh", NULL};
    bool complete = find_programs(exam, common);

    for (enum scheduler_kind kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (scheduler_admin(kind))
            complete &= find_programs(exam, scheduler_admin(kind)->programs);
    if (complete)
        findings_add(exam->findings, LEVEL_OK, "programs", NULL, "%s is installed", PACKAGE_STRING);
}

static void check_pmix(struct exam *exam)
{
    struct buf said = {0};
    struct error err;

    if (ask((char *[]){PATH_PMIX, "--library", NULL}, NULL, clock_ms() + PMIX_LOAD_MS, &said,
            &err) == 0)
        findings_add(exam->findings, LEVEL_OK, "pmix", NULL, "libpmix loads: %.*s",
                     (int)strcspn(buf_str(&said), "\n"), buf_str(&said));
    else
        json_put_text(findings_add(exam->findings, LEVEL_WARNING, "pmix", NULL,
                                   "qtether run cannot start Open MPI: %s", err.text),
                      "fix", "have libpmix on every host, and build qtether --with-pmix");
    buf_free(&said);
}

static void check_log_directory(struct exam *exam)
{
    char *directory = statedir_logs(&exam->settings);
    struct error err;
    int result = statedir_make(directory, &err);

    if (result == 0 && access(directory, W_OK | X_OK) < 0)
        result = error_sys(&err, errno, "write in %s", directory);
    if (result == 0)
        findings_add(exam->findings, LEVEL_OK, "log-directory", NULL, "%s can be written",
                     directory);
    else
        json_put_text(findings_add(exam->findings, LEVEL_WARNING, "log-directory", NULL,
                                   "%s, so jobs keep no event log", err.text),
                      "fix", "set log.directory in qtether.conf");
    free(directory);
}

static void add_limit(struct buf *out, rlim_t value, bool bytes)
{
    if (value == RLIM_INFINITY)
        buf_printf(out, "unlimited");
    else if (bytes)
        buf_printf(out, "%s", amount_of_bytes(value).s);
    else
        buf_printf(out, "%" PRIu64, (uint64_t)value);
}

void doctor_check_limits(struct exam *exam)
{
    static const struct {
        const char *name;
        int resource;
        bool bytes;
    } kinds[] = {{"memlock", RLIMIT_MEMLOCK, true}, {"stack", RLIMIT_STACK, true},
                 {"as", RLIMIT_AS, true},           {"cpu", RLIMIT_CPU, false},
                 {"nofile", RLIMIT_NOFILE, false},  {"nproc", RLIMIT_NPROC, false}};
    struct buf text = {0};
    struct rlimit limit;

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        getrlimit(kinds[i].resource, &limit);
        buf_printf(&text, "%s%s ", i ? ", " : "", kinds[i].name);
        add_limit(&text, limit.rlim_cur, kinds[i].bytes);
        if (limit.rlim_max != limit.rlim_cur) {
            buf_printf(&text, " of ");
            add_limit(&text, limit.rlim_max, kinds[i].bytes);
        }
    }
    findings_add(exam->findings, LEVEL_NOTE, "limits", NULL, "a task gets %s", buf_str(&text));
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_max != RLIM_INFINITY && access("/dev/infiniband", F_OK) == 0)
        json_put_text(findings_add(exam->findings, LEVEL_WARNING, "limits", NULL,
                                   "memlock is limited, which can stop MPI over InfiniBand"),
                      "fix", "lift it for the scheduler's daemon and in limits.conf");
    buf_free(&text);
}

void doctor_check_host(struct exam *exam)
{
    check_settings(exam);
    check_programs(exam);
    check_pmix(exam);
    check_log_directory(exam);
}
