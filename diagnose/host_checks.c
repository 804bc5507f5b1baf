/* What any host can check of itself. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "config.h"
#include "lib/job/statedir.h"
#include "lib/util/paths.h"
#include "lib/util/table.h"
#include "plugin/common/doctor.h"

const char *doctor_network_filesystem(const char *path)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } kinds[] = {{0x6969, "NFS"},      {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
                 {0x00c36400, "Ceph"}, {0x19830326, "BeeGFS"}, {0xff534d42, "CIFS"},
                 {0xfe534d42, "SMB"},  {0x65735546, "FUSE"}};
    struct statfs fs;

    if (statfs(path, &fs) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)fs.f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

static void check_programs(struct exam *exam)
{
    static const char *const programs[] = {PATH_KEEPER,        PATH_AGENT,       PATH_LEADER,
                                           PATH_PE_HOOK,       PATH_JSV,         PATH_RSH,
                                           PATH_SHIMS "/qrsh", PATH_SHIMS "/ssh"};
    bool complete = true;

    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (access(programs[i], X_OK) == 0)
            continue;
        findings_add(exam->findings, LEVEL_FAILURE, "programs", NULL, "%s: %s", programs[i],
                     strerror(errno));
        complete = false;
    }
    if (complete)
        findings_add(exam->findings, LEVEL_OK, "programs", NULL, "%s is installed", PACKAGE_STRING);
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
    check_programs(exam);
    check_log_directory(exam);
}
