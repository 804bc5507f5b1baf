#include "lib/job/child_report.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/shortage.h"
#include "lib/util/proc.h"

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

bool child_report_oom(struct report *r, const char *host, int status, const struct oom_watch *w)
{
    if (spawn_shell_status(status) != EXIT_SIGNAL_BASE + SIGKILL || oom_kills() <= w->kills[1])
        return false;
    report_init(r, CAUSE_OUT_OF_MEMORY, host,
                "the task died by SIGKILL just as the kernel killed a process for memory");
    r->task = TASK_STARTED;
    REPORT_SET(r->check, "dmesg on that host, and the job's memory request");
    return true;
}
