#include "lib/job/child_report.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/cgroup_memory.h"
#include "lib/util/proc.h"
#include "lib/util/table.h"

void child_report_failure(struct report *r, const char *host, const struct spawn_failure *f,
                          const char *program, const char *cwd)
{
    enum cause shortage = cause_of_errno(f->errnum);
    bool is_short = shortage != CAUSE_UNKNOWN;

    if (f->step == SPAWN_CHDIR) {
        report_sys(r, is_short ? shortage : CAUSE_CWD_MISSING, host, f->errnum,
                   "cannot enter %.900s", cwd);
        if (!is_short)
            REPORT_SET(r->likely, "the directory is not on a file system that this host shares");
    } else if (f->step == SPAWN_EXEC) {
        report_sys(r, is_short ? shortage : CAUSE_EXEC_FAILED, host, f->errnum, "cannot run %.900s",
                   program);
    } else {
        report_sys(r, shortage, host, f->errnum, "cannot start a process");
    }
    shortage_explain(f->errnum, r);
}

void child_report_over_limit(struct report *r, const char *host, uint64_t held, uint64_t limit)
{
    report_init(r, CAUSE_OUT_OF_MEMORY, host,
                "the task was killed when it held %s of memory; its limit is %s",
                amount_of_bytes(held).s, amount_of_bytes(limit).s);
    REPORT_SET(r->check, "the task's \"memory\", or the farm's --memory");
    r->task = TASK_STARTED;
}

static uint64_t oom_kills(void)
{
    static const char label[] = "\noom_kill ";
    struct buf text = {0};

    proc_read(0, "vmstat", &text);

    const char *found = strstr(buf_str(&text), label);
    uint64_t count = found ? strtoull(found + strlen(label), NULL, 10) : 0;
    buf_free(&text);
    return count;
}

void oom_watch_sample(struct oom_watch *w, uint64_t now)
{
    uint64_t periods = w->sampled_at ? (now - w->sampled_at) / OOM_WATCH_MS : UINT64_MAX;

    if (!periods)
        return;

    uint64_t kills = oom_kills();
    *w = (struct oom_watch){{kills, periods == 1 ? w->kills[0] : kills}, now};
}

static void report_oom(struct report *r, const char *host, const struct spawn_end *end)
{
    uint64_t limit = cgroup_memory_limit(getpid());
    uint64_t all = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();

    report_init(r, CAUSE_OUT_OF_MEMORY, host,
                "the task died by SIGKILL just as the kernel killed a process for memory; its peak "
                "was %s, and the %s %s",
                amount_of_bytes(end->max_rss_bytes).s,
                limit < all ? "job's cgroup allows" : "host has",
                amount_of_bytes(MIN(limit, all)).s);
    REPORT_SET(r->check, "dmesg on that host, and the job's memory request");
}

/* The kernel counts in ticks for the limit, and more finely for the usage. */
static bool report_cpu(struct report *r, const char *host, const struct spawn_end *end, bool hard,
                       const char *name)
{
    struct rlimit limits;
    rlim_t limit = getrlimit(RLIMIT_CPU, &limits) < 0 ? RLIM_INFINITY
                   : hard                             ? limits.rlim_max
                                                      : limits.rlim_cur;

    if (limit == RLIM_INFINITY || (double)end->cpu_us / 1e6 < (double)limit * 3 / 4)
        return false;
    report_init(r, CAUSE_LIMIT_REACHED, host,
                "the task died by %s after %s of CPU time, and the limit is %ju s (%s)",
                hard ? "SIGKILL" : "SIGXCPU", amount_of_us(end->cpu_us).s, (uintmax_t)limit,
                name ? name : "ulimit -t");
    return true;
}

bool child_report_kill(struct report *r, const char *host, const struct spawn_end *end,
                       const struct oom_watch *w, const char *const cpu_limit_names[2])
{
    int sig = spawn_shell_status(end->status) - EXIT_SIGNAL_BASE;
    bool hard = sig == SIGKILL;

    if (hard && oom_kills() > w->kills[1])
        report_oom(r, host, end);
    else if (!(hard || sig == SIGXCPU) || !report_cpu(r, host, end, hard, cpu_limit_names[hard]))
        return false;
    r->task = TASK_STARTED;
    return true;
}
